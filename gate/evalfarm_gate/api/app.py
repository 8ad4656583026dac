"""Puts the gate's routes together."""

from __future__ import annotations

import warnings

from fastapi import APIRouter, Depends, FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from evalfarm_core.io.text import size
from evalfarm_gate.api import packs, revisions, runs
from evalfarm_gate.api.failures import RESPONSES, handle_failures
from evalfarm_gate.api.first_client import FirstClientMiddleware
from evalfarm_gate.api.middleware import MAX_BODY_BYTES, AuthMiddleware
from evalfarm_gate.api.paging import MAX_PAGE
from evalfarm_gate.auth.access import bearer
from evalfarm_gate.auth.tokens import Tokens
from evalfarm_gate.project.context import Farm
from evalfarm_packs.pack import MAX_PACK_BYTES

_ABOUT = (
    f"A request's body may be {size(MAX_BODY_BYTES)} at most, and a pack {size(MAX_PACK_BYTES)}. "
    f"A page holds up to {MAX_PAGE} items. Within /v1, fields are added and never removed."
)


def create_app(farm: Farm, keys: Tokens, *, lazy: bool = False) -> FastAPI:
    """A `lazy` app starts sooner: most commands need only the routes of runs, revisions and packs."""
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
    _add_api_routes(app, runs.router, revisions.router, packs.router)
    if lazy:
        app.add_middleware(_LazyRoutes, gate=app)
    else:
        _add_other_routes(app)
    app.add_middleware(FirstClientMiddleware)
    app.add_middleware(AuthMiddleware, farm=farm, tokens=keys)
    handle_failures(app)
    return app


def _add_api_routes(app: FastAPI, *routers: APIRouter) -> None:
    for router in routers:
        app.include_router(router, responses=RESPONSES, dependencies=[Depends(bearer)])


def _add_other_routes(app: FastAPI) -> None:
    from evalfarm_gate.api import (
        episodes,
        health,
        images,
        knowledge,
        labelling,
        learning,
        maintenance,
        metrics,
        planning,
        records,
        rejudge,
        sessions,
        tokens,
        trying,
    )
    from evalfarm_gate.pages import project as project_pages
    from evalfarm_gate.pages import runs as run_pages
    from evalfarm_gate.pages import trend as trend_page

    app.include_router(health.open_router)
    _add_api_routes(
        app,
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
    for router in (run_pages.router, project_pages.router, trend_page.router):
        app.include_router(router, include_in_schema=False)


class _LazyRoutes:
    """Adds the other routes before the first request that is for none of the common ones."""

    def __init__(self, app: ASGIApp, gate: FastAPI) -> None:
        self._app, self._gate, self._is_whole = app, gate, False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._is_whole and not self._is_common(scope):
            _add_other_routes(self._gate)
            self._is_whole = True
        await self._app(scope, receive, send)

    def _is_common(self, scope: Scope) -> bool:
        # The schema describes every route, so it needs them all.
        return scope["path"] != self._gate.openapi_url and any(
            route.matches(dict(scope))[0] is Match.FULL for route in self._gate.routes
        )
