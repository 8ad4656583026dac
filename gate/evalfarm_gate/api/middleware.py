"""Authenticates every request, and limits the size of its body."""

from __future__ import annotations

import re

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evalfarm_core.errors import EvalfarmError, Forbidden
from evalfarm_core.io.text import MIB, size
from evalfarm_gate.api.failures import error_response
from evalfarm_gate.auth.tokens import Tokens
from evalfarm_gate.pages.login import BrowserLogin, ask_to_sign_in
from evalfarm_gate.pages.rendering import wants_page
from evalfarm_gate.project.context import Farm
from evalfarm_packs.pack import MAX_PACK_BYTES

HEALTH_PATHS = frozenset({"/healthz", "/readyz"})
MAX_BODY_BYTES = 32 * MIB

# Only this route streams its body to disk. Any other is read into memory before its scope is checked.
_PACK_UPLOAD = re.compile(r"/v1/projects/[^/]+/packs")
_NO_TOKEN = Forbidden("The token is missing, unknown or revoked. Set EVALFARM_TOKEN to one from an admin.")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, farm: Farm, tokens: Tokens) -> None:
        self._app, self._tokens, self._login = app, tokens, BrowserLogin(farm, tokens)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in HEALTH_PATHS:
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            answer = await self._login.answer(request) or await run_in_threadpool(self._authenticate, request)
        except EvalfarmError as error:
            answer = error_response(request, error)
        await (answer or self._app)(scope, _limited(request, receive), send)

    def _authenticate(self, request: Request) -> Response | None:
        """Sets the request's caller, or returns the refusal."""
        secret = _bearer(request)
        request.state.caller = self._tokens.caller(secret) if secret else self._login.visitor(request)
        if request.state.caller:
            return None
        if wants_page(request):
            return ask_to_sign_in(request)
        return error_response(request, _NO_TOKEN, 401, {"www-authenticate": "Bearer"})


def _bearer(request: Request) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _limited(request: Request, receive: Receive) -> Receive:
    limit = MAX_PACK_BYTES if _PACK_UPLOAD.fullmatch(request.scope["path"]) else MAX_BODY_BYTES
    declared = request.headers.get("content-length", "")
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        if not (declared.isdigit() and int(declared) > limit):
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
        raise HTTPException(413, f"The request is larger than the limit of {size(limit)}.")

    return receive_within_limit
