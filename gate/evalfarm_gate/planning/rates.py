"""Turns calls into money and time, at the prices and limits of the settings."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from evalfarm_core.api.plans import Amounts
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.model.usage import Prices, Usage
from evalfarm_core.settings.pricing import prices_of
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.planning.workload import Calls, ExpectedCall, Models

LIMITS = ("requests_per_minute", "tokens_per_minute", "output_tokens_per_minute")
# Drops what floating point adds, so that 1,200 calls at 0.01 cost 12.
_COST_DIGITS = 9
# OpenAI's minimum. Anthropic's runs from 512 to 4,096 by model.
_FEWEST_CACHED_TOKENS = 1024


@dataclass(frozen=True)
class Rates:
    settings: Settings
    models: Models
    """Of the roles that the settings fill."""
    actors: Sequence[Model]
    """As `Draft.actors`."""

    def called(self) -> list[tuple[Role, Model]]:
        actors: list[tuple[Role, Model]] = [("actor", actor) for actor in self.actors]
        return actors + [(role, model) for role, model in self.models.items() if role != "actor"]

    def amounts(self, expected: Calls, most: Calls) -> Amounts:
        return Amounts(
            calls=round(sum(expected.values())),
            most_calls=round(sum(most.values())),
            input_tokens=round(sum(call.input_tokens * times for call, times in expected.items())),
            output_tokens=round(sum(call.output_tokens * times for call, times in expected.items())),
            cost=_total([(self._cost(call), times) for call, times in expected.items()]),
            worst_cost=_total([(self._reserved(call), times) for call, times in most.items()]),
        )

    def headroom(self, calls: Calls) -> float:
        """What a cap must hold beyond the cost, since it reserves the worst case of the last call too."""
        spare = ((self._reserved(call) or 0) - (self._cost(call) or 0) for call in calls)
        return round(max(0, max(spare, default=0)), _COST_DIGITS)

    def cache_saving(self, calls: Calls) -> float | None:
        """If each arm's instructions are written to the cache once, and every later call reads them."""
        reads: defaultdict[tuple[Prices | None, int], float] = defaultdict(float)
        for call, times in calls.items():
            if call.shared_tokens >= _FEWEST_CACHED_TOKENS and times:
                reads[self._prices(call), call.shared_tokens] += times
        savings = [
            prices.cache_saving(
                Usage(cached_tokens=round(tokens * max(0, times - 1)), cache_write_tokens=tokens)
            )
            if prices
            else None
            for (prices, tokens), times in reads.items()
        ]
        return _total([(saving, 1) for saving in savings])

    def duration(self, calls: Calls) -> tuple[float, str] | None:
        """In seconds, and the limit that sets it. Pools work side by side, so the slowest one does."""
        used: defaultdict[tuple[str, str], float] = defaultdict(float)
        for call, times in calls.items():
            if (model := self._model(call)) and not model.batch:
                for name, amount in zip(
                    LIMITS,
                    (1, model.limit_tokens(call.input_tokens, model.max_tokens), call.output_tokens),
                    strict=True,
                ):
                    used[self.settings.pool_of(model), name] += amount * times
        waits = (
            (60 * amount / limit, f"{pool}: {name} = {limit:,.10g}")
            for (pool, name), amount in used.items()
            if (limit := self._limit(pool, name))
        )
        return max(waits, default=None)

    def pools_without_limits(self) -> list[str]:
        pools = dict.fromkeys(self.settings.pool_of(model) for _, model in self.called())
        return [pool for pool in pools if not any(self._limit(pool, name) for name in LIMITS)]

    def too_large(self, role: Role, model: Model, calls: Calls) -> bool:
        """Whether the model has a request that a whole minute's tokens would not cover."""
        limit = self._limit(self.settings.pool_of(model), "tokens_per_minute") or math.inf
        own = (call for call in calls if call.role == role and self._model(call) is model)
        return any(model.limit_tokens(call.input_tokens, model.max_tokens) > limit for call in own)

    def _model(self, call: ExpectedCall) -> Model | None:
        if call.role == "actor" and self.actors:
            return self.actors[call.actor]
        return self.models.get(call.role)

    def _prices(self, call: ExpectedCall) -> Prices | None:
        model = self._model(call)
        return prices_of(model, call.role, self.settings) if model else None

    def _cost(self, call: ExpectedCall) -> float | None:
        prices = self._prices(call)
        return prices.cost(Usage(1, call.input_tokens, call.output_tokens)) if prices else None

    def _reserved(self, call: ExpectedCall) -> float | None:
        model, prices = self._model(call), self._prices(call)
        return prices.worst_cost(call.most_input_tokens, model.max_tokens) if model and prices else None

    def _limit(self, pool: str, name: str) -> float | None:
        """Where the providers of one pool disagree, the lowest holds."""
        serving = {model.provider for _, model in self.called() if self.settings.pool_of(model) == pool}
        limits = (
            getattr(provider, name)
            for provider_name, provider in self.settings.providers.items()
            if provider_name in serving or provider.pool == pool
        )
        return min(filter(None, limits), default=None)


def _total(costs: list[tuple[float | None, float]]) -> float | None:
    known = [cost * times for cost, times in costs if cost is not None]
    return round(math.fsum(known), _COST_DIGITS) if len(known) == len(costs) else None
