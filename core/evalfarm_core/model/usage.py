"""What calls to a model used, and what that costs. Every cost in the farm is computed here."""

from __future__ import annotations

from typing import NamedTuple, Self

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.records import Record

BATCH_PRICE = 0.5
"""What OpenAI, Azure OpenAI and Anthropic charge through their batch APIs, as a share of the live price."""


class Usage(NamedTuple):
    """What some calls to one model were billed for. It is stored as a list: new fields go at the end."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        return cls(1, attempt.input_tokens, attempt.output_tokens) if attempt.billed == "yes" else cls()

    def plus(self, other: Usage) -> Usage:
        return Usage(*map(sum, zip(self, other, strict=True)))


class Prices(Record):
    """One model's prices, for a million tokens.

    Cost is linear in usage, so the cost of a sum of usages is the sum of their costs.
    """

    input: float
    output: float

    def cost(self, usage: Usage) -> float:
        return (usage.input_tokens * self.input + usage.output_tokens * self.output) / 1e6

    def by_batch(self) -> Prices:
        return self.model_copy(
            update={name: price * BATCH_PRICE for name, price in self if isinstance(price, float)}
        )

    def worst_cost(self, most_input_tokens: int, max_tokens: int | None) -> float | None:
        """The most that one call can cost, which a cost cap reserves. None if there is no bound."""
        if max_tokens is None and self.output:
            return None
        return self.cost(Usage(1, most_input_tokens, max_tokens or 0))
