"""Keeps a run asking each role in one way, with or without a JSON Schema, on every worker and after a resume.

A schema changes how a model answers, so a run that mixed the two would not have one judge. The first
answered call decides, in a create-only ref.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Literal

from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.records import Stored
from evalfarm_storage.backend import Backend
from evalfarm_storage.store import Store
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.runtime.inputs import Cache, read_cached

_CACHE_BYTES = 2**20


class RequestStyle(Stored):
    format: Literal["request-style/1"] = "request-style/1"
    structured: bool | None = None
    """None, for a run that has not decided, is never stored."""


def style_ref(run: str, role: Role) -> str:
    return f"styles/{run}/{role}"


class RequestStyles:
    """Belongs to one event loop. It uses the store twice for each run and role, however many jobs ask."""

    def __init__(self, backend: Backend, executor: Executor) -> None:
        self._backend = backend
        self._cache = Cache(executor, _CACHE_BYTES)

    async def ask(
        self, order: OrderName, role: Role, call: Call, send: Callable[[Call], Awaitable[Reply]]
    ) -> Reply:
        """Sends the call in the run's style. Raises `NoResult` if another call has just decided otherwise."""
        if call.request.shape is None:
            return await send(call)
        store, name = Store(self._backend, order.project), style_ref(order.run, role)
        found, decided = (order.project, name, "found"), (order.project, name, "decided")

        def read() -> RequestStyle:
            held = store.read_ref(name, RequestStyle)
            return held.value if held else RequestStyle()

        style = await read_cached(self._cache, decided if decided in self._cache else found, read)
        reply = await send(replace(call, structured=style.structured))
        if style.structured is not None or reply.structured is None:
            return reply
        mine = RequestStyle(structured=reply.structured)
        style = await read_cached(
            self._cache, decided, lambda: store.update_ref(name, RequestStyle, lambda first: first or mine)
        )
        if style != mine:
            raise NoResult("returned", "request_adapted")
        return reply
