"""Pausing, resuming and cancelling a run."""

from __future__ import annotations

from evalfarm_core.protocol.run_control import Caps, PauseReason
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs import steps
from evalfarm_gate.runs.promotion.repair import is_repairable, reopened
from evalfarm_gate.runs.state import Run, load_run, post
from evalfarm_gate.runs.submitting.admission import require_enforceable


def pause(project: Project, run_id: str, by: str) -> Run:
    """Calls in flight finish and are kept. A run that already has its verdict is left to end."""
    why = PauseReason(code="paused", message=f"Paused by {by}.")
    while (run := load_run(project, run_id)).state.status == "running" and not run.state.verdict:
        steps.pause(run, why)
    return run


def cancel(project: Project, run_id: str, by: str) -> Run:
    """Final. A holdout that the run has consumed stays consumed."""
    why = PauseReason(code="cancelled", message=f"Cancelled by {by}.")
    while (run := load_run(project, run_id)).state.status in ("running", "paused") and not run.state.verdict:
        # A paused run opens once more, so that a driver indexes and announces its end even after a crash.
        if run.state.status == "paused":
            post(project, run_id, run.state.epoch + 1)
        steps.end(run, "cancelled", why)
    return run


def resume(project: Project, run_id: str, new_caps: Caps) -> Run:
    """Continue a paused run, or run what an invalid one is missing. Any other is returned as it is.

    Each cap that is given replaces the run's own.
    """
    while True:
        run = load_run(project, run_id)
        state = run.state
        caps = state.caps.model_copy(update=new_caps.model_dump(exclude_none=True))
        repair = is_repairable(run)
        if not (repair or state.status == "paused" or (state.status == "running" and caps != state.caps)):
            return run
        require_enforceable(caps, run.spec.called(), project.farm.settings())
        stages, repaired = state.stages, state.repaired_verdicts
        if repair and state.verdict:
            stages = (*stages[:-1], reopened(stages[-1]))
            repaired = (*repaired, state.verdict)
        post(project, run_id, state.epoch + 1)
        if run.change(
            status="running",
            epoch=state.epoch + 1,
            caps=caps,
            stages=stages,
            **steps.turn_to_work(run, stages),
            verdict=None if repair else state.verdict,
            repaired_verdicts=repaired,
            error=None,
            ended_at=None,
        ):
            return load_run(project, run_id)
