"""Keeps the first release's client working. It refuses a whole response over one unknown value.

That client sends httpx's own User-Agent, and later ones name themselves. For such a request alone,
each newer value in a run or a plan gives way to the nearest older one, and a note says so.
"""

from __future__ import annotations

import json
import re
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_USER_AGENT = "python-httpx/"
_RUNS_AND_PLANS = re.compile(r"/v1/projects/[^/]+/(plan|runs(/[^/]+(/(pause|resume|cancel|unseal))?)?)")

# The values of that release. They never change.
_KINDS = {"teaching-bench", "compare", "promote", "auto-improve", "sweep", "calibrate"}
_POLICIES = {"strict", "large-pack"}
_TESTS = {"validation", "validation-confirmation", "holdout", "holdout-confirmation"}
_STAGES = {"train", "maintain", "propose", "calibration", *_TESTS}
_FLAGS = {"refused", "cut_off", "filtered", "empty"}
_LIMIT_SOURCES = {"settings", "headers", "learned", "none"}


class FirstClientMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        agent = Headers(scope=scope).get("user-agent", "") if scope["type"] == "http" else ""
        if not (agent.startswith(_USER_AGENT) and _RUNS_AND_PLANS.fullmatch(scope["path"])):
            await self._app(scope, receive, send)
            return
        start: Message = {}

        async def translating(message: Message) -> None:
            if message["type"] == "http.response.start":
                start.update(message)
                return
            if start["status"] in (200, 202):
                message["body"] = json.dumps(translated(json.loads(message["body"]))).encode()
                MutableHeaders(scope=start)["content-length"] = str(len(message["body"]))
            await send(start)
            await send(message)

        await self._app(scope, receive, translating)


def translated(document: dict[str, Any]) -> dict[str, Any]:
    """A run, a page of runs, or a plan."""
    if "items" in document:
        return {**document, "items": [translated(run) for run in document["items"]]}
    true = {name: document[name] for name in ("kind", "policy")}
    if document["kind"] not in _KINDS:
        document["kind"] = "compare" if "validation" in document["splits"] else "teaching-bench"
    if document["policy"] not in _POLICIES:
        document["policy"] = "large-pack"
    document["notes"] += [
        f'Its {name} is "{value}". This client is too old to know that, and shows "{document[name]}".'
        for name, value in true.items()
        if value != document[name]
    ]
    (_translate_plan if "stages" in document else _translate_run)(document)
    return document


def _translate_run(run: dict[str, Any]) -> None:
    for arm in (arm for split in run["splits"].values() for arm in split["arms"]):
        arm["flags"] = _only(_FLAGS, arm["flags"])
    if progress := run.get("progress"):
        progress["stage"] = progress["stage"] if progress["stage"] in _STAGES else None
        for pool in progress["pools"]:
            pool["source"] = pool["source"] if pool["source"] in _LIMIT_SOURCES else "learned"


def _translate_plan(plan: dict[str, Any]) -> None:
    for part in (plan, *plan["splits"].values()):
        if chances := part["chances"]:
            part["chances"] = _only(_POLICIES, chances)


def _only(known: set[str], values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in known}
