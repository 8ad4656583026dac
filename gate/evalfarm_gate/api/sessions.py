"""Routes for sessions."""

from typing import Annotated

from fastapi import APIRouter, Depends

from evalfarm_core.api.learners import SessionDocument
from evalfarm_gate.auth.access import PROJECT_PREFIX, Access, Application, needs
from evalfarm_gate.learners import sessions
from evalfarm_gate.learners.opening import StartRequest

router = APIRouter(prefix=PROJECT_PREFIX + "/sessions", tags=["sessions"])


@router.post("", status_code=201)
def start_session(access: Application, request: StartRequest | None = None) -> SessionDocument:
    """Pin a new session to the active revision."""
    session = sessions.start_session(access.project, request or StartRequest(), access.caller.name)
    return sessions.session_document(access.project, session)


@router.get("/{session}")
def show_session(access: Annotated[Access, Depends(needs("app", "read"))], session: str) -> SessionDocument:
    """With the instructions that it began with, whatever is active now."""
    return sessions.session_document(access.project, sessions.load_session(access.project, session))
