"""The page that shows a pack's benches over time."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from markupsafe import Markup

from evalfarm_gate.pages.frame import Framed
from evalfarm_gate.project import pointer
from evalfarm_gate.project.packs import find_pack, registrations
from evalfarm_gate.runs.catalog import index
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.trend.plot import trend_svg
from evalfarm_gate.trend.report import trend

router = APIRouter()


@router.get("/projects/{project}/trend")
def trend_page(frame: Framed, pack: Annotated[str, Query(max_length=200)] = "") -> Response:
    """By default it shows the pack of the newest bench."""
    project = frame.project
    if not pack and (newest := next((run for run in index.summaries(project) if run.bench), None)):
        pack = load_run(project, newest.id).spec.pack
    found = (
        trend(project, find_pack(project.store, pack)) if pack and pointer.current(project.store) else None
    )
    plot = Markup(trend_svg(found.points)) if found else None
    return frame.page(
        "trend.html",
        trend=found,
        plot=plot,
        active=pointer.current(project.store),
        packs=registrations(project.store),
    )
