"""What is stored about a run: its frozen spec, its moving state, and its verdict."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from evalfarm_core.errors import NotFound
from evalfarm_core.model.cases import Split
from evalfarm_core.model.orders import Arm
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.protocol.run_control import Assignment, Caps, PauseReason, Spend
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_core.settings.schema import Policy
from evalfarm_gate.policy import RULES_VERSION, GatePolicy, Terms, find_policy
from evalfarm_gate.project.context import ID_PATTERN, Project
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_storage.open_runs import run_ref
from evalfarm_storage.store import Held

T = TypeVar("T", bound=Stored)

Kind = Literal["teaching-bench", "compare", "promote", "auto-improve", "sweep", "calibrate"]
Decided = Literal["completed", "accepted", "rejected", "invalid"]
Status = Literal["running", "paused", "cancelled", "refused", Decided]
StageName = Literal[
    "train",
    "maintain",
    "propose",
    "validation",
    "validation-confirmation",
    "holdout",
    "holdout-confirmation",
    "calibration",
]

ACTIVATING: frozenset[Kind] = frozenset({"promote", "auto-improve"})
"""The only kinds that have a path to the holdout and the pointer."""
SPLIT_OF_STAGE: dict[StageName, Split] = {
    "train": "train",
    "validation": "validation",
    "validation-confirmation": "validation",
    "holdout": "holdout",
    "holdout-confirmation": "holdout",
}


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
    repeats: int
    models: dict[Role, Model]
    variants: tuple[Arm, ...] = ()
    """The arms of a sweep."""
    labels: Digest | None = None
    """What a calibration holds the judge against."""
    ledger_checked: int = 0
    """How many ledger entries the holdout was found clear of at submission."""
    warnings: tuple[str, ...] = ()

    def gate_policy(self) -> GatePolicy:
        return find_policy(self.policy, self.rules_version, Terms(repeats=self.repeats, seed=self.id))

    def called(self) -> list[tuple[Role, Model]]:
        """Each model as the run calls it: a sweep has an actor for each arm."""
        varied: list[tuple[Role, Model]] = [("actor", arm.actor) for arm in self.variants]
        return varied + [
            (role, model) for role, model in self.models.items() if role != "actor" or not varied
        ]


class Stage(Record):
    name: StageName
    order: Digest
    repairs: int = 0
    candidates_seen: int | None = None
    manifest: Digest | None = None
    report: Digest | None = None
    spend: dict[Role, Spend] = {}


class Verdict(Stored):
    format: Literal["verdict/1"] = "verdict/1"
    spec: Digest
    status: Decided
    reasons: tuple[str, ...]
    candidate: Digest | None
    reports: tuple[Digest, ...]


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
    stages: tuple[Stage, ...] = ()
    verdict: Digest | None = None
    """Set before the pointer moves. From then on the run can no longer be paused or cancelled."""
    repaired_verdicts: tuple[Digest, ...] = ()
    activated: bool = False
    error: PauseReason | None = None
    ended_at: datetime | None = None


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

    def stage(self, name: StageName) -> Stage | None:
        return next((stage for stage in self.state.stages if stage.name == name), None)

    def report(self, name: StageName, kind: type[T]) -> T | None:
        stage = self.stage(name)
        return self.project.store.get(stage.report, kind) if stage and stage.report else None

    def split_report(self, split: Split) -> SplitReport | None:
        """The split's latest: a confirmation's report takes the place of the one that asked for it."""
        names = [stage.name for stage in self.state.stages if SPLIT_OF_STAGE.get(stage.name) == split]
        return next(filter(None, (self.report(name, SplitReport) for name in reversed(names))), None)

    def change(self, **fields: object) -> bool:
        """False if the run has changed since it was read; nothing is then written."""
        state = self.state.model_copy(update={**fields, "changed": self.project.farm.clock()})
        return self.project.store.swap_ref(run_ref(self.id), self.held, state)


def find_run(project: Project, run_id: str) -> Run | None:
    held = project.store.read_ref(run_ref(run_id), State) if re.fullmatch(ID_PATTERN, run_id) else None
    return Run(project, run_id, held) if held else None


def load_run(project: Project, run_id: str) -> Run:
    if run := find_run(project, run_id):
        return run
    raise NotFound(f'Project "{project.name}" has no run "{run_id[:80]}". `evalfarm runs list` shows them.')


def run_ids(project: Project) -> list[str]:
    """Newest first."""
    return sorted(project.store.ref_names("runs"), reverse=True)
