"""The state of the whole fleet as the leading scheduler sees it, for metrics, readiness and `doctor`."""

from __future__ import annotations

from typing import Literal

from evalfarm_core.protocol.run_control import PoolUse
from evalfarm_core.records import Record, Stored

LATENCY_BOUNDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class PoolStatus(Record):
    use: PoolUse
    backlog: int = 0
    """Jobs that wait for this pool, those of episodes not yet begun included."""
    admissible: int = 0
    """How many calls could be in flight if workers were plenty: what the limit and the backlog allow."""
    outcomes: dict[str, int] = {}
    """Attempts by outcome. This and the rest count from when the scheduler took the lead."""
    latency_counts: tuple[int, ...] = ()
    """Answered calls within each of `LATENCY_BOUNDS` and above the one before, then those above the last."""
    latency_seconds: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0


class FleetStatus(Stored):
    format: Literal["fleet/1"] = "fleet/1"
    updated: float
    """Wall-clock time. It is renewed every few seconds while a scheduler leads."""
    workers: int
    max_in_flight: int
    """How many calls the workers can hold at once."""
    pools: tuple[PoolStatus, ...] = ()
