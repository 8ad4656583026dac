"""Carries requests and responses between aiohttp's server and the simulated provider."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from aiohttp import web

_POLL_SECONDS = 0.01


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    headers: Mapping[str, str]
    """With lower-case names."""
    body: bytes
    query: str = ""


@dataclass(slots=True)
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0.0
    until: threading.Event | None = None
    dropped: bool = False
    on_sent: Callable[[], None] | None = None


async def handle(serve: Callable[[Request], Response], incoming: web.BaseRequest) -> web.Response:
    headers = {name.lower(): value for name, value in incoming.headers.items()}
    body = await incoming.content.read()
    response = serve(Request(incoming.method, incoming.path, headers, body, incoming.query_string))
    if response.delay > 0:
        await asyncio.sleep(response.delay)
    while response.until and not response.until.is_set() and incoming.transport:
        await asyncio.sleep(_POLL_SECONDS)
    if response.on_sent:
        response.on_sent()
    if response.dropped and incoming.transport:
        incoming.transport.close()
    headers = {"content-type": "application/json", **response.headers}
    return web.Response(status=response.status, body=response.body, headers=headers)
