"""What a run's page and its HTML export both show."""

from __future__ import annotations

from typing import Any

from evalfarm_core.api.runs import RunDocument
from evalfarm_gate.exports.worst import worst_draws
from evalfarm_gate.pages.diffs import diff_of
from evalfarm_gate.pages.plots import gain_plot
from evalfarm_gate.pages.search import search_plot
from evalfarm_gate.pages.side_by_side import side_by_side
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.families import Families


def verdict_of(run: Run, document: RunDocument) -> dict[str, Any]:
    store, old, new = run.project.store, document.incumbent, document.candidate
    readable = [name for name, split in document.splits.items() if not (split.sealed or document.pruned_at)]
    opened = {name: sealing.episodes_of(run, name) for name in readable}
    worst = worst_draws(opened["train"], 5) if document.kind == "try" and opened else []
    return {
        "worst": [side_by_side(draw) for draw in worst],
        "run": document,
        "models": {role: _names(run, role) for role in run.spec.models},
        "diff": diff_of(store, old, new) if old and new and old != new else None,
        "flipped": {name: episodes.count(flipped=True) for name, episodes in opened.items()},
        "search_plot": search_plot(document.search) if document.search else None,
        "plots": {
            name: gain_plot(split, opened[name].families() if name in opened else Families(store, None))
            for name, split in document.splits.items()
        },
    }


def _names(run: Run, role: str) -> str:
    """A model swap or a sweep has several actors."""
    return ", ".join(dict.fromkeys(model.name for each, model in run.spec.called() if each == role))
