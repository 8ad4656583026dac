"""What calls to a model used, and what that costs. Every cost in the farm is computed here."""

from __future__ import annotations

from typing import NamedTuple, Protocol, Self

from evalfarm_core.records import Record

BATCH_PRICE = 0.5
"""What OpenAI, Azure OpenAI and Anthropic charge through their batch APIs, as a share of the live price."""
SHORTEST_CACHED_BYTES = 2048
"""No vendor caches a prefix of fewer than 512 tokens."""


class _Attempt(Protocol):
    @property
    def billed(self) -> str: ...


class Usage(NamedTuple):
    """What some calls to one model were billed for. It is stored as a list: new fields go at the end."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` that was read from the provider's cache."""
    cache_write_tokens: int = 0
    """The part that was written to it."""

    @classmethod
    def of(cls, attempt: _Attempt) -> Self:
        """An `Attempt` has each count of tokens under the same name."""
        return (
            cls(1, *(getattr(attempt, name) for name in cls._fields[1:]))
            if attempt.billed == "yes"
            else cls()
        )

    def plus(self, other: Usage) -> Usage:
        return Usage(*map(sum, zip(self, other, strict=True)))


class Prices(Record):
    """One model's prices, for a million tokens.

    Cost is linear in usage, so the cost of a sum of usages is the sum of their costs.
    """

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    """Each is in place of `input`, which holds where one is None."""
    listed: bool = False
    """They are the vendor's list prices, in US dollars, and not from the settings."""

    def cost(self, usage: Usage) -> float:
        uncached = (usage.input_tokens * self.input + usage.output_tokens * self.output) / 1e6
        return uncached - self.cache_saving(usage)

    def cache_saving(self, usage: Usage) -> float:
        """What reads from the cache saved, less what writes to it cost on top."""
        parts = (usage.cached_tokens, self.cached_input), (usage.cache_write_tokens, self.cache_write)
        return sum(tokens * (self.input - price) for tokens, price in parts if price is not None) / 1e6

    def by_batch(self) -> Prices:
        return self.model_copy(
            update={name: price * BATCH_PRICE for name, price in self if isinstance(price, float)}
        )

    def worst_cost(self, most_input_tokens: int, max_tokens: int | None) -> float | None:
        """The most that one call can cost, which a cost cap reserves. None if there is no bound."""
        if max_tokens is None and self.output:
            return None
        plain = Usage(1, most_input_tokens, max_tokens or 0)
        if most_input_tokens < SHORTEST_CACHED_BYTES:
            return self.cost(plain)
        return max(self.cost(plain), self.cost(plain._replace(cache_write_tokens=most_input_tokens)))
