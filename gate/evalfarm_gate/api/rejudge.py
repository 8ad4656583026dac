"""The route for the marks that a rejudge changed."""

from itertools import islice

from fastapi import APIRouter

from evalfarm_core.api.base import Page
from evalfarm_core.api.rejudge import ChangedMark
from evalfarm_core.model.cases import Split
from evalfarm_gate.api.episodes import Limit, Position
from evalfarm_gate.auth.access import PROJECT_PREFIX, Reader
from evalfarm_gate.runs.kinds.rejudge.kind import comparison_of
from evalfarm_gate.runs.state import load_run

router = APIRouter(prefix=PROJECT_PREFIX + "/runs/{run}", tags=["runs"])


@router.get("/splits/{split}/changes")
def list_changes(
    access: Reader, run: str, split: Split, limit: Limit = 50, cursor: Position = "0"
) -> Page[ChangedMark]:
    """Of a rejudge: every mark that differs from the earlier run's, with both rationales."""
    comparison, start = comparison_of(load_run(access.project, run), split), int(cursor)
    found = list(islice((pair for pair in comparison.pairs() if pair.changed), start, start + limit + 1))
    items = [comparison.described(pair) for pair in found[:limit]]
    return Page(items=items, next=str(start + limit) if len(found) > limit else None)
