"""Routes for bench, and for the quiz results and feedback that it summarises."""

from fastapi import APIRouter

from evalfarm_core.api.base import Page
from evalfarm_core.api.bench import BenchDocument
from evalfarm_core.api.learners import ImportDocument
from evalfarm_gate.api.paging import Paging
from evalfarm_gate.auth.access import PROJECT_PREFIX, Admin, Reader, Runner
from evalfarm_gate.bench import imports
from evalfarm_gate.bench.summary import bench

router = APIRouter(prefix=PROJECT_PREFIX, tags=["bench"])


@router.get("/bench")
def show_bench(access: Reader) -> BenchDocument:
    """Recorded evidence by revision, each kind apart. It calls no model."""
    return bench(access.project)


@router.post("/imports")
def import_results(access: Runner, request: imports.ImportRequest) -> ImportDocument:
    """All of the rows or none. Those that are there already are left out, so it is safe to repeat."""
    return imports.import_rows(access.project, request, access.caller.name)


@router.get("/imports")
def list_imports(access: Reader, paging: Paging) -> Page[ImportDocument]:
    """Newest first."""
    found = reversed(imports.imports(access.project.store))
    return paging.page(found, lambda entry: entry.id, imports.import_document)


@router.delete("/imports/{entry}")
def forget_import(access: Admin, entry: str) -> ImportDocument:
    """Stop counting the records that this import added."""
    return imports.forget(access.project.store, entry)
