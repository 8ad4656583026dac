"""A pool's announced limits, and what a call is expected to take from them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_scheduler.pacing.calls import Demand, Load
from evalfarm_scheduler.pacing.token_bucket import TokenBucket

SHARE = 0.995
"""The share of each limit that is used. The rest allows for drift between our clock and the provider's."""

_TOKENS_A_BYTE = 0.3
_FEWEST_TOKENS_A_BYTE = 0.2
_OUTPUT_TOKENS = 300
_KEPT = 0.95


def _lowest(limits: Iterable[float | None]) -> float | None:
    return min((limit for limit in limits if limit and limit > 0), default=None)


class _TokenAverages:
    """Exponentially decaying sums over one role's answered calls."""

    def __init__(self) -> None:
        self.calls = self.size = self.input_tokens = self.cached_tokens = self.output_tokens = 0.0

    def add(self, size: int, attempt: Attempt) -> None:
        self.calls = _KEPT * self.calls + 1
        self.size = _KEPT * self.size + size
        self.input_tokens = _KEPT * self.input_tokens + attempt.input_tokens
        self.cached_tokens = _KEPT * self.cached_tokens + attempt.cached_tokens
        self.output_tokens = _KEPT * self.output_tokens + attempt.output_tokens


class Allowance:
    """The limits on requests and tokens that settings or headers give, with a token bucket for each."""

    def __init__(self) -> None:
        self.requests: float | None = None
        self.tokens: float | None = None
        self.output_tokens: float | None = None
        """Each is for a minute: the lower of what the settings and the headers say."""
        self.max_in_flight = math.inf
        self._settings = self._headers = Limits()
        self._buckets = TokenBucket(), TokenBucket(), TokenBucket()
        self._averages: dict[Role | None, _TokenAverages] = {}

    @property
    def source(self) -> Literal["settings", "headers", "none"]:
        in_force = self.requests, self.tokens, self.output_tokens
        if not any(in_force):
            return "none"
        settings = self._settings.requests, self._settings.tokens, self._settings.output_tokens
        return "settings" if in_force == settings else "headers"

    def configure(self, providers: Sequence[ProviderSettings]) -> None:
        self._settings = Limits(
            requests=_lowest(provider.requests_per_minute for provider in providers),
            tokens=_lowest(provider.tokens_per_minute for provider in providers),
            output_tokens=_lowest(provider.output_tokens_per_minute for provider in providers),
        )
        self.max_in_flight = _lowest(provider.max_in_flight for provider in providers) or math.inf
        self._apply()

    def announce(self, limits: Limits) -> None:
        self._headers = Limits(
            requests=limits.requests or self._headers.requests,
            tokens=limits.tokens or self._headers.tokens,
            output_tokens=limits.output_tokens or self._headers.output_tokens,
        )
        self._apply()

    def load(self, demand: Demand) -> Load:
        averages = self._averages.get(demand.role)
        prompt = demand.size * (averages.input_tokens / averages.size if averages else _TOKENS_A_BYTE)
        output = averages.output_tokens / averages.calls if averages else _OUTPUT_TOKENS
        cached = demand.size * averages.cached_tokens / averages.size if averages else 0
        amounts = 1, _charged(demand, prompt, cached), min(output, demand.max_tokens or output)
        seconds = max(map(TokenBucket.seconds, self._buckets, amounts))
        return Load(amounts[1], amounts[2], seconds)

    def is_too_large(self, demand: Demand) -> bool:
        """True only if even a low estimate exceeds the token limit, since a wrong yes loses an episode."""
        if self.tokens is None or demand.is_probe:
            return False
        averages = self._averages.get(demand.role)
        ratio = min(_FEWEST_TOKENS_A_BYTE, averages.input_tokens / averages.size if averages else 1)
        return _charged(demand, demand.size * ratio) > self.tokens

    def wait(self, load: Load, now: float) -> tuple[float, str]:
        """How long until the call may leave, and which limit says so."""
        requests, tokens, output_tokens = self._buckets
        return max(
            (requests.wait(1, now), "request"),
            (tokens.wait(load.tokens, now), "token"),
            (output_tokens.wait(load.output_tokens, now), "output token"),
        )

    def take(self, load: Load, now: float) -> None:
        for bucket, amount in zip(self._buckets, (1, load.tokens, load.output_tokens), strict=True):
            if bucket.rate:
                bucket.take(amount, now)

    def drop_burst(self, now: float) -> None:
        for bucket in self._buckets:
            bucket.drop_burst(now)

    def correct(self, demand: Demand, load: Load, attempt: Attempt, now: float) -> None:
        """Put what an answered call really used in place of its estimate."""
        if not attempt.input_tokens or demand.is_probe:
            return
        self._averages.setdefault(demand.role, _TokenAverages()).add(max(1, demand.size), attempt)
        _, tokens, output_tokens = self._buckets
        if load.seconds:
            tokens.correct(_charged(demand, attempt.input_tokens, attempt.cached_tokens) - load.tokens, now)
            output_tokens.correct(attempt.output_tokens - load.output_tokens, now)

    def _apply(self) -> None:
        self.requests = _lowest((self._settings.requests, self._headers.requests))
        self.tokens = _lowest((self._settings.tokens, self._headers.tokens))
        self.output_tokens = _lowest((self._settings.output_tokens, self._headers.output_tokens))
        for bucket, limit in zip(
            self._buckets, (self.requests, self.tokens, self.output_tokens), strict=True
        ):
            bucket.rate = limit and limit * SHARE / 60


def _charged(demand: Demand, prompt_tokens: float, cached: float = 0) -> float:
    return (
        demand.model.limit_tokens(prompt_tokens, demand.max_tokens, cached) if demand.model else prompt_tokens
    )
