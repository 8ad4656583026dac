"""Every failure leaves the API in one shape: `{"error": {"code", "message"}}`. A browser gets a page."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from evalfarm_core.api.base import ErrorDocument
from evalfarm_core.errors import BadInput, EvalfarmError, NotFound, TooLarge
from evalfarm_core.io.validation_errors import advice, label
from evalfarm_gate.pages.rendering import error_page, wants_page

_MEANINGS = {
    400: "Bad input; nothing was spent or changed",
    401: "The token is missing, unknown or revoked",
    403: "The token lacks the scope or the project, or the holdout is sealed",
    404: "Nothing has that name",
    409: "Refused by the gate's rules",
    413: "Past a limit on size",
    503: "The store is out of reach; try again",
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    **{status: {"model": ErrorDocument, "description": meaning} for status, meaning in _MEANINGS.items()},
    # Naming a default keeps FastAPI from promising its own 422, which this API never sends.
    "default": {"model": ErrorDocument, "description": "The store is damaged, or the gate failed"},
}
_MOST_PROBLEMS = 10


def error_response(
    request: Request,
    error: EvalfarmError,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    status = status or error.http_status
    if wants_page(request):
        response = error_page(request, status, error)
        response.headers.update(headers or {})
        return response
    # ASCII, since a message may quote a name with a lone surrogate in it.
    body = json.dumps({"error": {"code": error.code, "message": error.message}})
    return Response(body, status, headers, "application/json")


def handle_failures(app: FastAPI) -> None:
    for kind in (EvalfarmError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, EvalfarmError):
        return error_response(request, error)
    if isinstance(error, RequestValidationError):
        # FastAPI's own answer would echo the input, which may be sealed.
        problems = (
            f"{'.'.join(map(label, problem['loc'][1:])) or 'The request'}: {advice(problem)}"
            for problem in error.errors()[:_MOST_PROBLEMS]
        )
        return error_response(request, BadInput("\n".join(problems)))
    if isinstance(error, HTTPException):
        absent = "page" if wants_page(request) else "route. /v1/openapi.json lists them"
        known = {
            404: NotFound(f"There is no such {absent}."),
            413: TooLarge(error.detail),
        }
        return error_response(
            request, known.get(error.status_code) or BadInput(error.detail), error.status_code, error.headers
        )
    return error_response(
        request, EvalfarmError(f"The gate failed unexpectedly ({type(error).__name__}). See its log.")
    )
