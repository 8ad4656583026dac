"""The workers, the batches that they hold, and which of those are lost."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from evalfarm_core.protocol.broker import Heartbeat
from evalfarm_scheduler.work import Call, Flight

START_SECONDS = 2.5
"""A batch that no worker has started by then has expired."""
SILENCE_SECONDS = 4.0

_ALIVE_SECONDS = 2.0
_GRACE_SECONDS = 1.5
_ABANDON_SECONDS = 30.0
_OFFSET_SECONDS = 10.0


@dataclass(slots=True, eq=False)
class Worker:
    name: str
    heard: float = 0.0
    sequence: int = -1
    clock: float = -math.inf
    max_in_flight: int = 0
    calls: int = 0
    flights: dict[str, Flight] = field(default_factory=dict)
    offset: float = -math.inf
    """Its clock less ours. A delay can only make that look smaller, so it is the largest seen lately."""
    offset_at: float = -math.inf


class Loss(NamedTuple):
    flight: Flight
    calls: list[Call]
    with_worker: bool
    """Its worker went silent while the broker was well, so a job may have been the cause."""


class Fleet:
    def __init__(self) -> None:
        self.flights: dict[str, Flight] = {}
        self.alone = 0
        """Flights whose one job is suspected of killing workers."""
        self._workers: dict[str, Worker] = {}
        self._unstarted = Worker("")
        self._heard = self._audible_since = self._deaf_at = -math.inf

    def alive(self, now: float) -> list[Worker]:
        """Those that are heard and take work."""
        workers = self._workers.values()
        return [worker for worker in workers if now - worker.heard < _ALIVE_SECONDS and worker.max_in_flight]

    def room(self, now: float) -> int:
        """How many more calls the workers can take."""
        return sum(each.max_in_flight - each.calls for each in self.alive(now)) - self._unstarted.calls

    def expiry(self, now: float, wall: float) -> float:
        return wall + max((worker.offset for worker in self.alive(now)), default=0) + START_SECONDS

    def listened(self, since: float, now: float) -> float:
        """For how long since then reports have come without a break.

        Silence means something only while others are heard: when nobody is, the fault may be ours or the
        broker's, and there is nobody to send the work to anyway.
        """
        if now - self._heard >= _ALIVE_SECONDS:
            return 0.0
        return self._heard - max(since, self._audible_since)

    def deafened(self, now: float) -> None:
        """The broker is away, or the scheduler was."""
        self._deaf_at, self._heard = now, -math.inf

    def hear(self, report: Heartbeat, now: float, wall: float) -> bool:
        """Whether the report is the worker's latest."""
        if now - self._heard >= _ALIVE_SECONDS:
            self._audible_since = now
        self._heard = now
        if (worker := self._workers.get(report.worker)) is None:
            worker = self._workers[report.worker] = Worker(report.worker)
        if report.sequence <= worker.sequence and report.clock <= worker.clock:
            return False
        worker.heard, worker.sequence, worker.clock = now, report.sequence, report.clock
        worker.max_in_flight = report.max_in_flight
        if report.clock - wall >= worker.offset or now - worker.offset_at > _OFFSET_SECONDS:
            worker.offset, worker.offset_at = report.clock - wall, now
        return True

    def launch(self, flight: Flight) -> None:
        self.flights[flight.id] = flight
        self.alone += flight.alone
        self._hold(flight)

    def claim(self, flight: Flight, worker: str) -> None:
        if flight.worker is None:
            self._let_go(flight)
            flight.worker = worker
            self._hold(flight)
            for call in flight.calls.values():
                flight.pool.unstarted -= call.load.seconds

    def land(self, flight: Flight, call: Call) -> None:
        del flight.calls[call.episode]
        self._holder(flight).calls -= 1
        if flight.worker is None:
            flight.pool.unstarted -= call.load.seconds
        if not flight.calls:
            self._let_go(flight)
            self.alone -= flight.alone
            del self.flights[flight.id]

    def check_names(self, report: Heartbeat, now: float) -> None:
        """Note which calls a worker's latest report leaves out."""
        running = {news.id: news.running for news in report.batches}
        for flight in self._workers[report.worker].flights.values():
            flight.named = running.get(flight.id, ())
            if len(flight.named) >= len(flight.calls):
                flight.short_since = None
            elif flight.short_since is None:
                flight.short_since = now

    def losses(self, now: float) -> list[Loss]:
        losses = [
            Loss(flight, list(flight.calls.values()), with_worker=False)
            for flight in self._unstarted.flights.values()
            if self._is_overdue(flight.sent, START_SECONDS + _GRACE_SECONDS, now)
        ]
        for worker in list(self._workers.values()):
            if self._is_overdue(worker.heard, SILENCE_SECONDS, now):
                blamed = self._deaf_at < worker.heard
                losses += (Loss(each, list(each.calls.values()), blamed) for each in worker.flights.values())
                if not worker.flights:
                    del self._workers[worker.name]
            else:
                losses += self._unnamed(worker)
        return losses

    def _unnamed(self, worker: Worker) -> Iterator[Loss]:
        for flight in worker.flights.values():
            # The report that told of them may only be late.
            if flight.short_since is not None and worker.heard - flight.short_since >= _GRACE_SECONDS:
                flight.short_since = None
                calls = [call for call in flight.calls.values() if call.episode not in flight.named]
                yield Loss(flight, calls, with_worker=False)

    def _is_overdue(self, since: float, seconds: float, now: float) -> bool:
        if self.listened(since, now) >= seconds:
            return True
        # With nobody left at all, a run that was paused must still be able to close its books.
        return now - max(since, self._deaf_at, self._audible_since) >= _ABANDON_SECONDS

    def _holder(self, flight: Flight) -> Worker:
        return self._unstarted if flight.worker is None else self._workers[flight.worker]

    def _hold(self, flight: Flight) -> None:
        holder = self._holder(flight)
        holder.flights[flight.id] = flight
        holder.calls += len(flight.calls)

    def _let_go(self, flight: Flight) -> None:
        holder = self._holder(flight)
        del holder.flights[flight.id]
        holder.calls -= len(flight.calls)
