"""The routes that `try` adds: a pack from plain rows, and a run's worst replies."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field, StringConstraints

from evalfarm_core.api.base import Document
from evalfarm_core.io.text import reading_files
from evalfarm_core.model.cases import MAX_CRITERIA, Split
from evalfarm_core.records import Record
from evalfarm_gate.auth.access import PROJECT_PREFIX, Reader, Runner
from evalfarm_gate.exports.episodes import EpisodeDocument
from evalfarm_gate.exports.reader import read_split
from evalfarm_gate.exports.worst import worst_draws
from evalfarm_gate.project.packs import store_pack
from evalfarm_gate.runs.state import load_run

router = APIRouter(prefix=PROJECT_PREFIX, tags=["try"])


class SheetRequest(Record):
    rows: Annotated[list[dict[str, Any]], Field(min_length=1)]
    rubric: Annotated[
        list[Annotated[str, StringConstraints(min_length=1)]], Field(max_length=MAX_CRITERIA)
    ] = []
    """Criteria for every row."""
    columns: Annotated[dict[str, str], Field(max_length=200)] = {}
    """The column that gives each field, as in {"input": "Ticket text"}."""


class UploadedSheet(Document):
    digest: str
    cases: int
    columns: dict[str, list[str]]
    held_out: int
    warnings: list[str]


class WorstCase(Document):
    case_id: str
    episodes: list[EpisodeDocument]
    """One for each arm."""


@router.post("/sheets", status_code=201)
def upload_sheet(access: Runner, request: SheetRequest) -> UploadedSheet:
    """Store plain rows as a pack of training cases, for a run of the kind `try`."""
    from evalfarm_packs.importers.columns import chosen_columns
    from evalfarm_packs.trying import rows_to_try

    warnings: list[str] = []
    with reading_files(None, warnings.append):
        rows = rows_to_try(request.rows, chosen_columns(request.columns.items()), request.rubric, ())
    with rows.pack as pack:
        stored = store_pack(access.project.store, pack)
    return UploadedSheet(
        digest=stored.digest,
        cases=pack.count(),
        columns={field: list(names) for field, names in rows.columns.items()},
        held_out=rows.held_out,
        warnings=[*warnings, *stored.warnings],
    )


@router.get("/runs/{run}/splits/{split}/worst")
def list_worst(
    access: Reader, run: str, split: Split, limit: Annotated[int, Query(ge=1, le=50)] = 5
) -> list[WorstCase]:
    """Cases in which the last arm failed a criterion: its losses to the first arm, then its lowest scores."""
    worst = worst_draws(read_split(load_run(access.project, run), split), limit)
    return [WorstCase(case_id=draw.case.id, episodes=list(draw.episodes)) for draw in worst]
