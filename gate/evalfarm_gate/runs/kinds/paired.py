"""The paired test of a candidate against the incumbent: each split in as many looks as its policy wants."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, Literal

from evalfarm_core.errors import Refused
from evalfarm_core.model.orders import Arm, Order
from evalfarm_core.model.revisions import Revision
from evalfarm_core.records import Digest
from evalfarm_gate.project import freshness, ledger, pointer
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.project.portions import candidates_seen, supply_of
from evalfarm_gate.runs.candidates import identity_of
from evalfarm_gate.runs.kinds.base import Course, Outcome
from evalfarm_gate.runs.promotion import holdout_queue, no_worse, ratios
from evalfarm_gate.runs.state import LATER_LOOK, Decided, Run, StageName, required
from evalfarm_gate.runs.work import Work, ledger_entry, new_arm, new_order, results_of, stored_split
from evalfarm_gate.scoring.looks import next_parts
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_gate.scoring.served import SameModels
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
            return _consume(run, entry, self.arms[1])
        no_worse.claim_try(run)
        return {"candidates_seen": freshness.candidates_seen(store, entry.split, ledger.record(store, entry))}

    def order(self, run: Run) -> Order:
        split = self._cases(run)
        parts = next_parts(run.project.store, split, run.spec.gate_policy(), self.previous)
        return new_order(run, "cases", parts, split.roles, self.arms)

    def assess(self, run: Run, results: OrderResults, keep: Keep) -> SplitReport:
        looks = [*(results_of(run, stage) for stage in run.stages_of(self.split)), results]
        spec, earlier = run.spec, run.split_report("validation") if self.split == "holdout" else None
        same_models = SameModels(spec.rules_version, earlier)
        report = decide_split(
            run.project.store, self._cases(run), spec.gate_policy(), looks, keep, same_models
        )
        return ratios.applied(spec, report)

    def _cases(self, run: Run) -> StoredSplit:
        if self.split == "holdout" and run.spec.holdout_families:
            entry = ledger.latest_entry(run.project.store, run.id)
            drawn = entry.split if entry and entry.portion_of else None
            return run.project.store.get(required(drawn), StoredSplit)
        return stored_split(run, self.split)


def _consume(run: Run, entry: ledger.LedgerEntry, candidate: Arm) -> dict[str, Any]:
    """Put the holdout, or a portion drawn now, in the ledger. Returns what the stage keeps of that."""
    store, spec = run.project.store, run.spec
    _require_no_default_cap(run)
    identity = identity_of(store.get(candidate.revision, Revision), candidate.actor)

    def check(known: list[ledger.LedgerEntry]) -> ledger.LedgerEntry:
        if spec.holdout_families:
            used = ledger.used(store)
        else:
            used = ledger.prints_used_by(store, known[spec.ledger_checked :])
        # A pack's own splits were compared with one another when it was stored.
        others = (each for each in used if each[0].run != run.id)
        supply = supply_of(store, entry.split, spec.holdout_families, others)
        supply.require_one(identity)
        # In this order: the run ahead moves the pointer before it ends, so one of the two sees its win.
        holdout_queue.require_its_turn(run, known)
        if (now := pointer.active(store).number) != spec.generation:
            raise pointer.stale(spec.generation or 0, now)
        if not spec.holdout_families:
            return entry
        drawn = {"split": supply.draw(spec.id), "portion_of": entry.split, "identity": identity}
        return entry.model_copy(update=drawn)

    earlier = ledger.record(store, entry, check)
    return {"candidates_seen": candidates_seen(store, entry.split, earlier)} if spec.holdout_families else {}


def _require_no_default_cap(run: Run) -> None:
    """Such replies could make the holdout invalid, and no repair can change a frozen cap."""
    validation = run.split_report("validation")
    if validation and any("default_cap" in arm.flags for arm in validation.arms):
        raise Refused(
            "Validation passed, but some replies were cut off at the default limit on tokens, which could "
            "spoil the holdout. It is still fresh. Set max_tokens for the actor, and run again.",
            code="default_cap",
        )
