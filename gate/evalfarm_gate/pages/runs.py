"""The pages about runs."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from evalfarm_core.model.cases import MAX_NAME, Split
from evalfarm_gate.auth.access import PROJECT_PATTERN, Access, caller_of, farm_of
from evalfarm_gate.exports.episodes import tell
from evalfarm_gate.pages.download import Format, download
from evalfarm_gate.pages.frame import Frame, Framed, PageNumber, Pager, projects_of
from evalfarm_gate.pages.rendering import redirect
from evalfarm_gate.pages.side_by_side import side_by_side
from evalfarm_gate.pages.verdicts import verdict_of
from evalfarm_gate.project import pointer
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.catalog import listing
from evalfarm_gate.runs.catalog.filter_query import RunFilters
from evalfarm_gate.runs.catalog.filters import KINDS, STATUSES
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.view import run_document

router = APIRouter()

_RUNS, _DRAWS, _FAMILIES = 25, 10, 100


@router.get("/")
def front_page(request: Request, wanted: RunFilters, page: PageNumber = 1) -> Response:
    caller, name = caller_of(request), next(iter(projects_of(request)), "default")
    caller.require("read", project=name)
    return runs_page(Frame(request, Access(caller, farm_of(request).project(name))), wanted, page)


@router.get("/projects")
def switch_project(
    request: Request, name: Annotated[str, Query(pattern=PROJECT_PATTERN)] = "default"
) -> Response:
    caller_of(request).require("read")
    return redirect(f"/projects/{name}/runs")


@router.get("/projects/{project}")
@router.get("/projects/{project}/runs")
def runs_page(frame: Framed, wanted: RunFilters, page: PageNumber = 1) -> Response:
    found = listing.find_runs(frame.project, wanted)
    pager = Pager(len(found), _RUNS, page, wanted.query())
    runs, damaged = listing.documents(frame.project, found[pager.start : pager.end])
    return frame.page(
        "runs.html",
        runs=runs,
        damaged=damaged,
        filters=wanted.query(),
        choices={"status": STATUSES, "kind": KINDS},
        pager=pager,
        active=pointer.current(frame.project.store),
    )


@router.get("/projects/{project}/runs/{run}")
def run_page(frame: Framed, run: str, refresh: bool = True) -> Response:
    found = load_run(frame.project, run)
    return frame.page("run.html", **verdict_of(found, run_document(found)), refresh=refresh)


@router.get("/projects/{project}/runs/{run}/export")
def export_link(frame: Framed, run: str, format: Format = "jsonl") -> Response:
    return download(load_run(frame.project, run), format)


@router.get("/projects/{project}/runs/{run}/{split}/episodes")
def episodes_page(
    frame: Framed,
    run: str,
    split: Split,
    flipped: bool = False,
    family: Annotated[str, Query(max_length=MAX_NAME)] = "",
    page: PageNumber = 1,
) -> Response:
    found = load_run(frame.project, run)
    episodes = sealing.episodes_of(found, split)
    query = {name: value for name, value in (("family", family), ("flipped", "1" * flipped)) if value}
    if family:
        own = list(episodes.draws_of(family))
        counts = len(own), sum(draw.flipped for draw in own)
        pager = Pager(counts[flipped], _DRAWS, page, query)
        draws = islice((draw for draw in own if draw.flipped or not flipped), pager.start, pager.end)
    else:
        counts = episodes.count(), episodes.count(flipped=True)
        pager = Pager(counts[flipped], _DRAWS, page, query)
        draws = islice(episodes.draws(start=pager.start, flipped=flipped), _DRAWS)
    return frame.page(
        "episodes.html",
        run=run_document(found),
        split=split,
        draws=(side_by_side(tell(episodes, draw)) for draw in draws),
        compared=len(episodes.order.arms) > 1,
        counts=counts,
        only_flipped=flipped,
        family=family,
        pager=pager,
    )


@router.get("/projects/{project}/runs/{run}/{split}/families")
def families_page(frame: Framed, run: str, split: Split, page: PageNumber = 1) -> Response:
    found = load_run(frame.project, run)
    families = sealing.episodes_of(found, split).families()
    pager = Pager(len(families), _FAMILIES, page, {})
    shown = families.between(pager.start, pager.end)
    return frame.page("families.html", run=run_document(found), split=split, families=shown, pager=pager)
