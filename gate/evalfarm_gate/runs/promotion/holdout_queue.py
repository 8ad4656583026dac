"""One holdout runs at a time in a project.

Only one of several promotions can replace a generation. If they all ran their holdouts at once, the others
would spend theirs for nothing. So a run waits its turn, and then finds out whether it is still needed.
"""

from __future__ import annotations

from collections.abc import Sequence

from evalfarm_core.protocol.run_control import PauseReason
from evalfarm_gate.project import ledger
from evalfarm_gate.runs.state import Run, find_run, progress_of

# Only one holdout starts at a time, so one that is still under way is among the latest.
_LATEST_HOLDOUTS = 8
# Where each run has a process of its own, one that shows no progress for this long has lost it.
_SILENT_SECONDS = 45
# Nothing reports progress while the gate scores a stage, which takes minutes on the largest packs.
_SCORING_SECONDS = 300
_PAUSED_ON_PURPOSE = {"paused", "max_calls", "max_cost"}


class NotItsTurn(Exception):
    def __init__(self, ahead: str) -> None:
        self.ahead = ahead


def run_ahead(run: Run, known: Sequence[ledger.LedgerEntry]) -> str | None:
    """The id of another run that is working on its holdout now."""
    holdouts = [entry for entry in known if entry.use == "holdout" and entry.run != run.id]
    others = (find_run(run.project, entry.run) for entry in reversed(holdouts[-_LATEST_HOLDOUTS:]))
    return next((other.id for other in others if other and _is_at_work(other)), None)


def require_its_turn(run: Run, known: Sequence[ledger.LedgerEntry]) -> None:
    if ahead := run_ahead(run, known):
        raise NotItsTurn(ahead)


def must_keep_waiting(ahead: Run) -> bool:
    return _fault_of(ahead) is not None or _is_at_work(ahead)


def reason_to_pause(ahead: Run) -> PauseReason | None:
    """A fault that has stopped the run ahead would stop the next one too, after it had spent its holdout."""
    fault, farm = _fault_of(ahead), ahead.project.farm
    if fault is None or farm.clock() - ahead.state.changed < farm.settings().run.stall_seconds:
        return None
    return PauseReason(
        code=fault.code,
        message=f"It was waiting for the holdout of run {ahead.id}, which is still paused ({fault.code}). "
        "Resume that run and then this one, or resume this one alone to let it go first.",
    )


def _fault_of(run: Run) -> PauseReason | None:
    error = run.state.error
    return error if run.state.status == "paused" and error and error.code not in _PAUSED_ON_PURPOSE else None


def _is_at_work(run: Run) -> bool:
    if run.state.status != "running" or (run.state.queued_behind and run.stages_of("holdout")):
        return False
    # A gate that drives every run will finish this one or pause it, however long it has been silent.
    return run.project.farm.drives_every_run or not _has_lost_its_process(run)


def _has_lost_its_process(run: Run) -> bool:
    progress, now = progress_of(run), run.project.farm.clock()
    patience = _SCORING_SECONDS if progress and progress.manifest else _SILENT_SECONDS
    if now - max(run.state.changed, progress.updated if progress else 0) < patience:
        return False
    entry = ledger.latest_entry(run.project.store, run.id)  # It is written before the run's state.
    return entry is None or now - entry.at.timestamp() >= patience
