"""Keeps each actor, and the judge, to the one model that first served it in the run."""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.records import canonical_json, digest_of, short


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
        self._actors = [_identity(arm.actor) for arm in order.arms]

    def accepts(self, attempt: Attempt) -> bool:
        """False for a reply from a second model. That is no result, whatever it says.

        A blank name is no evidence, and a name in `served_as` arrives as the first of that list.
        """
        role = attempt.role
        if attempt.outcome != "done" or not attempt.served or role not in ("actor", "judge"):
            return True
        whose = self._actors[self._order.slot(attempt.episode).arm] if role == "actor" else role
        first = self.names.setdefault(whose, attempt.served)
        if first != attempt.served:
            self.change = self.change or ModelChange(role, first, attempt.served)
        return first == attempt.served

    def resumed(self) -> None:
        self.change = None


def _identity(actor: Model) -> str:
    """Arms that ask for the very same model share it, so they cannot be served by two."""
    asked = actor.model_dump(mode="json", include={"max_tokens", "temperature", "options", "served_as"})
    return f"actor {actor.provider}/{actor.name} {short(digest_of(canonical_json(asked)))}"
