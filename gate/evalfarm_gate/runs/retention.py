"""How a run keeps another, whose episodes it reads, from being pruned."""

from __future__ import annotations

from evalfarm_core.errors import Refused
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.state import Run, find_run


def retain(project: Project, source: str, *, by: str) -> bool:
    """Keeps the run `source` whole for as long as the run `by` is. False if it has been pruned already.

    This and pruning swap the same state, so they cannot both succeed.
    """
    while (run := find_run(project, source)) and not run.state.pruned:
        if by in run.state.used_by or run.change(used_by=(*run.state.used_by, by)):
            return True
    return False


def require_kept(run: Run) -> None:
    if pruned := run.state.pruned:
        raise Refused(
            f"Run {run.id} was pruned on {pruned.at:%Y-%m-%d}, so its episodes are gone. "
            f"`evalfarm runs show {run.id}` still shows its verdict and figures.",
            code="pruned",
        )


def pruning_notes(run: Run) -> list[str]:
    pruned = run.state.pruned
    return (
        [f"It was pruned on {pruned.at:%Y-%m-%d} by {pruned.by}, so its episodes are gone."] if pruned else []
    )
