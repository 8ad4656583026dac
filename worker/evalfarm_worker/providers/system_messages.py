"""Finds out whether a server reads every system message of a conversation.

Some silently keep only the last one, and so drop the instructions under test. Two tiny requests
show it. They hold the same words, with a long and a short system message in each other's place, so a server
that reads both messages counts the same tokens for each.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from evalfarm_core.prompts.messages import Line, Request
from evalfarm_worker.providers.calls import Reply

_SHORT, _LONG = "Be brief.", " ".join(["Be brief."] * 7)
# The messages differ by more than twice this. Where they stand may change the count by a token or two.
_TOLERANCE = 5


def _request(first: str, later: str) -> Request:
    greeting = Line("user", "Hello."), Line("assistant", "Hello.")
    return Request(first, (*greeting, Line("system", later), Line("user", "Say OK.")))


_REQUESTS = _request(_LONG, _SHORT), _request(_SHORT, _LONG)


@dataclass
class SystemMessageCheck:
    """Of one model at one address. It belongs to one event loop."""

    _tokens: dict[int, int | None] = field(default_factory=dict)
    _sending: tuple[asyncio.Lock, ...] = field(default_factory=lambda: (asyncio.Lock(), asyncio.Lock()))

    @property
    def reads_all(self) -> bool | None:
        """None until both requests are answered. A server that counts no tokens is trusted."""
        if len(self._tokens) < len(_REQUESTS):
            return None
        one, other = self._tokens.values()
        return not (one and other) or abs(one - other) <= _TOLERANCE

    async def advance(self, send: Callable[[Request], Awaitable[Reply]]) -> None:
        """Sends one request that is still needed, or else waits for those that are under way."""
        for number, lock in enumerate(self._sending):
            if number not in self._tokens and not lock.locked():
                async with lock:
                    self._tokens[number] = (await send(_REQUESTS[number])).input_tokens
                return
        for lock in self._sending:
            async with lock:
                pass
