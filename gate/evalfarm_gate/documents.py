"""The JSON that the API and `--json` give for runs and revisions. Fields are only ever added."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import ConfigDict, Field, ValidationError

from evalfarm_core.errors import EvalfarmError
from evalfarm_core.io.escape import one_line
from evalfarm_core.model.cases import Split
from evalfarm_core.model.revisions import Skill
from evalfarm_core.model.roles import ExecutionKind, Role
from evalfarm_core.protocol.run_control import Caps, PoolUse, Spend
from evalfarm_core.records import Record
from evalfarm_core.settings.schema import Policy
from evalfarm_gate.policy import FamilyResult
from evalfarm_gate.policy.agreement import Agreement
from evalfarm_gate.project.pointer import Cause
from evalfarm_gate.runs.state import Kind, StageName, Status
from evalfarm_gate.scoring.calibration import Disagreement
from evalfarm_gate.scoring.reports import ArmReport, CriterionReport, FamilyScore, MissingEpisode

T = TypeVar("T")


def when_set() -> Any:
    """For a field that is left out of the JSON, not null, when it does not apply."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Document(Record):
    model_config = ConfigDict(extra="ignore")

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        """A client must read what a later gate says, even inside a record that is strict when stored."""
        return super().model_validate(obj, **{"extra": "ignore", **options})

    @classmethod
    def received(cls, value: Any) -> Self:
        """A gate's answer, which may hold a kind or a status that came after this release."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            place = one_line(".".join(map(str, error.errors()[0]["loc"])))
            raise EvalfarmError(
                f'This release of evalfarm cannot read "{place}" in the gate\'s answer. '
                "Install the release that the gate runs.",
                code="release_mismatch",
            ) from None


class Page(Document, Generic[T]):
    items: list[T]
    next: str | None
    """Pass it as `cursor` for the page after this one."""


class Problem(Document):
    code: str
    message: str


class ErrorDocument(Document):
    error: Problem


class MissingCause(Document):
    code: str
    role: Role | None
    episodes: int
    message: str


class RuleDocument(Document):
    reason: str
    """The code that is reported when the rule fails."""
    title: str
    passed: bool | None
    """Null if the rule was not reached."""
    figure: str
    threshold: str


class Incomplete(Document):
    expected: int
    missing: int
    missing_causes: list[MissingCause]
    missing_episodes: list[MissingEpisode]
    """The first 50; none for a sealed holdout."""


class SplitDocument(Incomplete):
    """Scores are null while anything is missing. Training has `score`; a paired split has the rest."""

    families: int
    sealed: bool
    score: float | None = None
    wins: int | None = None
    losses: int | None = None
    ties: int | None = None
    incumbent_score: float | None = None
    candidate_score: float | None = None
    mean_delta: float | None = None
    interval: tuple[float, float] | None = None
    """95% for `mean_delta`, clustered by family."""
    p_value: float | None = None
    reasons: list[str]
    rules: list[RuleDocument]
    notes: list[str]
    candidates_seen: int | None = None
    """How many candidates this validation split had been used for before this run."""
    confirmation_episodes: int
    """Run to confirm losses. They enter no score, and `expected` leaves them out."""
    arms: list[ArmReport]
    actor_models: list[str]
    judge_models: list[str]
    criteria: list[CriterionReport]
    worst_families: list[FamilyResult]
    weakest_families: list[FamilyScore]


class ProposalDocument(Incomplete):
    summary: str | None
    """The maintainer's."""
    skill: Skill | None


class CalibrationDocument(Incomplete):
    skipped: int
    """Replies to holdout cases, or to cases that the pack lacks."""
    overall: Agreement | None
    criteria: dict[str, Agreement]
    worst_disagreements: list[Disagreement]


class Usage(Document):
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """Null if a price is unknown."""
    by_role: dict[Role, Spend]


class ProgressDocument(Document):
    """Of the stage that is under way, in episodes."""

    stage: StageName | None
    expected: int = 0
    finished: int = 0
    missing: int = 0
    in_flight: int = 0
    episodes_per_second: float = 0
    seconds_left: float | None = None
    waiting_for: str
    untended: bool = False
    """It is running, but nothing has worked on it for a while."""
    pools: list[PoolUse] = []


class RunDocument(Document):
    id: str
    project: str
    kind: Kind
    status: Status
    reasons: list[str]
    activated: bool
    error: Problem | None = when_set()
    evidence: Literal["synthetic", "judge_agreement"]
    execution: ExecutionKind
    human_learning: Literal["unmeasured"]
    measures: str
    """What this run's evidence does and does not show, in a sentence."""
    diagnostic: bool
    policy: Policy
    pack: str
    repeats: int
    incumbent: str | None
    candidate: str | None
    generation: int | None
    """The pointer's, when the run was submitted."""
    splits: dict[Split, SplitDocument]
    proposal: ProposalDocument | None = when_set()
    calibration: CalibrationDocument | None = when_set()
    notes: list[str]
    repairable: bool
    usage: Usage
    caps: Caps
    progress: ProgressDocument | None = when_set()
    created_by: str
    created_at: datetime
    ended_at: datetime | None

    @property
    def exit_code(self) -> int:
        """What the command line exits with for this run."""
        if self.error and self.status in ("accepted", "refused"):
            return 4
        return {"completed": 0, "accepted": 0, "rejected": 1, "invalid": 3}.get(self.status, 5)


class GenerationDocument(Document):
    generation: int
    digest: str
    cause: Cause
    by: str
    at: datetime
    run: str | None


class RevisionDocument(Document):
    digest: str
    generation: int | None
    """The latest generation in which it was active, if it ever was."""
    active: bool
    parent: str | None
    instructions: str
    """All that the actor is told: the base, then each skill."""
    base: str
    skills: list[Skill]
