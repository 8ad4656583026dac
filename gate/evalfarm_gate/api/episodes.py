"""Routes for the detail behind a run's figures. A sealed holdout has none to give."""

from typing import Annotated, TypeVar

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from evalfarm_core.api.base import Page
from evalfarm_core.errors import NotFound
from evalfarm_core.model.cases import Split
from evalfarm_gate.api.paging import MAX_PAGE
from evalfarm_gate.auth.access import PROJECT_PREFIX, Reader
from evalfarm_gate.exports.episodes import EpisodeDocument, episode_document
from evalfarm_gate.exports.filters import EpisodeFilters
from evalfarm_gate.exports.matching import Matches
from evalfarm_gate.pages.download import MEDIA_TYPES, Format, download
from evalfarm_gate.policy import FamilyResult
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.state import load_run

T = TypeVar("T")

router = APIRouter(prefix=PROJECT_PREFIX + "/runs/{run}", tags=["episodes"])

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
# A scored split does not change, so a position is a stable cursor, and the pages before it need no reading.
Position = Annotated[str, Query(pattern=r"^[0-9]{1,12}$")]


@router.get("/splits/{split}/episodes")
def list_episodes(
    access: Reader, run: str, split: Split, wanted: EpisodeFilters, limit: Limit = 50, cursor: Position = "0"
) -> Page[EpisodeDocument]:
    """The episodes that meet every filter, in the pack's order, arm after arm."""
    matches = Matches(load_run(access.project, run), split, wanted)
    if matches.reader.provisional:
        raise NotFound(f"Run {run} has not scored those episodes. See `evalfarm runs show {run}`.")
    items = [episode_document(matches.reader, *each) for each in matches.episodes(int(cursor), limit)]
    return _page(items, int(cursor), matches.episode_count)


@router.get("/splits/{split}/families")
def list_families(
    access: Reader, run: str, split: Split, limit: Limit = 50, cursor: Position = "0"
) -> Page[FamilyResult]:
    """Every family of a paired split, worst first."""
    families = sealing.episodes_of(load_run(access.project, run), split).families()
    if not families:
        raise NotFound(
            f"The {split} split of run {run} has no gains by family: it was not a comparison, or is "
            "not decided. Its episodes give each case's family and score."
        )
    start = int(cursor)
    return _page(families.between(start, start + limit), start, len(families))


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
def export_run(
    access: Reader, run: str, format: Format = "jsonl", all_stages: bool = False
) -> StreamingResponse:
    """The run, with the episodes of each split that is not sealed, as one streamed file.

    `all_stages` adds the episodes that confirm losses, and those of a search's later stages.
    """
    return download(load_run(access.project, run), format, all_stages)


def _page(items: list[T], start: int, total: int) -> Page[T]:
    end = start + len(items)
    return Page(items=items, next=str(end) if end < total else None)
