"""Prompt caching: where a request is marked, and one call that fills the cache before the rest are sent."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from typing import Any

from cachetools import TTLCache

from evalfarm_core.model.usage import SHORTEST_CACHED_BYTES
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Call
from evalfarm_worker.providers.failures import ProviderError

# The shortest that a vendor keeps an entry after its last use is five minutes.
_WARM_SECONDS = 240
# An entry can be read once the first reply has begun, which a call that does not stream cannot see.
_LONGEST_WAIT_SECONDS = 5
_BRIEF_WAIT_SECONDS = 0.5


def takes_marks(call: Call, settings: ProviderSettings) -> bool:
    return call.model.takes_cache_marks if settings.prompt_cache is None else settings.prompt_cache


def system_blocks(system: str, call: Call, kind: str, mark: dict[str, Any]) -> list[dict[str, Any]]:
    """The system text as blocks of that type, with `mark` on the one that other calls share.

    What follows it is never sent again, so caching that would only add the price of a write.
    """
    shared, rest = system[: call.shared_prefix], system[call.shared_prefix :]
    if not shared.strip():
        return [{"type": kind, "text": system}]
    if not rest.strip():
        return [{"type": kind, "text": system, **mark}]
    return [{"type": kind, "text": shared, **mark}, {"type": kind, "text": rest}]


def is_long_enough(call: Call) -> bool:
    return call.request.text_bytes >= SHORTEST_CACHED_BYTES


def without_marks(settings: ProviderSettings, error: ProviderError) -> dict[str, Any]:
    """The setting to change if the server, or a gateway before it, refused a mark."""
    refused = any(field in error.words for field in ("cache_control", "prompt_cache"))
    return {"prompt_cache": False} if refused and settings.prompt_cache is None else {}


class Warmer:
    """Calls that start together would each pay to write the same prefix, so the first goes alone."""

    def __init__(self) -> None:
        self._first_calls: TTLCache[Hashable, tuple[asyncio.Event, float]] = TTLCache(4096, _WARM_SECONDS)

    @asynccontextmanager
    async def turn(self, call: Call) -> AsyncIterator[None]:
        """Holds the call until its prefix is cached. Raises `NoResult` if it should be sent again later."""
        model, request = call.model, call.request
        key = model.base_url, model.name, hash((request.system[: call.shared_prefix], str(request.tools)))
        own, started = asyncio.Event(), time.monotonic()
        first, deadline = self._first_calls.get(key) or (own, started + _LONGEST_WAIT_SECONDS)
        self._first_calls[key] = first, deadline
        if first is not own and not first.is_set() and started < deadline:
            with suppress(TimeoutError):
                await asyncio.wait_for(first.wait(), deadline - started)
            # Calls that piled up would leave in one burst. The scheduler sends them again at its own pace.
            if time.monotonic() - started > _BRIEF_WAIT_SECONDS or key not in self._first_calls:
                raise NoResult("returned", "cache_warming")
        try:
            yield
        except NoResult as failure:
            # A throttled call cached nothing. After any other failure the rest go on, since one case
            # that always fails must not hold them back.
            if first is own and failure.outcome == "throttled":
                self._first_calls.pop(key, None)
            raise
        finally:
            own.set()
