"""Routes that say whether the gate, and what it keeps, are sound."""

from typing import Literal

from fastapi import APIRouter, Request

from evalfarm_core.api.base import Document, ErrorDocument
from evalfarm_core.errors import EvalfarmError, Unreachable
from evalfarm_gate.auth.access import PROJECT_PREFIX, Reader, farm_of
from evalfarm_gate.maintenance.verification import Verification, verify
from evalfarm_storage.open_runs import FLEET_REF
from evalfarm_storage.store import FARM

open_router = APIRouter(tags=["health"])
router = APIRouter(prefix=PROJECT_PREFIX, tags=["health"])


class Health(Document):
    status: Literal["ok"]


@open_router.get("/healthz")
async def health() -> Health:
    """The process is alive."""
    return Health(status="ok")


@open_router.get("/readyz", responses={503: {"model": ErrorDocument}})
def readiness(request: Request) -> Health:
    """The store answers."""
    try:
        farm_of(request).backend.read(f"{FARM}/refs/{FLEET_REF}")
    except EvalfarmError:
        # This route needs no token, so it does not say where the store is.
        raise Unreachable("The store does not answer.") from None
    return Health(status="ok")


@router.get("/verification")
def verify_project(access: Reader) -> Verification:
    """Check every stored byte, and derive every verdict and the pointer's history again. It is slow."""
    return verify(access.project)
