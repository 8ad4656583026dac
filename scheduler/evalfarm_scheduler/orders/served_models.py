"""Keeps each arm, and the judge, to the one model that first served it in the run."""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Role


class ModelChange(NamedTuple):
    role: Role
    first: str
    second: str


class ServedModels:
    def __init__(self, order: Order, names: dict[str, str]) -> None:
        """`names` holds what the journal and the run's earlier orders have seen."""
        self.names = names
        self.change: ModelChange | None = None
        self._order = order

    def accepts(self, attempt: Attempt) -> bool:
        """False for a reply from a second model. That is no result, whatever it says.

        A blank name is no evidence, and a name in `served_as` arrives as the first of that list.
        """
        role = attempt.role
        if attempt.outcome != "done" or not attempt.served or role not in ("actor", "judge"):
            return True
        model = self._order.model(role, attempt.episode)
        whose = (
            f"arm {self._order.arms[self._order.slot(attempt.episode).arm].name}" if role == "actor" else role
        )
        first = self.names.setdefault(f"{whose}: {model.provider}/{model.name}", attempt.served)
        if first != attempt.served:
            self.change = self.change or ModelChange(role, first, attempt.served)
        return first == attempt.served

    def resumed(self) -> None:
        self.change = None
