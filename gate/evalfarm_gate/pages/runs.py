"""The pages about runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from evalfarm_gate.auth.access import PROJECT_PATTERN, Access, caller_of, farm_of
from evalfarm_gate.pages import details
from evalfarm_gate.pages.download import Format, download
from evalfarm_gate.pages.frame import Frame, Framed, PageNumber, Pager, projects_of
from evalfarm_gate.pages.links import Links
from evalfarm_gate.pages.rendering import redirect
from evalfarm_gate.pages.verdicts import pack_names, verdict_of, whole_commands
from evalfarm_gate.project import pointer
from evalfarm_gate.runs.catalog import listing
from evalfarm_gate.runs.catalog.filter_query import RunFilters
from evalfarm_gate.runs.catalog.filters import KINDS, STATUSES
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.view import run_document

router = APIRouter()

_RUNS = 25

Name = Annotated[str, Query(max_length=500)]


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
        packs=pack_names(frame.project.store),
        active=pointer.current(frame.project.store),
    )


@router.get("/projects/{project}/runs/{run}")
def run_page(frame: Framed, run: str, refresh: bool = True, by: Name = "", open: Name = "") -> Response:
    found = load_run(frame.project, run)
    document = run_document(found)
    links = Links(
        frame.project.name,
        document,
        live=refresh and document.progress is not None and not by,
        opened=open,
        whole_commands=whole_commands(found, document),
    )
    return frame.page("run.html", links, **verdict_of(found, document, by))


@router.get("/projects/{project}/runs/{run}/export")
def export_link(frame: Framed, run: str, format: Format = "jsonl", all_stages: bool = False) -> Response:
    return download(load_run(frame.project, run), format, all_stages)


router.include_router(details.router)
