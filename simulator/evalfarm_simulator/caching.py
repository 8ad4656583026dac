"""A prompt cache, as the vendors describe theirs."""

from __future__ import annotations

from typing import NamedTuple

FEWEST_TOKENS = 1024
_LIFETIME_SECONDS = 300


class Prefix(NamedTuple):
    """The start of a request that the provider would cache."""

    text: str
    tokens: int
    marked: bool
    """Writing a marked prefix is billed. One that the provider picks by itself is written for free."""


class PromptCache:
    def __init__(self) -> None:
        self._entries: dict[tuple[str, int], tuple[float, float]] = {}
        """When each can first be read, and when it expires."""

    def look_up(self, model: str, prefix: Prefix, now: float) -> tuple[int, int]:
        """How many tokens a call would read from the cache, and how many it would be billed for writing."""
        if prefix.tokens < FEWEST_TOKENS:
            return 0, 0
        ready, expires = self._entries.get((model, hash(prefix.text)), (now, now))
        return (prefix.tokens, 0) if ready <= now < expires else (0, prefix.tokens * prefix.marked)

    def keep(self, model: str, prefix: Prefix, now: float, latency: float) -> None:
        """An entry cannot be read until the reply that wrote it comes."""
        if prefix.tokens >= FEWEST_TOKENS:
            key = model, hash(prefix.text)
            ready, expires = self._entries.get(key, (now, now))
            ready = min(ready, now + latency) if now < expires else now + latency
            self._entries[key] = ready, now + _LIFETIME_SECONDS
