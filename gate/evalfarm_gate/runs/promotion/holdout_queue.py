"""One holdout runs at a time in a project.

Only one of several promotions can replace a generation. If they all ran their holdouts at once, the others
would spend theirs for nothing. So a run waits its turn, and then finds out whether it is still needed.
"""

from __future__ import annotations

from collections.abc import Sequence

from evalfarm_gate.project import ledger
from evalfarm_gate.runs.state import Run, find_run, progress_of

# Only one holdout starts at a time, so one that is still under way is among the latest.
_LATEST_HOLDOUTS = 8
# A run that shows no progress for this long has lost its process, as when an embedded farm is killed.
_SILENT_SECONDS = 45
# Nothing reports progress while the gate scores a stage, which takes minutes on the largest packs.
_SCORING_SECONDS = 300
_PAUSED_ON_PURPOSE = {"paused", "max_calls", "max_cost"}


class NotItsTurn(Exception):
    def __init__(self, ahead: str) -> None:
        self.ahead = ahead


def run_ahead(run: Run, known: Sequence[ledger.Entry]) -> str | None:
    """The id of another run that is working on its holdout now."""
    holdouts = [entry for entry in known if entry.use == "holdout" and entry.run != run.id]
    for entry in reversed(holdouts[-_LATEST_HOLDOUTS:]):
        other = find_run(run.project, entry.run)
        if other and _is_at_work(other, since=entry.at.timestamp()):
            return other.id
    return None


def must_keep_waiting(run: Run, ahead: str) -> bool:
    """A fault that pauses the run ahead would pause this one too, so it is given `stall_seconds` to pass."""
    other, farm = find_run(run.project, ahead), run.project.farm
    if other is None:
        return False
    state = other.state
    if state.status == "paused" and state.error and state.error.code not in _PAUSED_ON_PURPOSE:
        return farm.clock() - state.changed < farm.settings().run.stall_seconds
    return _is_at_work(other, since=run.state.changed)


def _is_at_work(run: Run, since: float) -> bool:
    if run.state.status != "running" or (run.state.queued_behind and run.stages_of("holdout")):
        return False
    progress = progress_of(run)
    last_update = max(since, run.state.changed, progress.updated if progress else 0)
    patience = _SCORING_SECONDS if progress and progress.manifest else _SILENT_SECONDS
    return run.project.farm.clock() - last_update < patience
