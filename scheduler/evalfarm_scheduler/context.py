"""What all the orders of one leader share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Protocol

from evalfarm_core.protocol.broker import Batch, Heartbeat
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.fleet.workers import Fleet
from evalfarm_scheduler.pacing.endpoints import Endpoints
from evalfarm_scheduler.runtime.background import Executor, ReadMany
from evalfarm_storage.backend import Backend


class Broker(Protocol):
    """Any message may be lost, doubled or late. Nothing here blocks or raises."""

    @property
    def connected(self) -> bool:
        """False while it is known to be unavailable."""

    def send(self, batch: Batch) -> None: ...

    def listen(self, listening: bool) -> None:
        """Start or stop taking heartbeats off the queue, which only the leader may do."""

    def receive(self) -> list[Heartbeat]:
        """What has come since the last call."""


@dataclass
class Context:
    backend: Backend
    broker: Broker
    executor: Executor
    read_many: ReadMany
    random: Random
    wall_clock: Callable[[], float]
    settings: Settings
    listen_seconds: float
    """How long workers take to list the calls that an earlier scheduler left with them."""
    endpoints: Endpoints
    fleet: Fleet = field(default_factory=Fleet)

    def new_id(self) -> str:
        return f"{self.random.getrandbits(64):016x}"
