"""Whether the same models served throughout, going by the names in the providers' replies."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evalfarm_core.model.roles import Model
from evalfarm_gate.policy import RULES_VERSION
from evalfarm_gate.scoring.marking import Marking
from evalfarm_gate.scoring.reports import SplitReport


@dataclass(frozen=True)
class SameModels:
    """The rule behind `model_changed`."""

    rules_version: int = RULES_VERSION
    earlier: SplitReport | None = None
    """The report of the run's validation, when its holdout is being decided."""

    def holds(self, markings: Sequence[Marking]) -> bool:
        order = markings[0].results.order
        by_arm = [
            {name for each in markings for name in each.actor_models[arm]} for arm in range(len(order.arms))
        ]
        judges = {name for each in markings for name in each.judge_models}
        if self.rules_version == 1:
            return len(set().union(*by_arm)) <= 1 and len(judges) <= 1
        if self.earlier:
            judges.update(self.earlier.judge_models)
            for names, arm in zip(by_arm, self.earlier.arms, strict=True):
                names.update(arm.served)
        # Arms that ask for the very same model must also get the same one.
        for asked in (arm.actor for arm in order.arms):
            served = (names for arm, names in zip(order.arms, by_arm, strict=True) if arm.actor == asked)
            if not _is_one(asked, set().union(*served)):
                return False
        return "judge" not in order.models or _is_one(order.models["judge"], judges)


def _is_one(model: Model, names: Iterable[str]) -> bool:
    """A blank name is no evidence of anything."""
    return len({model.canonical(name) for name in names if name.strip()}) <= 1
