"""Routes for revisions and the pointer."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import StrictInt, StringConstraints

from evalfarm_core.api.base import Page
from evalfarm_core.api.requests import Instructions, ModelChoice
from evalfarm_core.api.revisions import GenerationDocument, RevisionDocument
from evalfarm_core.records import Record
from evalfarm_gate.api.paging import Paging
from evalfarm_gate.auth.access import PROJECT_PREFIX, Admin, Reader
from evalfarm_gate.project import pointer
from evalfarm_gate.project.revision_view import generation_document, revision_document

router = APIRouter(prefix=PROJECT_PREFIX, tags=["revisions"])


class FirstRevision(Record):
    instructions: Instructions
    model: ModelChoice | None = None
    """The name of one of the farm's [models.NAME] sections. Without it the revision follows [actor]."""


class Rollback(Record):
    to: Annotated[str, StringConstraints(min_length=1, max_length=100)] | None = None
    """A generation's number or a digest. By default, the revision that the active one replaced."""
    from_generation: StrictInt | None = None
    """Refuse with `stale_incumbent` unless the pointer is at this generation, which makes a retry safe."""
    reason: Annotated[str, StringConstraints(strip_whitespace=True, max_length=1000)] | None = None
    """Kept in the pointer's history."""


@router.post("/pointer", status_code=201)
def initialise_pointer(access: Admin, first: FirstRevision) -> RevisionDocument:
    """Make these instructions generation 0. Only while there is no pointer."""
    generation = pointer.initialise(access.project, first.instructions, access.caller.name, first.model)
    return revision_document(access.project.store, generation.revision)


@router.post("/pointer/rollback")
def roll_back(access: Admin, rollback: Rollback) -> RevisionDocument:
    generation = pointer.roll_back(
        access.project, rollback.to, access.caller.name, rollback.from_generation, rollback.reason or None
    )
    return revision_document(access.project.store, generation.revision)


@router.get("/pointer/history")
def list_generations(access: Reader, paging: Paging) -> Page[GenerationDocument]:
    """Newest first."""
    return paging.page(
        pointer.history(access.project.store), lambda each: str(each.number), generation_document
    )


@router.get("/revisions/{revision}")
def show_revision(access: Reader, revision: str) -> RevisionDocument:
    """By "active", a generation's number, or at least 8 digits of a digest."""
    return revision_document(access.project.store, revision)
