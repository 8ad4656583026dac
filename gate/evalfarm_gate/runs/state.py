"""What is stored about a run: its frozen spec, its moving state, and its verdict."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from evalfarm_core.api.runs import Kind as Kind
from evalfarm_core.api.runs import StageName as StageName
from evalfarm_core.api.runs import Status as Status
from evalfarm_core.errors import Damaged, NotFound
from evalfarm_core.model.cases import Split
from evalfarm_core.model.goals import DEFAULT_MARGIN, Goal
from evalfarm_core.model.orders import Arm, Part
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.protocol.run_control import Assignment, Caps, PauseReason, Progress, Spend
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_core.settings.schema import Policy
from evalfarm_gate.policy import RULES_VERSION, GatePolicy, Terms, find_policy
from evalfarm_gate.project.context import ID_PATTERN, Project
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_storage.open_runs import OpenRun, add_open_run, progress_ref, run_ref
from evalfarm_storage.store import Held

T = TypeVar("T", bound=Stored)

Decided = Literal["completed", "accepted", "rejected", "invalid"]

SPLIT_OF_STAGE: dict[StageName, Split] = {
    "train": "train",
    "validation": "validation",
    "validation-confirmation": "validation",
    "holdout": "holdout",
    "holdout-confirmation": "holdout",
}
LATER_LOOK: dict[Split, StageName] = {
    "validation": "validation-confirmation",
    "holdout": "holdout-confirmation",
}
"""The name of each look at a split after the first."""


class SearchSpec(Record):
    """What is frozen about the search of an `auto-improve` with several rounds or proposals."""

    version: Literal[1]
    """Of the search's rules. A stored search is replayed by the rules that it began with."""
    rounds: int
    proposals: int
    block: int
    sample: tuple[Part, ...]
    """The training cases, in the order in which they are used."""
    test_calls: int
    """What testing a finalist is expected to take, and so what is kept back under a cap."""


class Spec(Stored):
    """Frozen when the run is submitted."""

    format: Literal["run-spec/1"] = "run-spec/1"
    id: str
    kind: Kind
    by: str
    at: datetime
    pack: Digest
    splits: dict[Split, Digest]
    """Those that this kind of run may use."""
    incumbent: Digest | None
    generation: int | None
    candidate: Digest | None
    policy: Policy
    rules_version: Annotated[int, Field(le=RULES_VERSION)]
    """A release can neither decide nor verify a run under rules that came after it."""
    goal: Goal = "better"
    margin: float = DEFAULT_MARGIN
    rejudgment: Digest | None = None
    """The replies that a rejudge grades. Its actors wrote those, and are not called."""
    partial: bool = False
    where: tuple[str, ...] = ()
    selections: dict[Split, Digest] = {}
    """The cases of each split that `where` picked."""
    repeats: int
    models: dict[Role, Model]
    candidate_actor: Model | None = None
    """The candidate's, where that is not the actor in `models`."""
    max_cost_ratio: float | None = None
    max_latency_ratio: float | None = None
    variants: tuple[Arm, ...] = ()
    """The arms of a sweep."""
    labels: Digest | None = None
    """The labels that a calibration compares the judge with."""
    search: SearchSpec | None = None
    no_promote: bool = False
    ledger_checked: int = 0
    """How many ledger entries the holdout had been checked against when the run was submitted."""
    single_try: str | None = None
    """Set if it promotes on validation alone: the ref that records its candidate's one try."""
    summed_before: float = 0
    summed_since: int | None = None
    """Under no-worse: the summed gain of such promotions so far, and the generation before the first."""
    holdout_families: int | None = None
    """How many families of the holdout it draws. None: it takes them all."""
    warnings: tuple[str, ...] = ()
    run_labels: dict[str, str] = {}
    batch: bool = False
    reuse_hours: float | None = None
    """How old a reused result may be. None: the run reuses nothing."""
    reuse_key: int = 0
    """The version of the reuse key under which its results were made. Release 0.1 had none."""

    def gate_policy(self) -> GatePolicy:
        # Runs that reuse results draw families in one order, so that they ask for the same pairs.
        seed = self.id if self.reuse_hours is None else self.splits.get("validation", self.id)
        terms = Terms(batch=self.batch, repeats=self.repeats, seed=seed, goal=self.goal, margin=self.margin)
        return find_policy(self.policy, self.rules_version, terms)

    def actor_of(self, revision: Digest) -> Model:
        return (self.candidate_actor if revision == self.candidate else None) or self.models["actor"]

    def called(self) -> list[tuple[Role, Model]]:
        """Each model as the run calls it: a sweep has an actor for each arm, and a model swap has two."""
        own = filter(None, (self.models.get("actor"), self.candidate_actor))
        actors = [] if self.rejudgment else [arm.actor for arm in self.variants] or list(own)
        called: list[tuple[Role, Model]] = [("actor", actor) for actor in actors]
        return called + [(role, model) for role, model in self.models.items() if role != "actor"]


class Reused(Record):
    """What a stage took from other runs, and the calls and cost that it saved."""

    replies: int
    judgments: int
    oldest_at: datetime | None
    runs: tuple[str, ...]
    calls: int
    cost: float | None


