"""The route that Prometheus scrapes."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from evalfarm_gate.auth.access import caller_of, farm_of
from evalfarm_gate.monitoring.projects import ProjectReader
from evalfarm_gate.project.names import project_names

router = APIRouter(tags=["health"])


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request) -> PlainTextResponse:
    """Prometheus text: the whole fleet, and the runs of the token's projects."""
    from evalfarm_gate.monitoring.metrics import CONTENT_TYPE, exposition

    caller, farm, state = caller_of(request), farm_of(request), request.app.state
    caller.require("read")
    if not hasattr(state, "project_reader"):
        state.project_reader = ProjectReader()
    mine = [farm.project(name) for name in project_names(farm) if caller.belongs_to([name])]
    projects = {project.name: state.project_reader.read(project) for project in mine}
    return PlainTextResponse(exposition(farm, projects), media_type=CONTENT_TYPE)
