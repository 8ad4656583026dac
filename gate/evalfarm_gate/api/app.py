"""Puts the gate's routes together."""

from __future__ import annotations

import warnings

from fastapi import Depends, FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning

from evalfarm_core.io.text import size
from evalfarm_gate.api import (
    episodes,
    health,
    images,
    knowledge,
    labelling,
    learning,
    maintenance,
    metrics,
    packs,
    planning,
    records,
    rejudge,
    revisions,
    runs,
    sessions,
    tokens,
    trying,
)
from evalfarm_gate.api.failures import RESPONSES, handle_failures
from evalfarm_gate.api.first_client import FirstClientMiddleware
from evalfarm_gate.api.middleware import MAX_BODY_BYTES, AuthMiddleware
from evalfarm_gate.api.paging import MAX_PAGE
from evalfarm_gate.auth.access import bearer
from evalfarm_gate.auth.tokens import Tokens
from evalfarm_gate.pages import project as project_pages
from evalfarm_gate.pages import runs as run_pages
from evalfarm_gate.pages import trend as trend_page
from evalfarm_gate.project.context import Farm
from evalfarm_packs.pack import MAX_PACK_BYTES

_ROUTERS = (
    runs.router,
    revisions.router,
    packs.router,
    images.router,
    episodes.router,
    rejudge.router,
    labelling.router,
    trying.router,
    planning.router,
    knowledge.router,
    sessions.router,
    learning.router,
    records.router,
    tokens.router,
    maintenance.router,
    metrics.router,
    health.router,
)
_ABOUT = (
    f"A request's body may be {size(MAX_BODY_BYTES)} at most, and a pack {size(MAX_PACK_BYTES)}. "
    f"A page holds up to {MAX_PAGE} items. Within /v1, fields are added and never removed."
)


def create_app(farm: Farm, keys: Tokens) -> FastAPI:
    # FastAPI silences this warning about its own aliases, but not for a model whose schema is built lazily.
    warnings.filterwarnings("ignore", "The 'alias' attribute", UnsupportedFieldAttributeWarning)
    app = FastAPI(
        title="evalfarm",
        version="1",
        description=_ABOUT,
        openapi_url="/v1/openapi.json",
        # Both of these pages load scripts from outside.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.farm, app.state.tokens = farm, keys
    app.add_middleware(FirstClientMiddleware)
    app.add_middleware(AuthMiddleware, farm=farm, tokens=keys)
    handle_failures(app)
    app.include_router(health.open_router)
    for router in _ROUTERS:
        app.include_router(router, responses=RESPONSES, dependencies=[Depends(bearer)])
    for router in (run_pages.router, project_pages.router, trend_page.router):
        app.include_router(router, include_in_schema=False)
    return app