class Stage(Record):
    """One order of a run, which holds its arms. Its number, its place in `State.stages`, identifies it."""

    name: StageName
    """A label, which several stages may share."""
    round: int = 0
    """Which pass over its split this is: a later look at a test, or a round of a search."""
    order: Digest
    repairs: int = 0
    candidates_seen: int | None = None
    manifest: Digest | None = None
    earlier_manifests: tuple[Digest, ...] = ()
    """From before each repair."""
    report: Digest | None = None
    spend: dict[Role, Spend] = {}
    caps: Caps = Caps()
    """Those in force when its results were collected."""
    reused: Reused | None = None
    superseded: bool = False
    """The run had reused results of a model that no longer serves, and started again after this stage."""

    @property
    def split(self) -> Split | None:
        return SPLIT_OF_STAGE.get(self.name)


class Verdict(Stored):
    format: Literal["verdict/1"] = "verdict/1"
    spec: Digest
    status: Decided
    reasons: tuple[str, ...]
    candidate: Digest | None
    reports: tuple[Digest, ...]
    validation_only: bool = False
    """It decides a promotion with no holdout."""


class Tombstone(Record):
    """Says that a run's episodes were deleted on purpose."""

    at: datetime
    by: str
    finished: bool = False


class State(Stored):
    """The run's one ref. The scheduler reads `epoch`, `assignment` and `caps` of it."""

    format: Literal["run/1"] = "run/1"
    spec: Digest
    status: Status
    epoch: int
    changed: float
    """When it was last written."""
    assignment: Assignment | None = None
    caps: Caps = Caps()
    batch: tuple[tuple[Role, Model], ...] = ()
    """As `RunControl.batch`."""
    stages: tuple[Stage, ...] = ()
    verdict: Digest | None = None
    """Set before the pointer moves. From then on the run can no longer be paused or cancelled."""
    repaired_verdicts: tuple[Digest, ...] = ()
    """The invalid ones that it had before each repair."""
    queued_behind: str | None = None
    """The run whose holdout must end before this one's goes on."""
    activated: bool = False
    error: PauseReason | None = None
    ended_at: datetime | None = None
    used_by: tuple[str, ...] = ()
    """The runs that read this one's episodes. It is not pruned before they are."""
    pruned: Tombstone | None = None


@dataclass(frozen=True)
class Run:
    """A run as it was at one reading."""

    project: Project
    id: str
    held: Held[State]

    @property
    def state(self) -> State:
        return self.held.value

    @cached_property
    def spec(self) -> Spec:
        return self.project.store.get(self.state.spec, Spec)

    def before(self, number: int) -> "Run":
        """The run as it stood before that stage began. It is for reading only."""
        state = self.state.model_copy(update={"stages": self.state.stages[:number]})
        earlier = Run(self.project, self.id, replace(self.held, value=state))
        earlier.__dict__["spec"] = self.spec  # Saves reading it again.
        return earlier

    @property
    def current_stages(self) -> tuple[Stage, ...]:
        """Those that the verdict rests on: all of them, unless the run has started again."""
        stages = self.state.stages
        return stages[max((n + 1 for n, stage in enumerate(stages) if stage.superseded), default=0) :]

    def stages_of(self, split: Split) -> list[Stage]:
        return [stage for stage in self.current_stages if stage.split == split]

    def stage(self, name: StageName) -> Stage | None:
        """The first of that name."""
        return next((stage for stage in self.current_stages if stage.name == name), None)

    def report(self, name: StageName, kind: type[T]) -> T | None:
        stage = self.stage(name)
        return self.project.store.get(stage.report, kind) if stage and stage.report else None

    def split_report(self, split: Split) -> SplitReport | None:
        digest = self.report_digest(split)
        return self.project.store.get(digest, SplitReport) if digest else None

    def report_digest(self, split: Split) -> Digest | None:
        """Of a test, the latest look's, which covers the earlier ones. Of training, the first stage's."""
        reports = [stage.report for stage in self.stages_of(split) if stage.report]
        return reports[0 if split == "train" else -1] if reports else None

    def change(self, **fields: object) -> bool:
        """False if the run has changed since it was read; nothing is then written."""
        state = self.state.model_copy(update={**fields, "changed": self.project.farm.clock()})
        return self.project.store.swap_ref(run_ref(self.id), self.held, state)


def progress_of(run: Run) -> Progress | None:
    """Of the stage that is under way, if the scheduler has said anything about it."""
    stages = run.state.stages
    if not stages or stages[-1].report:
        return None
    held = run.project.store.read_ref(progress_ref(run.id, len(stages) - 1), Progress)
    return held.value if held else None


def required(digest: Digest | None) -> Digest:
    if digest is None:
        raise Damaged("A run's record lacks something that its kind needs. Run `evalfarm verify`.")
    return digest


def find_run(project: Project, run_id: str) -> Run | None:
    held = project.store.read_ref(run_ref(run_id), State) if re.fullmatch(ID_PATTERN, run_id) else None
    return Run(project, run_id, held) if held else None


def load_run(project: Project, run_id: str) -> Run:
    if run := find_run(project, run_id):
        return run
    raise NotFound(f'Project "{project.name}" has no run "{run_id[:80]}". `evalfarm runs list` shows them.')


def post(project: Project, run_id: str, epoch: int) -> None:
    """Add the run to the index of open runs. Do so before writing its state, or a crash could hide it."""
    add_open_run(project.farm.backend, OpenRun(project.name, run_id, epoch), project.farm.clock())


def run_ids(project: Project) -> list[str]:
    """Newest first."""
    return sorted(project.store.ref_names("runs"), reverse=True)
