"""Turns a template into a response that can run no script and load nothing."""

from __future__ import annotations

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse

from evalfarm_core.api import phrases
from evalfarm_core.api.reasons import INVALIDATING, reasons_in_words, why_invalid
from evalfarm_core.api.search import FATES
from evalfarm_core.errors import EvalfarmError
from evalfarm_core.io.escape import printable
from evalfarm_core.records import short
from evalfarm_gate.pages.links import Links
from evalfarm_gate.pages.prose import prose
from evalfarm_storage.store import PROJECT_NAME

if TYPE_CHECKING:
    from jinja2 import Environment

_SAFETY = {
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


def is_page_path(path: str) -> bool:
    return path in ("/", "/projects") or path.startswith("/projects/")


def wants_page(request: Request) -> bool:
    """Whether an answer is for a person. The API speaks JSON to everyone."""
    return "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/v1/")


def page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    headers = {**_SAFETY, "content-security-policy": f"{_policy()}; frame-ancestors 'none'"}
    return HTMLResponse(templates().get_template(template).render(values), status, headers)


def error_page(request: Request, status: int, error: EvalfarmError) -> HTMLResponse:
    project = request.path_params.get("project", "")
    links = Links(project if re.fullmatch(PROJECT_NAME, project) else None)
    return page("error.html", status, status=status, error=error, at=links)


def redirect(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303, _SAFETY)


@cache
def templates() -> Environment:
    # Every embedded command imports this module, and few of them draw a page.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        zip=zip,
        phrases=phrases,
        fates=FATES,
        reasons_in_words=reasons_in_words,
        why_invalid=why_invalid,
        invalidating=INVALIDATING,
        stylesheet=Markup(_stylesheet()),
        policy=_policy(),
    )
    environment.filters.update(
        short=short,
        prose=prose,
        grouped="{:,}".format,
        score=lambda value: "–" if value is None else f"{value:.3f}",
        gain=lambda value, digits=3: f"{value:+.{digits}f}".replace("-", "−"),
        percent="{:.0%}".format,
    )
    return environment


def _as_text(value: Any) -> Any:
    """Makes each value printable before it is escaped. `Markup` is skipped: it is already printable."""
    return printable(value.replace("\r\n", "\n")) if type(value) is str else value


@cache
def _stylesheet() -> str:
    return files(__package__).joinpath("style.css").read_text("utf-8")


@cache
def _policy() -> str:
    """The stylesheet stands in each page, so the sign-in form and an export need no second request."""
    digest = base64.b64encode(hashlib.sha256(_stylesheet().encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'self'"
    )
