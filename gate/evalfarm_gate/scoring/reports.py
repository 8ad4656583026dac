"""What the gate stores when a stage is assessed. All of it can be derived again from the manifest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from evalfarm_core.model.jobs import Place
from evalfarm_core.model.results import Flag
from evalfarm_core.model.roles import Role
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_gate.policy import Decision

_DECISIVE = {
    "families",
    "wins",
    "losses",
    "ties",
    "incumbent_score",
    "candidate_score",
    "mean_delta",
    "p_value",
}


class MissingEpisode(Record):
    case_id: str
    arm: str
    repeat: int
    code: str
    role: Role | None
    detail: str
    """What the provider said or the reader found. It may quote the case, so it is sealed with it."""
    reply: str = ""


class GapCause(Record):
    code: str
    role: Role | None
    episodes: int


class Gaps(Record):
    count: int = 0
    causes: tuple[GapCause, ...] = ()
    first: tuple[MissingEpisode, ...] = ()


class ArmReport(Record):
    name: str
    score: float | None
    attempts: int
    failed_attempts: dict[str, int]
    flags: dict[Flag, int]
    """Episodes in which the actor refused, was cut off or filtered, or said nothing."""


class CriterionReport(Record):
    id: str
    description: str = ""
    """Its first 200 characters. Empty where cases describe this id in different words."""
    judged: int
    """Episodes on each arm."""
    passed: tuple[int, ...]
    """By arm."""


class FamilyScore(Record):
    family: str
    score: float


class Side(NamedTuple):
    """One arm's episode within a draw."""

    judgment: Place | None
    """None if the episode is missing."""
    failed: tuple[str, ...]


class Draw(NamedTuple):
    """One repeat of one case, on every arm. `part` and `item` find the case in the stage's order."""

    case_id: str
    family: str
    part: int
    item: int
    repeat: int
    arms: tuple[Side, ...]

    @property
    def flipped(self) -> bool:
        """Whether the arms were judged, and differ on any criterion."""
        return all(arm.judgment for arm in self.arms) and len({arm.failed for arm in self.arms}) > 1


class DrawPage(Stored):
    format: Literal["draws/1"] = "draws/1"
    draws: tuple[Draw, ...]


class DrawIndex(Record):
    """Lets a reader go straight to the page that it wants."""

    page: Digest
    draws: int
    flipped: int


class SplitReport(Stored):
    format: Literal["split-report/1"] = "split-report/1"
    expected: int
    families: int
    gaps: Gaps
    reasons: tuple[str, ...]
    arms: tuple[ArmReport, ...]
    actor_models: tuple[str, ...]
    judge_models: tuple[str, ...]
    criteria: tuple[CriterionReport, ...]
    """The most failed ones."""
    draws: tuple[DrawIndex, ...]
    weakest: tuple[FamilyScore, ...] = ()
    """For training: the first arm's lowest families."""
    decision: Decision | None = None
    """For a paired split. Its `by_family` holds only the worst; `by_family` below has them all."""
    by_family: Digest | None = None
    confirm: dict[str, int] = {}
    """While this names families, the split is undecided: each is to be run again, that many times."""
    confirmation_episodes: int = 0

    @property
    def invalid(self) -> bool:
        return bool({"missing_evidence", "model_changed"} & set(self.reasons))

    @property
    def undecided(self) -> bool:
        """Whether the policy has ordered another look."""
        return bool(self.confirm)

    def pairs_wanted(self, sizes: Mapping[str, int]) -> dict[str, range]:
        """That look, as `Look.pairs`."""
        return {family: range(repeats * sizes[family]) for family, repeats in self.confirm.items()}

    def substance(self) -> list[object]:
        """What `verify` compares. Wording and the choice of examples may differ between releases."""
        figures = self.decision.model_dump(include=_DECISIVE) if self.decision else {}
        counts = [self.expected, self.families, self.gaps.count, self.reasons, self.confirm]
        return [*counts, *(arm.score for arm in self.arms), *figures.values()]
