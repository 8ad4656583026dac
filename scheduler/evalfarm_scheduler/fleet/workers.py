"""The workers, the batches that they hold, and which of those are lost."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import FIFOCache

from evalfarm_core.protocol.broker import BatchStatus, Heartbeat, OrderName
from evalfarm_scheduler.fleet.deadlines import Deadlines
from evalfarm_scheduler.open_jobs import SentCall
from evalfarm_scheduler.pacing.endpoints import Endpoint

_OFFSET_SECONDS = 10.0
_LONGEST_USUAL_GAP = 4.0
_UNACKNOWLEDGED_KEPT = 1000


@dataclass(slots=True, eq=False)
class SentBatch:
    """A batch with calls whose outcomes have not been heard. Only `Fleet` changes it."""

    id: str
    order: OrderName
    endpoint: Endpoint
    sent: float
    calls: dict[int, SentCall]
    isolated: bool = False
    worker: str | None = None
    """The first worker to list it in a heartbeat."""
    start_seconds: float = 0
    """How long after `sent` it expires."""
    listed: tuple[int, ...] = ()
    short_since: float | None = None
    """Since when its worker has listed fewer calls than `calls` holds."""


@dataclass(slots=True, eq=False)
class KnownWorker:
    name: str
    heard: float = 0.0
    sequence: int = -1
    clock: float = -math.inf
    max_in_flight: int = 0
    calls: int = 0
    batches: dict[str, SentBatch] = field(default_factory=dict)
    offset: float = -math.inf
    """Its wall clock minus ours. Delivery delays make this look smaller, so the recent maximum is kept."""
    offset_at: float = -math.inf


class Loss(NamedTuple):
    batch: SentBatch
    calls: list[SentCall]
    with_worker: bool
    """Its worker went silent while the broker was up, so a job may have been the cause."""


class Fleet:
    def __init__(self) -> None:
        self.batches: dict[str, SentBatch] = {}
        self.isolated = 0
        """Batches whose one job is suspected of killing workers."""
        self._workers: dict[str, KnownWorker] = {}
        self._deadlines = Deadlines()
        self._never_acknowledged: FIFOCache[str, float] = FIFOCache(_UNACKNOWLEDGED_KEPT)
        """When each written-off batch was sent. One that is acknowledged late lengthens the deadlines."""
        self._unstarted = KnownWorker("")
        self._heard = self._receiving_since = self._broken_at = -math.inf

    def alive(self, now: float) -> list[KnownWorker]:
        """The workers that have sent a heartbeat lately and take work."""
        workers = self._workers.values()
        return [
            worker
            for worker in workers
            if now - worker.heard < self._deadlines.alive and worker.max_in_flight
        ]

    def room(self, now: float) -> int:
        """How many more calls the workers can take."""
        return sum(each.max_in_flight - each.calls for each in self.alive(now)) - self._unstarted.calls

    def expiry(self, now: float, wall: float) -> float:
        return wall + max((worker.offset for worker in self.alive(now)), default=0) + self._deadlines.start

    def listened(self, since: float, now: float) -> float:
        """For how long, since that time, heartbeats have arrived without a break.

        Silence means something only while others are heard: when nobody is, the fault may be ours or the
        broker's, and there is nobody to send the work to anyway.
        """
        if now - self._heard >= self._deadlines.alive:
            return 0.0
        return self._heard - max(since, self._receiving_since)

    def scheduler_was_absent(self, gap: float, now: float) -> bool:
        """Whether the gap since the last tick is too long to be explained by a shortage of CPU."""
        if was_absent := gap > self._deadlines.grace:
            self.reception_broke(now)
        self._deadlines.measured(min(gap, _LONGEST_USUAL_GAP))
        return was_absent

    def reception_broke(self, now: float) -> None:
        """The broker is unavailable or the scheduler was frozen, so silence until now proves nothing."""
        self._broken_at, self._heard = now, -math.inf

    def hear(self, heartbeat: Heartbeat, now: float, wall: float) -> bool:
        """Whether the heartbeat is the worker's latest."""
        if now - self._heard >= self._deadlines.alive:
            self._receiving_since = now
        self._heard = now
        if (worker := self._workers.get(heartbeat.worker)) is None:
            worker = self._workers[heartbeat.worker] = KnownWorker(heartbeat.worker)
        if heartbeat.sequence <= worker.sequence and heartbeat.clock <= worker.clock:
            return False
        if worker.sequence >= 0 and worker.heard > self._broken_at:
            self._deadlines.measured(now - worker.heard)
        worker.heard, worker.sequence, worker.clock = now, heartbeat.sequence, heartbeat.clock
        worker.max_in_flight = heartbeat.max_in_flight
        if heartbeat.clock - wall >= worker.offset or now - worker.offset_at > _OFFSET_SECONDS:
            worker.offset, worker.offset_at = heartbeat.clock - wall, now
        return True

    def add(self, batch: SentBatch) -> None:
        self.batches[batch.id] = batch
        batch.start_seconds = self._deadlines.start
        self.isolated += batch.isolated
        self._hold(batch)

    def has_started(self, call: SentCall) -> bool:
        return self.batches[call.batch].worker is not None

    def acknowledge(self, status: BatchStatus, worker: str, now: float) -> None:
        """The worker lists the batch. The first to do so holds it."""
        batch = self.batches.get(status.id)
        if batch is None:
            self._deadlines.measured(now - self._never_acknowledged.pop(status.id, now))
            return
        if batch.worker is None or any(attempt.code == "expired" for attempt in status.attempts):
            self._deadlines.measured(now - batch.sent)
        if batch.worker is None:
            self._release(batch)
            batch.worker = worker
            self._hold(batch)
            for call in batch.calls.values():
                batch.endpoint.pool.started(call.paced, now)

    def remove(self, batch: SentBatch, call: SentCall, now: float) -> None:
        del batch.calls[call.episode]
        self._holder(batch).calls -= 1
        if batch.worker is None:
            batch.endpoint.pool.started(call.paced, now)
            self._never_acknowledged[batch.id] = batch.sent
        if not batch.calls:
            self._release(batch)
            self.isolated -= batch.isolated
            del self.batches[batch.id]

    def note_unlisted(self, heartbeat: Heartbeat, now: float) -> None:
        """Note which calls a worker's latest heartbeat leaves out."""
        running = {status.id: status.running for status in heartbeat.batches}
        for batch in self._workers[heartbeat.worker].batches.values():
            batch.listed = running.get(batch.id, ())
            if len(batch.listed) >= len(batch.calls):
                batch.short_since = None
            elif batch.short_since is None:
                batch.short_since = now

    def losses(self, now: float) -> list[Loss]:
        self._deadlines.tick(now)
        losses = [
            Loss(batch, list(batch.calls.values()), with_worker=False)
            for batch in self._unstarted.batches.values()
            if self._is_overdue(batch.sent, batch.start_seconds + self._deadlines.grace, now)
        ]
        for worker in list(self._workers.values()):
            if self._is_overdue(worker.heard, self._deadlines.silence, now):
                blamed = self._broken_at < worker.heard
                losses += (Loss(each, list(each.calls.values()), blamed) for each in worker.batches.values())
                if not worker.batches:
                    del self._workers[worker.name]
            else:
                losses += self._unlisted(worker)
        return losses

    def _unlisted(self, worker: KnownWorker) -> Iterator[Loss]:
        for batch in worker.batches.values():
            # The heartbeat that carried their outcomes may only be late.
            if batch.short_since is not None and worker.heard - batch.short_since >= self._deadlines.grace:
                batch.short_since = None
                calls = [call for call in batch.calls.values() if call.episode not in batch.listed]
                yield Loss(batch, calls, with_worker=False)

    def _is_overdue(self, since: float, seconds: float, now: float) -> bool:
        if self.listened(since, now) >= seconds:
            return True
        # With nobody left at all, a run that was paused must still be able to settle its spend.
        return now - max(since, self._broken_at, self._receiving_since) >= self._deadlines.abandon

    def _holder(self, batch: SentBatch) -> KnownWorker:
        return self._unstarted if batch.worker is None else self._workers[batch.worker]

    def _hold(self, batch: SentBatch) -> None:
        holder = self._holder(batch)
        holder.batches[batch.id] = batch
        holder.calls += len(batch.calls)

    def _release(self, batch: SentBatch) -> None:
        holder = self._holder(batch)
        del holder.batches[batch.id]
        holder.calls -= len(batch.calls)
