"""Finds runs by label, status and kind, for the API and the pages."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from evalfarm_core.api.runs import DamagedRun, RunDocument, RunPage
from evalfarm_core.errors import Damaged, EvalfarmError, NotFound
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.catalog import index
from evalfarm_gate.runs.catalog.filters import RunFilter
from evalfarm_gate.runs.catalog.summary import RunSummary
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.view import run_document
from evalfarm_storage.prefetch import prefetched


def find_runs(project: Project, wanted: RunFilter) -> list[RunSummary]:
    """Newest first."""
    return list(filter(wanted.matches, index.summaries(project)))


def run_page(project: Project, wanted: RunFilter, cursor: str | None, limit: int) -> RunPage:
    """The cursor is compared and not looked for, since its run may have stopped matching the filter."""
    found = [run for run in find_runs(project, wanted) if cursor is None or run.id < cursor]
    runs, damaged = documents(project, found[:limit])
    items = [run for run in runs if not wanted.statuses or run.status in wanted.statuses]
    return RunPage(items=items, damaged=damaged, next=found[limit - 1].id if len(found) > limit else None)


def documents(project: Project, runs: Sequence[RunSummary]) -> tuple[list[RunDocument], list[DamagedRun]]:
    """The documents of one page of runs. A run that cannot be read is named, and hides no other."""
    found = list(prefetched(partial(_document, project), runs, ahead=8))
    outdated = [
        summary.id
        for summary, each in zip(runs, found, strict=True)
        if summary.status not in ("running", each.status if isinstance(each, RunDocument) else "damaged")
    ]
    if outdated:
        with suppress(EvalfarmError):
            index.record(project, outdated)
    return (
        [each for each in found if isinstance(each, RunDocument)],
        [each for each in found if isinstance(each, DamagedRun)],
    )


def _document(project: Project, run: RunSummary) -> RunDocument | DamagedRun:
    try:
        return run_document(load_run(project, run.id))
    except Damaged as error:
        return DamagedRun(id=run.id, message=error.message)
    except NotFound:
        return DamagedRun(id=run.id, message="Its state is missing from the store. Restore it from a backup.")
