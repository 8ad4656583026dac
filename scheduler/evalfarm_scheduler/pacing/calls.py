"""What pacing knows of a call: what it asks for, what it takes from the limits, and when it left."""

from __future__ import annotations

from typing import Literal, NamedTuple

from evalfarm_core.model.jobs import Attempt, Step
from evalfarm_core.model.roles import Model, Role

Standing = Literal[
    "first",  # A probe, or a job that has not failed before. Its failure is evidence about the provider.
    "retry",  # A job whose earlier failures were the provider's fault.
    "suspect",  # A job whose last failure may be its own. Another one says nothing about the provider.
    "opening",  # A probe at the start of an order. It can only prove that its model answers.
]


def is_refused_request(attempt: Attempt) -> bool:
    """Whether the provider says that it will never take this request. It may be saying that of them all."""
    is_refused = attempt.outcome == "impossible" and attempt.code in ("request_too_large", "request_filtered")
    return is_refused or attempt.is_doubtful


class Demand(NamedTuple):
    """What a job will ask of its model."""

    role: Role | None
    model: Model | None
    size: int
    max_tokens: int | None
    images: int = 0
    is_probe: bool = False

    @property
    def most_tokens(self) -> int:
        return Step(self.role, self.size, self.images).most_tokens


class Load(NamedTuple):
    """What a call is expected to take from a pool's limits."""

    tokens: float = 0
    output_tokens: float = 0
    seconds: float = 0
    """How long the tightest limit takes to allow it; 0 if none is known."""


class Stamp(NamedTuple):
    """The state of a pool when a call left."""

    serial: int
    sent: float
    concurrency: int
    """Calls in flight, this one included."""
    refused: int
    """How many of the pool's calls had been refused."""


class PacedCall(NamedTuple):
    demand: Demand | None
    """None if another scheduler sent the call and this one has not reached its episode."""
    standing: Standing
    load: Load
    stamp: Stamp
    serial: int
    """Its number with its endpoint's circuit breaker."""

    @property
    def is_probe(self) -> bool:
        return self.demand is not None and self.demand.is_probe
