"""Moves one run one step. Each step can be repeated, and ends in one compare-and-swap of the run's state."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from evalfarm_core.errors import Refused
from evalfarm_core.model.cases import Split
from evalfarm_core.model.roles import ROLES, Role
from evalfarm_core.protocol.run_control import Assignment, Manifest, PauseReason, Progress, Spend, total
from evalfarm_gate.improve import knowledge
from evalfarm_gate.improve.advice import AdviceReport
from evalfarm_gate.project import ledger, pointer
from evalfarm_gate.runs.assessment import assess
from evalfarm_gate.runs.kinds import Begin, candidate_of, next_move, required
from evalfarm_gate.runs.state import ACTIVATING, Run, Stage, StageName, Status, Verdict
from evalfarm_storage.open_runs import progress_ref

log = logging.getLogger(__name__)


def step(run: Run) -> bool:
    """Do what can be done for a running run. False: it is the scheduler's turn."""
    state = run.state
    if state.verdict:
        _settle(run, run.project.store.get(state.verdict, Verdict))
    elif state.stages and state.stages[-1].report is None:
        return _collect(run)
    elif isinstance(move := next_move(run), Begin):
        _begin(run, move)
    else:
        run.change(verdict=run.project.store.put(move))
    return True


def progress_of(run: Run) -> Progress | None:
    """Of the stage that is under way, if the scheduler has said anything about it."""
    stages = run.state.stages
    if not stages or stages[-1].report:
        return None
    held = run.project.store.read_ref(progress_ref(run.id, len(stages) - 1), Progress)
    return held.value if held else None


def assignment_for(stages: Sequence[Stage]) -> Assignment | None:
    if not stages or stages[-1].report:
        return None
    earlier = by_role([stage.spend for stage in stages[:-1]])
    return Assignment(
        order=stages[-1].order, number=len(stages) - 1, repairs=stages[-1].repairs, earlier=earlier
    )


def by_role(spends: Sequence[dict[Role, Spend]]) -> dict[Role, Spend]:
    found = {role: [spend[role] for spend in spends if role in spend] for role in ROLES}
    return {role: total(each) for role, each in found.items() if each}


def pause(run: Run, why: PauseReason) -> bool:
    paused = run.change(status="paused", assignment=None, error=why)
    if paused:
        log.info("run_paused", extra={"project": run.project.name, "run": run.id, "code": why.code})
    return paused


def end(run: Run, status: Status, error: PauseReason | None = None, *, activated: bool = False) -> bool:
    now = run.project.farm.now()
    ended = run.change(status=status, assignment=None, error=error, activated=activated, ended_at=now)
    if ended:
        fields = {"project": run.project.name, "run": run.id, "status": status, "activated": activated}
        log.info("run_ended", extra=fields)
    return ended


def _collect(run: Run) -> bool:
    progress = progress_of(run)
    if progress is None or progress.epoch != run.state.epoch:
        return False
    if progress.manifest:
        store = run.project.store
        *earlier, stage = run.state.stages
        spend = store.get(progress.manifest, Manifest).spend
        stage = stage.model_copy(update={"manifest": progress.manifest, "spend": spend})
        stage = stage.model_copy(update={"report": store.put(assess(run, stage, store.put))})
        run.change(stages=(*earlier, stage), assignment=None)
    elif progress.halt:
        pause(run, progress.halt)
    return bool(progress.manifest or progress.halt)


def _begin(run: Run, move: Begin) -> None:
    try:
        seen = _put_on_record(run, move.stage)
    except Refused as refusal:
        end(run, "refused", PauseReason(code=refusal.code, message=refusal.message))
        return
    stage = Stage(name=move.stage, order=run.project.store.put(move.order()), candidates_seen=seen)
    stages = (*run.state.stages, stage)
    if run.change(stages=stages, assignment=assignment_for(stages)):
        log.info("stage_begun", extra={"project": run.project.name, "run": run.id, "stage": stage.name})


def _put_on_record(run: Run, stage: StageName) -> int | None:
    """Write what must be durable before the stage's first job. Returns a validation's earlier candidates."""
    store, splits = run.project.store, run.spec.splits
    if stage == "propose" and (advice := run.report("maintain", AdviceReport)) and advice.findings:
        knowledge.learn(run.project, run.id, advice.findings)
    elif stage == "holdout":
        ledger.record(store, _entry(run, "holdout"), lambda known: _may_consume(run, known))
    elif stage == "validation":
        return ledger.candidates_seen(store, splits[stage], ledger.record(store, _entry(run, stage)))
    elif stage in ("train", "calibration"):
        for split in ("train", "validation") if stage == "calibration" else ("train",):
            if split in splits:
                ledger.record(store, _entry(run, split))
    return None


def _entry(run: Run, split: Split) -> ledger.Entry:
    spec = run.spec
    return ledger.Entry(
        use=split,
        split=spec.splits[split],
        pack=spec.pack,
        run=run.id,
        by=spec.by,
        at=run.project.farm.now(),
        candidate=candidate_of(run),
    )


def _may_consume(run: Run, known: list[ledger.Entry]) -> None:
    store, spec = run.project.store, run.spec
    # A pack's own splits were held against one another when it was stored.
    since = [entry for entry in known[spec.ledger_checked :] if entry.run != run.id]
    ledger.require_fresh(store, spec.splits["holdout"], since)
    now = pointer.active(store).number
    if now != spec.generation:
        raise pointer.stale(spec.generation or 0, now)


def _settle(run: Run, verdict: Verdict) -> None:
    spec = run.spec
    if verdict.status != "accepted" or spec.kind not in ACTIVATING or spec.generation is None:
        end(run, verdict.status)
        return
    candidate, digest = required(verdict.candidate), required(run.state.verdict)
    if pointer.promote(run.project, spec.generation, candidate, run=run.id, verdict=digest, by=spec.by):
        end(run, "accepted", activated=True)
    else:
        lost = pointer.stale(spec.generation, pointer.active(run.project.store).number)
        end(run, "accepted", PauseReason(code=lost.code, message=lost.message))
