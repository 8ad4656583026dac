"""Moves one run one step. Each step can be repeated, and ends in one compare-and-swap of the run's state."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalfarm_core.errors import Damaged, Refused
from evalfarm_core.model.results import Failure
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.sources import ResultRef
from evalfarm_core.protocol.run_control import Assignment, PauseReason, Progress, by_role, total
from evalfarm_core.records import Digest
from evalfarm_gate.project import ledger, pointer
from evalfarm_gate.runs.course import next_move, work_under_way
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.promotion import holdout_queue, no_worse, repair
from evalfarm_gate.runs.savings import reuse
from evalfarm_gate.runs.sealing import is_sealed
from evalfarm_gate.runs.state import Run, Stage, Status, Verdict, find_run, progress_of, required
from evalfarm_gate.runs.work import Work
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_gate.scoring.sources import Entries

_EXAMPLE_CHARACTERS = 400

log = logging.getLogger(__name__)


def step(run: Run) -> bool:
    """Do what can be done for a running run. Returns False while it waits for the scheduler."""
    state = run.state
    if state.verdict:
        _settle(run, run.project.store.get(state.verdict, Verdict))
    elif state.queued_behind:
        return _wait(run, find_run(run.project, state.queued_behind))
    elif state.stages and state.stages[-1].report is None:
        return _collect(run)
    else:
        _move_on(run)
    return True


def turn_to_work(run: Run, stages: Sequence[Stage]) -> dict[str, object]:
    """The fields of a state that hand its open stage to the scheduler, or queue it behind another holdout."""
    assignment, ahead = assignment_for(stages), None
    if assignment and stages[-1].split == "holdout":
        ahead = holdout_queue.run_ahead(run, ledger.entries(run.project.store))
    return {"assignment": None if ahead else assignment, "queued_behind": ahead}


def assignment_for(stages: Sequence[Stage]) -> Assignment | None:
    if not stages or stages[-1].report:
        return None
    earlier = by_role([stage.spend for stage in stages[:-1]])
    return Assignment(
        order=stages[-1].order, number=len(stages) - 1, repairs=stages[-1].repairs, earlier=earlier
    )


def pause(run: Run, why: PauseReason) -> bool:
    paused = run.change(status="paused", assignment=None, queued_behind=None, error=why)
    if paused:
        log.info("run_paused", extra={"project": run.project.name, "run": run.id, "code": why.code})
    return paused


def end(run: Run, status: Status, error: PauseReason | None = None, *, activated: bool = False) -> bool:
    now = run.project.farm.now()
    epoch = run.state.epoch + (run.state.status == "paused")
    ended = run.change(
        status=status,
        epoch=epoch,
        assignment=None,
        queued_behind=None,
        error=error,
        activated=activated,
        ended_at=now,
    )
    if ended:
        fields = {"project": run.project.name, "run": run.id, "status": status, "activated": activated}
        log.info("run_ended", extra=fields)
    return ended


def _wait(run: Run, ahead: Run | None) -> bool:
    if ahead and (why := holdout_queue.reason_to_pause(ahead)):
        pause(run, why)
    elif ahead and holdout_queue.must_keep_waiting(ahead):
        return False
    else:
        run.change(**turn_to_work(run, run.state.stages))
    return True


def _collect(run: Run) -> bool:
    progress = progress_of(run)
    if progress is None or progress.epoch != run.state.epoch:
        return False
    if progress.manifest:
        store = run.project.store
        *earlier, stage = run.state.stages
        results = OrderResults(store, stage.order, progress.manifest)
        report = work_under_way(run).assess(run.before(len(earlier)), results, store.put)
        stage = stage.model_copy(
            update={
                "manifest": progress.manifest,
                "report": store.put(report),
                "spend": results.manifest.spend,
                "caps": run.state.caps,
                "superseded": reuse.is_stale(run, progress.manifest),
            }
        )
        run.change(stages=(*earlier, stage), assignment=None)
    elif progress.halt and progress.halt.code == "no_batch_api" and not _has_spent(run, progress):
        end(run, "refused", progress.halt)
    elif progress.halt:
        pause(run, _with_example(run, progress.halt))
    return bool(progress.manifest or progress.halt)


def _with_example(run: Run, why: PauseReason) -> PauseReason:
    """Adds what the provider said to one job, unless that job's case is sealed."""
    message, stages = why.message, run.state.stages
    if why.example and not ((split := stages[-1].split) and is_sealed(run, split)):
        with suppress(Damaged):
            body = Entries(run.project.store).get(ResultRef(run.id, len(stages) - 1, why.example)).body
            if isinstance(body, Failure):
                words = " ".join(body.detail.split())[:_EXAMPLE_CHARACTERS]
                message += f' The latest job got: "{words}"'
    return PauseReason(code=why.code, message=message)


def _has_spent(run: Run, progress: Progress) -> bool:
    return len(run.state.stages) > 1 or bool(progress.in_flight or total(progress.spend.values()).calls)


def _move_on(run: Run) -> None:
    try:
        if isinstance(move := next_move(run), Verdict):
            repair.require_still_allowed(run)
            if move.validation_only and move.status == "accepted":
                # Moving the pointer now would waste a holdout that is under way.
                holdout_queue.require_its_turn(run, ledger.entries(run.project.store))
            run.change(verdict=run.project.store.put(move))
        else:
            _begin(run, move)
    except Refused as refusal:
        end(run, "refused", PauseReason(code=refusal.code, message=refusal.message))
    except holdout_queue.NotItsTurn as wait:
        run.change(queued_behind=wait.ahead)


def _begin(run: Run, work: Work[Any]) -> None:
    recorded = work.record(run)
    order, reused = reuse.attach_sources(run, work.order(run))
    stage = Stage(name=work.name, round=work.round, order=run.project.store.put(order), **recorded, **reused)
    stages = (*run.state.stages, stage)
    if run.change(stages=stages, assignment=assignment_for(stages)):
        log.info("stage_begun", extra={"project": run.project.name, "run": run.id, "stage": stage.name})


def _settle(run: Run, verdict: Verdict) -> None:
    spec = run.spec
    if verdict.status != "accepted" or not kind_of(spec).activates(spec) or spec.generation is None:
        end(run, verdict.status)
        return
    candidate, digest = required(verdict.candidate), required(run.state.verdict)
    basis = basis_of(run, candidate)
    if pointer.promote(
        run.project, spec.generation, candidate, run=run.id, verdict=digest, by=spec.by, basis=basis
    ):
        end(run, "accepted", activated=True)
    else:
        lost = pointer.stale(spec.generation, pointer.active(run.project.store).number)
        end(run, "accepted", PauseReason(code=lost.code, message=lost.message))


def basis_of(run: Run, candidate: Digest) -> pointer.Basis:
    spec, names_a_model = run.spec, run.project.store.get(candidate, Revision).model is not None
    return pointer.Basis(
        address=spec.actor_of(candidate).base_url if names_a_model else None,
        goal=spec.goal,
        margin=spec.margin,
        validation_only=spec.single_try is not None,
        summed_change=no_worse.summed_change(run),
        summed_since=spec.summed_since,
    )
