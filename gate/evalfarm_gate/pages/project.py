"""The pages about what a project keeps between runs: its pointer, its holdouts and its knowledge."""

from itertools import islice, zip_longest

from fastapi import APIRouter, Response

from evalfarm_core.model.revisions import Revision
from evalfarm_gate.improve.briefing import trials
from evalfarm_gate.improve.knowledge import snapshots
from evalfarm_gate.pages.diffs import diff_of
from evalfarm_gate.pages.frame import Framed, PageNumber, Pager
from evalfarm_gate.project import pointer
from evalfarm_gate.project.holdouts import holdout_status

router = APIRouter(prefix="/projects/{project}")

_GENERATIONS, _PATTERNS, _TRIALS = 10, 25, 50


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
        instructions=lambda generation: store.get(generation.revision, Revision).instructions,
        pager=pager,
    )


@router.get("/holdouts")
def holdouts_page(frame: Framed) -> Response:
    return frame.page("holdouts.html", status=holdout_status(frame.project))


@router.get("/knowledge")
def knowledge_page(frame: Framed, page: PageNumber = 1) -> Response:
    latest = next((snapshot for _, snapshot in snapshots(frame.project.store)), None)
    pager = Pager(len(latest.patterns) if latest else 0, _PATTERNS, page, {})
    tried = list(islice(trials(frame.project), _TRIALS))
    return frame.page("knowledge.html", latest=latest, trials=tried, most_trials=_TRIALS, pager=pager)
