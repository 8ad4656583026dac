"""What the gate stores when a stage is assessed. All of it can be derived again from the manifest."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import field_serializer

from evalfarm_core.api.reasons import INVALIDATING
from evalfarm_core.model.jobs import Place
from evalfarm_core.model.results import Flag
from evalfarm_core.model.roles import Role
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_gate.policy import Decision
from evalfarm_gate.policy.length import LengthEffect

_FIGURES = (
    "families",
    "wins",
    "losses",
    "ties",
    "incumbent_score",
    "candidate_score",
    "mean_delta",
    "p_value",
)
_ARM_FIGURES = ("score", "served", "input_tokens", "output_tokens", "cost", "latency_p95")
_LATER_FIGURES = ("finding", "lower_bound", "stopped_early", "looks")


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
    revision: str | None = None
    model: str | None = None
    """The actor that was asked for. This and the rest are unknown for runs of the first release."""
    served: tuple[str, ...] = ()
    """The names that the provider gave for it."""
    calls: int | None = None
    """The actor's calls that gave a reply. The tokens, the cost and the latencies, in seconds, are theirs."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency_median: float | None = None
    latency_p95: float | None = None


class CriterionReport(Record):
    id: str
    description: str = ""
    """Its first 200 characters. Empty where cases describe this id in different words."""
    judged: int
    """Episodes on each arm."""
    passed: tuple[int, ...]
    """By arm."""
    wordings: int = 1
    """In how many ways the cases that were added up describe it."""


class UnstableCase(Record):
    case_id: str
    arm: str
    repeats: int
    lowest: float
    highest: float
    criteria: tuple[str, ...]
    """Those that passed in some repeats and failed in others."""


class Caution(Record):
    """A reason to doubt a result. It names no case, so a sealed holdout's can be shown."""

    code: str
    message: str


class FamilyScore(Record):
    family: str
    score: float


class Side(NamedTuple):
    """One arm's episode within a draw."""

    judgment: Place | None
    """None if the episode is missing."""
    failed: tuple[str, ...]
    order: Digest | None = None
    """Of a later look. The reader takes it from the page's index."""


class Draw(NamedTuple):
    """One repeat of one case, on every arm. `part` and `item` find the case in the stage's order."""

    case_id: str
    family: str
    part: int
    item: int
    repeat: int
    arms: tuple[Side, ...]
    scored: bool = True
    """Likewise from the page's index."""

    @property
    def flipped(self) -> bool:
        """Whether the arms were judged, and differ on any criterion."""
        return all(arm.judgment for arm in self.arms) and len({arm.failed for arm in self.arms}) > 1


class DrawPage(Stored):
    format: Literal["draws/1"] = "draws/1"
    draws: tuple[Draw, ...]

    @field_serializer("draws")
    def _without_what_the_index_holds(self, draws: tuple[Draw, ...]) -> list[Any]:
        return [(*draw[:5], [side[:2] for side in draw.arms]) for draw in draws]


class DrawIndex(Record):
    """Lets a reader go straight to the page that it wants."""

    page: Digest
    draws: int
    flipped: int
    order: Digest | None = None
    """Set if the draws are not of the split's first order."""
    scored: bool = True
    """False for pairs that only tested a family in doubt."""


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
    next_look: dict[str, tuple[int, int]] = {}
    """Likewise, with the start and the end of the pairs that each family is to run."""
    next_look_scored: bool = False
    """Whether those pairs will enter the scores, and so were not chosen by any result."""
    confirmation_episodes: int = 0
    confirmation_draws: tuple[DrawIndex, ...] = ()
    unscored_episodes: int = 0
    """Those among `expected` that only tested families in doubt."""
    unstable_cases: int = 0
    """Cases whose repeats disagree on some criterion, on one arm."""
    most_unstable: tuple[UnstableCase, ...] = ()
    length: LengthEffect | None = None
    warnings: tuple[Caution, ...] = ()
    changes: Digest | None = None
    """Of a rejudge: how its marks differ from the earlier run's."""

    @property
    def invalid(self) -> bool:
        return not INVALIDATING.isdisjoint(self.reasons)

    @property
    def undecided(self) -> bool:
        """Whether the policy has ordered another look."""
        return bool(self.confirm or self.next_look)

    def pairs_wanted(self, sizes: Mapping[str, int]) -> dict[str, range]:
        """That look, as `Look.pairs`."""
        if self.next_look:
            return {family: range(*ends) for family, ends in self.next_look.items()}
        return {family: range(repeats * sizes[family]) for family, repeats in self.confirm.items()}

    def follows_from(self, derived: "SplitReport") -> bool:
        """For `verify`: whether this stored report says what one derived again from the judgments says.

        Wording and the choice of examples may differ between releases, and floats in their last places.
        """
        figures = _FIGURES + _LATER_FIGURES if self.decision and self.decision.finding else _FIGURES
        # Reports of the first release say nothing of an arm but its score.
        of_arms = _ARM_FIGURES if all(arm.model for arm in self.arms) else ("score",)
        return agree(self._substance(figures, of_arms), derived._substance(figures, of_arms))

    def _substance(self, figures: tuple[str, ...], of_arms: tuple[str, ...]) -> list[object]:
        counts = [self.expected, self.families, self.gaps.count, self.reasons, self.confirm, self.next_look]
        decided = [getattr(self.decision, name) for name in figures] if self.decision else []
        arms = [getattr(arm, name) for arm in self.arms for name in of_arms]
        return [*counts, self.changes, *arms, *decided]


def agree(stored: Sequence[object], derived: Sequence[object]) -> bool:
    """Floats may differ in their last places between builds of scipy."""
    return len(stored) == len(derived) and all(
        math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-300)
        if isinstance(one, float) and isinstance(other, float)
        else one == other
        for one, other in zip(stored, derived, strict=True)
    )
