"""The paired test of a candidate against the incumbent: each split in as many looks as its policy wants."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, Literal

from evalfarm_core.model.orders import Arm, Order
from evalfarm_core.records import Digest
from evalfarm_gate.project import ledger, pointer
from evalfarm_gate.runs.kinds.base import Course, Outcome
from evalfarm_gate.runs.state import LATER_LOOK, Decided, Run, StageName
from evalfarm_gate.runs.work import Work, ledger_entry, new_arm, new_order, results_of, stored_split
from evalfarm_gate.scoring.looks import next_parts
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_gate.scoring.splits import decide_split

PairedSplit = Literal["validation", "holdout"]


def gate(run: Run, candidate: Digest | None) -> Course:
    """Test the candidate on validation and, if it passes and the run has one, on the holdout."""
    arms = (new_arm(run, "incumbent", run.spec.incumbent), new_arm(run, "candidate", candidate))
    report = yield from _decided(Look(split="validation", arms=arms))
    if not report.reasons and "holdout" in run.spec.splits:
        report = yield from _decided(Look(split="holdout", arms=arms))
    status: Decided = "invalid" if report.invalid else "rejected" if report.reasons else "accepted"
    return Outcome(status, report.reasons)


def _decided(look: Look) -> Generator[Work[SplitReport], SplitReport, SplitReport]:
    report = yield from look.report()
    while report.undecided:
        look = replace(look, round=look.round + 1, previous=report)
        report = yield from look.report()
    return report


@dataclass(frozen=True, kw_only=True)
class Look(Work[SplitReport]):
    """One order over a split. Its report covers every look so far, and says whether another is needed."""

    report_type = SplitReport

    split: PairedSplit
    arms: tuple[Arm, Arm]
    previous: SplitReport | None = None

    @property
    def name(self) -> StageName:
        return LATER_LOOK[self.split] if self.round else self.split

    def record(self, run: Run) -> dict[str, Any]:
        if self.round:
            return {}
        store, entry = run.project.store, ledger_entry(run, self.split, self.arms[1].revision)
        if self.split == "holdout":
            ledger.record(store, entry, lambda known: _may_consume(run, known))
            return {}
        return {"candidates_seen": ledger.candidates_seen(store, entry.split, ledger.record(store, entry))}

    def order(self, run: Run) -> Order:
        split = stored_split(run, self.split)
        parts = next_parts(run.project.store, split, run.spec.gate_policy(), self.previous)
        return new_order(run, "cases", parts, split.roles, self.arms)

    def assess(self, run: Run, results: OrderResults, keep: Keep) -> SplitReport:
        looks = [*(results_of(run, stage) for stage in run.stages_of(self.split)), results]
        return decide_split(
            run.project.store, stored_split(run, self.split), run.spec.gate_policy(), looks, keep
        )


def _may_consume(run: Run, known: list[ledger.Entry]) -> None:
    store, spec = run.project.store, run.spec
    # A pack's own splits were compared with one another when it was stored.
    since = [entry for entry in known[spec.ledger_checked :] if entry.run != run.id]
    ledger.require_fresh(store, spec.splits["holdout"], since)
    now = pointer.active(store).number
    if now != spec.generation:
        raise pointer.stale(spec.generation or 0, now)
