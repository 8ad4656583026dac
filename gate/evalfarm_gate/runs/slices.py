"""A run's document with each open split broken down by a field of its cases."""

from __future__ import annotations

from evalfarm_core.api.runs import RunDocument
from evalfarm_core.model.selection import require_field
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.state import Run
from evalfarm_gate.runs.view import run_document
from evalfarm_gate.scoring.slices import slices_of


def sliced_document(run: Run, field: str) -> RunDocument:
    """A sealed holdout gets no slices, and an invalid split an empty list, as it has no scores."""
    require_field(field)
    document = run_document(run)
    splits, notes = dict(document.splits), list(document.notes)
    for name, split in document.splits.items():
        if split.sealed:
            continue
        episodes = sealing.episodes_of(run, name)
        slices, left_out = ([], 0) if episodes.report.invalid else slices_of(episodes, field)
        splits[name] = split.model_copy(update={"slices": slices})
        if left_out:
            notes.append(
                f"{name}: only the {len(slices):,} largest slices are given; {left_out:,} are left out."
            )
        if [each.value for each in slices] == [None]:
            notes.append(f"No {name} case has a value for {field}.")
    return document.model_copy(update={"splits": splits, "notes": notes, "sliced_by": field})
