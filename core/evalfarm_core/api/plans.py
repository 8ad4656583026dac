"""What a plan is asked, and what it says. It holds aggregates only, so it is safe for a sealed holdout."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool, StringConstraints

from evalfarm_core.api.base import Document, Open, Problem
from evalfarm_core.api.requests import (
    MAX_VARIANTS,
    CapsRequest,
    Instructions,
    ModelChoice,
    Proposals,
    Repeats,
    Rounds,
    RunId,
    SweptRevision,
    Variant,
    Where,
)
from evalfarm_core.api.runs import Caps, StageName
from evalfarm_core.model.cases import Split
from evalfarm_core.model.goals import Goal
from evalfarm_core.model.roles import Role
from evalfarm_core.settings.schema import Policy

PlannedKind = Literal["teaching-bench", "compare", "promote", "auto-improve", "try", "sweep", "rejudge"]


class PlanRequest(CapsRequest):
    kind: PlannedKind | None = None
    """By default: with `instructions` or `model`, the furthest test that the pack allows; else a bench."""
    pack: Annotated[str, StringConstraints(min_length=1, max_length=200)]
    instructions: Instructions | None = None
    model: ModelChoice | None = None
    candidate: Instructions | None = None
    drop_skills: StrictBool = False
    goal: Goal = "better"
    from_run: RunId | None = None
    where: Where = ()
    repeats: Repeats | None = None
    rounds: Rounds = 1
    proposals: Proposals = 1
    no_promote: StrictBool = False
    force: StrictBool = False
    reuse: StrictBool = False
    batch: StrictBool = False
    variants: Annotated[tuple[Variant, ...], Field(max_length=MAX_VARIANTS)] = ()
    revisions: Annotated[tuple[SweptRevision, ...], Field(max_length=MAX_VARIANTS)] = ()
    gain: Annotated[float, Field(ge=-1, le=1, strict=True)] | None = None
    """The candidate's true gain in score, for the chances. By default 0.1, or 0 for the goal no-worse."""


class Amounts(Document):
    """`calls`, the tokens and `cost` are expected ones, for a run that goes through every stage."""

    calls: int
    most_calls: int
    """With as much confirmation as any outcome needs. Calls that are tried again come on top."""
    input_tokens: int
    output_tokens: int
    cost: float | None
    """Null if a price is unknown."""
    worst_cost: float | None
    """What a cost cap would reserve for `most_calls`. Null without prices and max_tokens."""


class PlannedStage(Amounts):
    stage: Open[StageName]
    duration_seconds: float | None
    limited_by: str | None
    """The pool and the limit that set the duration."""


class PlannedSplit(Document):
    cases: int
    families: int
    chances: dict[Open[Policy], float] | None
    """Null for training, which no policy judges."""


class PlannedReuse(Document):
    replies: int
    judgments: int
    calls: int
    cost: float | None


class PlannedSavings(Document):
    """What each would take off the run, asked for or not. Null if it cannot apply, or a price is unknown."""

    reuse: PlannedReuse | None = None
    batch: float | None = None
    """Negative if the larger looks of `sequential` would cost more than the discount takes off."""
    caching: float | None = None
    """At best, since no provider promises a hit. The plan's cost never counts on it."""


class PlanDocument(Amounts):
    kind: Open[PlannedKind]
    pack: str
    policy: Open[Policy]
    goal: Open[Goal] = "better"
    repeats: int
    by_role: dict[Open[Role], Amounts]
    stages: list[PlannedStage]
    duration_seconds: float | None
    """The least that the limits in the settings allow. Null if they set none."""
    pools_without_limits: list[str]
    reuse: bool = False
    batch: bool = False
    """If one is set, the plan's figures already have that saving taken off."""
    savings: PlannedSavings = PlannedSavings()
    caps: Caps
    would_pause: bool
    """The expected calls or cost do not fit under a cap."""
    may_pause: bool
    """The worst case does not."""
    holdout_available: bool | None
    """Null if this kind of run uses none."""
    refusals: list[Problem]
    """Why the run would not start now, whoever's token submits it."""
    gain: float
    chances: dict[Open[Policy], float] | None
    """Of passing every split that has chances. Null if the pack has no validation cases."""
    splits: dict[Open[Split], PlannedSplit]
    notes: list[str]
    assumptions: list[str]
