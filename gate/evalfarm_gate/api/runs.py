"""Routes for runs."""

from fastapi import APIRouter

from evalfarm_core.api.requests import CapsRequest, RunRequest
from evalfarm_core.api.runs import RunDocument, RunPage
from evalfarm_core.errors import Forbidden
from evalfarm_gate.api.paging import Paging
from evalfarm_gate.auth.access import PROJECT_PREFIX, Access, Admin, Reader, Runner
from evalfarm_gate.project.packs import StoredPack, find_pack, registrations
from evalfarm_gate.runs import closing, control, sealing
from evalfarm_gate.runs.catalog import listing
from evalfarm_gate.runs.catalog.filter_query import RunFilters
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.slices import sliced_document
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.submitting.submission import submit
from evalfarm_gate.runs.view import run_document

router = APIRouter(prefix=PROJECT_PREFIX + "/runs", tags=["runs"])


@router.post("", status_code=202)
def submit_run(access: Runner, request: RunRequest) -> RunDocument:
    """Start a run. `promote` and `auto-improve` need that scope and, below admin, a registered pack."""
    promoting = kind_of(request).needs_promote_scope(request)
    if promoting:
        access.caller.require("promote")
    pack = find_pack(access.project.store, request.pack)
    if promoting and not access.caller.may("admin"):
        _require_registered(access, pack)
    return run_document(submit(access.project, request, pack, access.caller.name))


@router.get("")
def list_runs(access: Reader, paging: Paging, wanted: RunFilters) -> RunPage:
    """Newest first. A run must have every `label` (KEY=VALUE), and one of each other filter's values."""
    return listing.run_page(access.project, wanted, paging.cursor, paging.limit)


@router.get("/{run}")
def show_run(access: Reader, run: str, by: str | None = None) -> RunDocument:
    """`by` adds `slices` to each unsealed split. It is id, family, domain or metadata.KEY."""
    found = load_run(access.project, run)
    return run_document(found) if by is None else sliced_document(found, by)


@router.post("/{run}/pause")
def pause_run(access: Runner, run: str) -> RunDocument:
    _require_control(access, run)
    return run_document(control.pause(access.project, run, access.caller.name))


@router.post("/{run}/resume")
def resume_run(access: Runner, run: str, caps: CapsRequest | None = None) -> RunDocument:
    """Continue a paused run, or run what an invalid one is missing. Given caps replace the run's."""
    _require_control(access, run)
    closing.close_if_stopped(load_run(access.project, run))
    return run_document(control.resume(access.project, run, (caps or CapsRequest()).caps))


@router.post("/{run}/cancel")
def cancel_run(access: Runner, run: str) -> RunDocument:
    _require_control(access, run)
    closing.close_if_stopped(load_run(access.project, run))
    return run_document(control.cancel(access.project, run, access.caller.name))


@router.post("/{run}/unseal")
def unseal_run(access: Admin, run: str) -> RunDocument:
    """Let reports show the holdout that this run consumed. It is recorded, and cannot be undone."""
    sealing.unseal(load_run(access.project, run), access.caller.name)
    return run_document(load_run(access.project, run))


def _require_control(access: Access, run: str) -> None:
    spec = load_run(access.project, run).spec
    if kind_of(spec).needs_promote_scope(spec):
        access.caller.require("promote")


def _require_registered(access: Access, pack: StoredPack) -> None:
    if all(entry.digest != pack.digest for entry in registrations(access.project.store)):
        raise Forbidden(
            "This token promotes only on registered packs, since whoever picks the cases picks the verdict. "
            "Give --cases a name from `evalfarm pack list`, or ask an admin to run `evalfarm pack add`."
        )
