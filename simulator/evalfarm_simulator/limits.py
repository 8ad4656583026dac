"""Rate limits: continuously refilled buckets of requests and of tokens, for each model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from evalfarm_simulator.behaviour import Behaviour

Unit = Literal["requests", "tokens"]


@dataclass(frozen=True, slots=True)
class LimitState:
    """How one limit stands after a call."""

    unit: Unit
    per_minute: float
    remaining: int
    seconds_to_full: float
    wait: float
    """How long until the call would fit; 0 if it did."""


class RateLimiter:
    def __init__(self) -> None:
        # Keeping what is used, and not what is left, lets a limit change between two calls.
        self._used: dict[tuple[str, Unit], tuple[float, float]] = {}

    def admit(self, model: str, tokens: int, behaviour: Behaviour, now: float) -> list[LimitState]:
        """Charge the call to every limit or, if any makes it wait, to none."""
        demands: tuple[tuple[Unit, float | None, int], ...] = (
            ("requests", behaviour.requests_per_minute, 1),
            ("tokens", behaviour.tokens_per_minute, tokens),
        )
        standings = []
        for unit, per_minute, cost in demands:
            if per_minute:
                rate = per_minute / 60
                used, then = self._used.get((model, unit), (0.0, now))
                used = max(0.0, used - (now - then) * rate)
                # A call larger than the burst fits once the bucket is full.
                excess = used + cost - max(cost, rate * behaviour.burst_seconds)
                standings.append((unit, per_minute, used, cost, excess / rate if excess > 1e-6 else 0.0))
        admitted = not any(wait for *_, wait in standings)
        allowances = []
        for unit, per_minute, before, cost, wait in standings:
            used = before + cost if admitted else before
            self._used[model, unit] = (used, now)
            remaining = 0 if wait else max(0, int(per_minute - used))
            allowances.append(LimitState(unit, per_minute, remaining, used * 60 / per_minute, wait))
        return allowances
