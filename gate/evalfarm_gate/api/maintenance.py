"""Routes for a farm in production: trends, pruning, erasing learners, and serving the active revision."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from evalfarm_core.api.base import Page
from evalfarm_core.api.maintenance import ErasedDocument, ErasureDocument, PruneDocument, PruneRequest
from evalfarm_core.api.revisions import RevisionDocument
from evalfarm_core.api.trend import TrendDocument
from evalfarm_core.records import Record
from evalfarm_gate.api.paging import Paging
from evalfarm_gate.auth.access import PROJECT_PREFIX, Access, Admin, Reader, needs
from evalfarm_gate.learners.opening import Learner
from evalfarm_gate.maintenance import erasure, pruning
from evalfarm_gate.project.packs import find_pack
from evalfarm_gate.project.revision_view import revision_document
from evalfarm_gate.trend.report import DEFAULT_POINTS, trend

router = APIRouter(prefix=PROJECT_PREFIX, tags=["maintenance"])


class ErasureRequest(Record):
    learner: Learner


@router.get("/pointer")
def show_active_revision(access: Annotated[Access, Depends(needs("app", "read"))]) -> RevisionDocument:
    """The active revision, for an application. Unlike a session, it stores nothing."""
    return revision_document(access.project.store, "active")


@router.get("/trend")
def show_trend(
    access: Reader,
    pack: Annotated[str, Query(min_length=1, max_length=200)],
    limit: Annotated[int, Query(ge=1, le=100_000)] = DEFAULT_POINTS,
) -> TrendDocument:
    """The newest `limit` benches on a pack, given by digest or registered name, and a test for drift."""
    return trend(access.project, find_pack(access.project.store, pack), limit)


@router.post("/prune")
def prune_runs(access: Admin, request: PruneRequest) -> PruneDocument:
    """Delete the episodes of old runs. It is slow, and safe to repeat."""
    return pruning.prune(access.project, request, access.caller.name)


@router.post("/erasures")
def forget_learner(access: Admin, request: ErasureRequest) -> ErasedDocument:
    """Erase a learner. The name goes in the body so that no access log holds it."""
    return erasure.erase(access.project, request.learner, access.caller.name)


@router.get("/erasures")
def list_erasures(access: Reader, paging: Paging) -> Page[ErasureDocument]:
    """Who erased a learner and when, newest first."""
    store = access.project.store
    return paging.page(erasure.erasure_ids(store), str, partial(erasure.erasure_document, store))
