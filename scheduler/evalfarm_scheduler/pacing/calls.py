"""What pacing knows of a call: what it asks for, what it takes from the limits, and when it left."""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.model.roles import Model, Role


class Demand(NamedTuple):
    """What a job will ask of its model."""

    role: Role | None
    model: Model | None
    size: int
    """An upper bound on its input tokens."""
    max_tokens: int | None
    is_probe: bool = False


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
    load: Load
    stamp: Stamp

    @property
    def is_probe(self) -> bool:
        return self.demand is not None and self.demand.is_probe
