"""The pages about what a project keeps between runs: its pointer, its holdouts and its knowledge."""

from functools import partial
from itertools import islice, zip_longest

from fastapi import APIRouter, Response

from evalfarm_core.model.revisions import Revision
from evalfarm_gate.improve.history import proposals
from evalfarm_gate.improve.knowledge import snapshots
from evalfarm_gate.pages.diffs import diff_of
from evalfarm_gate.pages.frame import Framed, PageNumber, Pager
from evalfarm_gate.pages.proposals import outcomes
from evalfarm_gate.project import pointer
from evalfarm_gate.project.holdouts import holdout_status
from evalfarm_storage.store import Store

router = APIRouter(prefix="/projects/{project}")

_GENERATIONS, _PATTERNS, _PROPOSALS = 10, 25, 20


@router.get("/pointer")
def pointer_page(frame: Framed, page: PageNumber = 1) -> Response:
    store = frame.project.store
    active = pointer.current(store)
    pager = Pager(active.number + 1 if active else 0, _GENERATIONS, page, {})
    found = list(islice(pointer.history(store), pager.start, pager.end + 1))
    generations = [
        (generation, diff_of(store, before.revision, generation.revision) if before else None)
        for generation, before in zip_longest(found[:_GENERATIONS], found[1:])
    ]
    return frame.page(
        "pointer.html",
        active=active,
        generations=generations,
        revision=lambda generation: store.get(generation.revision, Revision),
        restored=partial(_restored, store),
        pager=pager,
    )


def _restored(store: Store, rollback: pointer.Generation) -> int:
    """The last generation before this one that had its revision."""
    earlier = (each for each in pointer.history(store) if each.number < rollback.number)
    return next(each.number for each in earlier if each.revision == rollback.revision)


@router.get("/holdouts")
def holdouts_page(frame: Framed) -> Response:
    return frame.page("holdouts.html", status=holdout_status(frame.project))


@router.get("/knowledge")
def knowledge_page(frame: Framed, page: PageNumber = 1, skills: PageNumber = 1) -> Response:
    """`page` is of the patterns, and `skills` the page of the proposals, whose number is not known."""
    latest = next((snapshot for _, snapshot in snapshots(frame.project.store)), None)
    pager = Pager(len(latest.patterns) if latest else 0, _PATTERNS, page, {})
    found = list(islice(proposals(frame.project), (skills - 1) * _PROPOSALS, skills * _PROPOSALS + 1))
    return frame.page(
        "knowledge.html",
        latest=latest,
        active=pointer.current(frame.project.store),
        tried=list(outcomes(found[:_PROPOSALS])),
        skills=skills,
        has_older=len(found) > _PROPOSALS,
        pager=pager,
    )
