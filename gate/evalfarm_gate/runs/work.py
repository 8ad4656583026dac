"""What one stage of a run does: its ledger entry, its order, and the report that its results come to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterable, Mapping
from dataclasses import dataclass
from threading import Lock
from typing import Any, ClassVar, Generic, TypeVar

from cachetools import LRUCache, cached

from evalfarm_core.model.cases import Split
from evalfarm_core.model.orders import Arm, Order, Part
from evalfarm_core.model.roles import Role
from evalfarm_core.records import Digest, Stored
from evalfarm_gate.project import ledger
from evalfarm_gate.project.packs import StoredSplit, parts_of_families
from evalfarm_gate.runs.batching import by_batch
from evalfarm_gate.runs.state import Run, Stage, StageName, required
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_gate.scoring.splits import score_training

R = TypeVar("R", bound=Stored)


@dataclass(frozen=True, kw_only=True)
class Work(ABC, Generic[R]):
    """One stage, as its kind of run asks for it. `R` is its report.

    Each method is given the run as it stood before this stage, so `len(run.state.stages)` is the stage's
    number. Any of them may be called again after a crash, and `verify` calls `order` and `assess` again.
    """

    report_type: ClassVar[type[Stored]]
    reproducible: ClassVar[bool] = True
    """False if the order holds something that changes over time, so that `verify` cannot derive it again."""

    round: int = 0
    """Which pass over its split this is: a later look at a test, or a round of a search."""

    @property
    @abstractmethod
    def name(self) -> StageName:
        """The label that people and clients see. Several stages of a run may share it."""

    def record(self, run: Run) -> dict[str, Any]:
        """Write what must be durable before the first job, and return any fields to keep on the `Stage`.

        Raising `Refused` ends the run as refused.
        """
        return {}

    @abstractmethod
    def order(self, run: Run) -> Order: ...

    @abstractmethod
    def assess(self, run: Run, results: OrderResults, keep: Keep) -> R: ...

    def report(self) -> Generator[Work[R], R, R]:
        """In a kind's course, `report = yield from work.report()` runs the stage."""
        return (yield self)


@dataclass(frozen=True, kw_only=True)
class Training(Work[SplitReport]):
    """Scores any number of arms on training cases. Every training stage makes fresh draws."""

    report_type = SplitReport

    arms: tuple[Arm, ...]
    families: Mapping[str, int] | None = None
    """The families to run, each with its number of repeats. By default the whole split."""

    @property
    def name(self) -> StageName:
        return "train"

    def record(self, run: Run) -> dict[str, Any]:
        ledger.record(run.project.store, ledger_entry(run, "train", run.spec.candidate))
        return {}

    def order(self, run: Run) -> Order:
        split = stored_split(run, "train")
        if self.families is None:
            parts = tuple(part.model_copy(update={"repeats": run.spec.repeats}) for part in split.parts)
        else:
            parts = parts_of_families(run.project.store, split, self.families)
        return new_order(run, "cases", parts, split.roles, self.arms)

    def assess(self, run: Run, results: OrderResults, keep: Keep) -> SplitReport:
        return score_training(run.project.store, stored_split(run, "train"), results, keep)


def new_arm(run: Run, name: str, revision: Digest | None) -> Arm:
    return Arm(name=name, revision=required(revision), actor=run.spec.actor_of(required(revision)))


def new_order(
    run: Run, kind: Any, parts: Iterable[Part], roles: Collection[Role], arms: tuple[Arm, ...] = ()
) -> Order:
    """The run's next order, with the frozen models of these roles. `kind` is an `Order.kind`."""
    models = {role: model for role, model in run.spec.models.items() if role in roles and role != "actor"}
    number = len(run.state.stages)
    order = Order(run=run.id, number=number, kind=kind, parts=tuple(parts), arms=arms, models=models)
    return by_batch(order) if run.spec.batch else order


def stored_split(run: Run, split: Split) -> StoredSplit:
    return run.project.store.get(run.spec.selections.get(split) or run.spec.splits[split], StoredSplit)


# Every step walks the course from its top, so a run of many stages would read each report many times.
@cached(LRUCache(512), key=lambda run, digest, kind: (run.state.spec, digest, kind), lock=Lock())
def stored_report(run: Run, digest: Digest, kind: type[Stored]) -> Stored:
    return run.project.store.get(digest, kind)


def results_of(run: Run, stage: Stage) -> OrderResults:
    return OrderResults(run.project.store, stage.order, required(stage.manifest))


def ledger_entry(run: Run, split: Split, candidate: Digest | None) -> ledger.LedgerEntry:
    spec = run.spec
    return ledger.LedgerEntry(
        use=split,
        split=spec.splits[split],
        pack=spec.pack,
        run=run.id,
        by=spec.by,
        at=run.project.farm.now(),
        candidate=candidate,
    )
