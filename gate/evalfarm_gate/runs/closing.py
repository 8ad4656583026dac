"""What must be durable before a run that has paused or ended leaves the index of open runs."""

from __future__ import annotations

import json
from datetime import UTC, datetime

from evalfarm_core.errors import Damaged
from evalfarm_gate.project import outbox
from evalfarm_gate.runs.catalog import index
from evalfarm_gate.runs.state import Run
from evalfarm_gate.runs.view import run_document
from evalfarm_storage.open_runs import OpenRun, OpenRunEntry

_SPLIT_FIGURES = {
    *("expected", "missing", "families", "score", "incumbent_score", "candidate_score", "mean_delta"),
    *("interval", "p_value", "wins", "losses", "ties", "finding"),
}
# Ids and figures only. An error's message may quote a provider, who may quote a case.
_EVENT_FIELDS: dict[str, object] = {
    **dict.fromkeys(
        ("id", "project", "kind", "status", "reasons", "activated", "repairable", "labels"), True
    ),
    **dict.fromkeys(("pack", "incumbent", "candidate", "evidence", "execution", "human_learning"), True),
    "error": {"code"},
    "usage": {"calls", "input_tokens", "output_tokens", "cost"},
    "splits": {"__all__": _SPLIT_FIGURES},
}


def close(run: Run, entry: OpenRun) -> None:
    """Safe to repeat. The run is no longer running in the entry's epoch."""
    project = run.project
    if run.state.epoch == entry.epoch and project.farm.settings().notify:
        outbox.add_event(project, outbox.event_id(*entry), _event(run))
    index.record(project, [run.id])
    project.farm.store.delete_ref(entry.ref)


def close_if_stopped(run: Run) -> None:
    """For a run that is about to be resumed or cancelled, perhaps before any driver has seen it stop."""
    entry = OpenRun(run.project.name, run.id, run.state.epoch)
    if run.state.status != "running" and run.project.farm.store.read_ref(entry.ref, OpenRunEntry):
        close(run, entry)


def _event(run: Run) -> str:
    state = run.state
    try:
        data = run_document(run).model_dump(mode="json", include=_EVENT_FIELDS)  # type: ignore[arg-type]
    except Damaged as error:
        data = {
            "id": run.id,
            "project": run.project.name,
            "status": state.status,
            "error": {"code": error.code},
        }
    kind = "run.paused" if state.status == "paused" else "run.ended"
    at = state.ended_at or datetime.fromtimestamp(state.changed, UTC)
    return json.dumps({"type": kind, "timestamp": at.isoformat(), "data": data})
