"""Signs a browser in and out: the form, the link and the cookie."""

from __future__ import annotations

import re
from urllib.parse import parse_qsl, quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from evalfarm_core.records import Digest
from evalfarm_gate.auth.tickets import SIGN_IN_PATH, SIGN_OUT_PATH, redeem, ticket
from evalfarm_gate.auth.tokens import Caller, Tokens, hash_of
from evalfarm_gate.pages.rendering import is_page_path, page, redirect
from evalfarm_gate.project.context import Farm

COOKIE_SECONDS = 12 * 3600
_FORM_BYTES = 8 * 1024
_OUR_PAGE = re.compile(r"/(projects[!-~]{0,2000})?")

_UNKNOWN = "That token is unknown or revoked. Ask an admin for another."
_EXPIRED = "That link has expired, or its token is no longer good. Sign in with a token."
_CANNOT_READ = 'That token cannot read. Ask an admin for one with the scope "read".'
_FOREIGN = "That form was sent from another site. Sign in here instead."


class BrowserLogin:
    def __init__(self, farm: Farm, tokens: Tokens) -> None:
        self._farm, self._tokens = farm, tokens

    def visitor(self, request: Request) -> Caller | None:
        """The caller that the cookie identifies. A cookie is good only for reading pages."""
        if request.method != "GET" or not is_page_path(request.scope["path"]):
            return None
        given = request.cookies.get(_cookie_name(request), "")
        found = redeem(self._tokens, given, "cookie", self._farm.clock())
        return found[1] if found else None

    async def answer(self, request: Request) -> Response | None:
        """None unless the request is to sign in or out."""
        asked = request.method, request.scope["path"]
        if asked == ("GET", SIGN_IN_PATH) and "ticket" in request.query_params:
            given, then = request.query_params["ticket"], request.query_params.get("next", "/")
            found = await run_in_threadpool(redeem, self._tokens, given, "link", self._farm.clock())
            return self._admit(request, *found, then) if found else _form(then, _EXPIRED)
        if asked not in (("POST", SIGN_IN_PATH), ("POST", SIGN_OUT_PATH)):
            return None
        if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return _form("/", _FOREIGN)
        return await self._sign_in(request) if asked[1] == SIGN_IN_PATH else _sign_out(request)

    async def _sign_in(self, request: Request) -> Response:
        fields = await _fields(request)
        secret, then = fields.get("token", "").strip(), fields.get("next", "/")
        caller = await run_in_threadpool(self._tokens.caller, secret)
        return self._admit(request, hash_of(secret), caller, then) if caller else _form(then, _UNKNOWN)

    def _admit(self, request: Request, token_hash: Digest, caller: Caller, then: str) -> Response:
        if not caller.may("read"):
            return _form(then, _CANNOT_READ)
        response = redirect(_safe_path(then))
        _set_cookie(request, response, ticket(token_hash, "cookie", self._farm.clock() + COOKIE_SECONDS))
        return response


def ask_to_sign_in(request: Request) -> Response:
    query = request.scope["query_string"].decode("latin-1")
    here = quote(request.scope["path"], errors="replace") + (f"?{query}" if query else "")
    # A browser omits a SameSite=Strict cookie on a link from another site, so it may be signed in.
    return _form(here, None, maybe_signed_in=request.headers.get("sec-fetch-site") == "cross-site")


def _form(then: str, problem: str | None, *, maybe_signed_in: bool = False) -> Response:
    response = page(
        "sign_in.html", 401, then=_safe_path(then), problem=problem, maybe_signed_in=maybe_signed_in
    )
    response.headers["www-authenticate"] = "Bearer"
    return response


def _sign_out(request: Request) -> Response:
    response = redirect("/")
    _set_cookie(request, response, "")
    return response


def _safe_path(path: str) -> str:
    return path if _OUR_PAGE.fullmatch(path) else "/"


def _set_cookie(request: Request, response: Response, value: str) -> None:
    forwarded = request.headers.get("x-forwarded-proto", "").partition(",")[0].strip().lower()
    response.set_cookie(
        _cookie_name(request),
        value,
        max_age=COOKIE_SECONDS if value else 0,
        secure="https" in (request.scope["scheme"], forwarded),
        httponly=True,
        samesite="strict",
    )


def _cookie_name(request: Request) -> str:
    """A host's ports share their cookies, so two gates on one machine would sign each other out."""
    port = re.search(r":([0-9]{1,5})\Z", request.headers.get("host", ""))
    return f"evalfarm-{port[1]}" if port else "evalfarm"


async def _fields(request: Request) -> dict[str, str]:
    """Anyone may send this form, so only as much is read as a real form could hold."""
    body = b""
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > _FORM_BYTES:
                return {}
    except ClientDisconnect:
        return {}
    return dict(parse_qsl(body.decode("latin-1")))
