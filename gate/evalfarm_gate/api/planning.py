"""Routes that look at a run or a revision before anything is spent. They change nothing."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import StringConstraints

from evalfarm_core.api.plans import PlanDocument, PlanRequest
from evalfarm_core.api.requests import Instructions
from evalfarm_core.model.revisions import Revision, base_text
from evalfarm_core.records import Record
from evalfarm_gate.auth.access import PROJECT_PREFIX, Reader, Runner
from evalfarm_gate.improve.lint import LintDocument, lint
from evalfarm_gate.project import pointer
from evalfarm_gate.project.packs import cases_of, find_pack, split_of

router = APIRouter(prefix=PROJECT_PREFIX, tags=["diagnostics"])

_Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]


class LintRequest(Record):
    revision: _Name = "active"
    instructions: Instructions | None = None
    """Base instructions in place of that revision's. Its skills are kept."""
    pack: _Name | None = None


@router.post("/plan")
def plan_run(access: Runner, request: PlanRequest) -> PlanDocument:
    """Estimate a run's calls, tokens, cost, duration and chances, in aggregates only."""
    from evalfarm_gate.planning.plan import make_plan  # numpy is slow to import.

    return make_plan(access.project, request, find_pack(access.project.store, request.pack))


@router.post("/lint")
def lint_revision(access: Reader, request: LintRequest) -> LintDocument:
    """Diagnostic. With a pack it needs the scope run, and reads every rubric but the holdout's."""
    store = access.project.store
    if request.instructions is not None and request.revision == "active" and not pointer.current(store):
        revision = Revision(base="")
    else:
        revision = store.get(pointer.resolve(store, request.revision), Revision)
    if request.instructions is not None:
        revision = Revision(base=base_text(request.instructions), skills=revision.skills)
    if request.pack is None:
        return lint(revision)
    access.caller.require("run")
    pack = find_pack(store, request.pack)
    splits = (split_of(store, pack, split) for split in pack.splits if split != "holdout")
    return lint(revision, cases_of(store, (part for split in splits for part in split.parts)))
