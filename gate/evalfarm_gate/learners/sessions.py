"""A session: one learner's sitting, pinned to the revision that was active when it began."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from evalfarm_core.api.learners import SessionDocument
from evalfarm_core.errors import NotFound
from evalfarm_core.model.revisions import Revision
from evalfarm_core.records import Digest, Stored
from evalfarm_gate.learners.opening import StartRequest, find, open_once
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project

FOLDER = "sessions"


class Session(Stored):
    """Written once, and never again."""

    format: Literal["session/1"] = "session/1"
    id: str
    learner: str | None
    revision: Digest
    generation: int
    by: str
    at: datetime


def start_session(project: Project, request: StartRequest, by: str) -> Session:
    def make(session_id: str) -> Session:
        active = pointer.active(project.store)
        return Session(
            id=session_id,
            learner=request.learner,
            revision=active.revision,
            generation=active.number,
            by=by,
            at=project.farm.now(),
        )

    return open_once(project, FOLDER, Session, request, by, make)


def find_session(project: Project, session_id: str) -> Session | None:
    held = find(project, FOLDER, Session, session_id)
    return held.value if held else None


def load_session(project: Project, session_id: str) -> Session:
    if session := find_session(project, session_id):
        return session
    raise NotFound(
        f'Project "{project.name}" has no session "{session_id[:80]}". '
        "Give the whole id that `evalfarm session start` printed."
    )


def session_document(project: Project, session: Session) -> SessionDocument:
    revision = project.store.get(session.revision, Revision)
    return SessionDocument(
        id=session.id,
        learner=session.learner,
        revision=session.revision,
        generation=session.generation,
        instructions=revision.instructions,
        model=revision.model,
        started_at=session.at,
    )
