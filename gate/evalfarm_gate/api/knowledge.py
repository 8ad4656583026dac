"""Routes for what auto-improve has learned and tried."""

from typing import Annotated

from fastapi import APIRouter, Query

from evalfarm_core.api.base import Page
from evalfarm_core.errors import NotFound
from evalfarm_core.model.briefs import Pattern
from evalfarm_gate.api.paging import Paging
from evalfarm_gate.auth.access import PROJECT_PREFIX, Reader
from evalfarm_gate.improve import history, knowledge
from evalfarm_gate.improve.history import PastProposal, SnapshotDocument

router = APIRouter(prefix=PROJECT_PREFIX + "/knowledge", tags=["knowledge"])


@router.get("/patterns")
def list_patterns(
    access: Reader, paging: Paging, snapshot: Annotated[str | None, Query(max_length=100)] = None
) -> Page[Pattern]:
    """The patterns of that snapshot, or of the latest. The most recently revised come first."""
    chain = knowledge.snapshots(access.project.store)
    found = next((each for digest, each in chain if snapshot in (None, digest)), None)
    if found is None and snapshot is not None:
        raise NotFound("No snapshot of the knowledge has that digest. `evalfarm knowledge list` shows them.")
    return paging.page(found.patterns if found else (), lambda pattern: pattern.id, lambda pattern: pattern)


@router.get("/snapshots")
def list_snapshots(access: Reader, paging: Paging) -> Page[SnapshotDocument]:
    """Newest first."""
    chain = knowledge.snapshots(access.project.store)
    return paging.page(chain, lambda each: each[0], lambda each: history.snapshot_document(*each))


@router.get("/proposals")
def list_proposals(access: Reader, paging: Paging) -> Page[PastProposal]:
    """Newest first, the rejected and the unusable ones too."""
    made = history.proposals(access.project)
    return paging.page(made, lambda each: each.key, history.proposal_document)
