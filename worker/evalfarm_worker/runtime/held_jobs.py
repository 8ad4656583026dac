"""The jobs that a worker holds, and the outcomes that its next heartbeat will carry. Thread-safe."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import FIFOCache

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.protocol.broker import Batch, BatchStatus, Heartbeat, Limits

_BATCHES_REMEMBERED = 10_000


@dataclass
class _HeldBatch:
    batch: Batch
    running: list[int]
    attempts: list[Attempt] = field(default_factory=list)
    limits: Limits | None = None
    wait_until: float = 0
    unchanged: BatchStatus | None = None

    def add(self, attempt: Attempt, limits: Limits | None, now: float) -> None:
        self.running.remove(attempt.episode)
        self.attempts.append(attempt)
        if limits:
            # A later reply without these headers must not erase an earlier limit or wait.
            merged = self.limits and self.limits.model_copy(update=limits.model_dump(exclude_none=True))
            self.limits = merged or limits
            if limits.retry_after:
                self.wait_until = max(self.wait_until, now + limits.retry_after)

    def status(self, now: float) -> BatchStatus:
        if self.unchanged and not self.attempts:
            return self.unchanged
        limits, batch = self.limits, self.batch
        if limits and self.wait_until:
            left = round(self.wait_until - now, 3)
            limits = limits.model_copy(update={"retry_after": max(left, 0.001)})
        status = BatchStatus(
            id=batch.id,
            order=batch.order,
            role=batch.role,
            pool=batch.pool,
            running=tuple(self.running),
            attempts=tuple(self.attempts),
            limits=limits,
        )
        self.unchanged = None if self.attempts else status
        self.attempts, self.limits, self.wait_until = [], None, 0
        return status


class HeldJobs:
    def __init__(
        self,
        worker: str,
        max_in_flight: int,
        *,
        clock: Callable[[], float] = time.monotonic,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self._clock, self._wall_clock = clock, wall_clock
        self.changed = threading.Event()
        """Set while there is something that no heartbeat has carried."""
        self._worker, self._max_in_flight = worker, max_in_flight
        self._lock = threading.Lock()
        self._batches: dict[str, _HeldBatch] = {}
        self._seen: FIFOCache[str, None] = FIFOCache(_BATCHES_REMEMBERED)
        self._finishing: list[tuple[Batch, Attempt, Limits | None]] = []
        self._sequence = self._jobs = 0

    @property
    def has_room(self) -> bool:
        """Results that wait for the store take room too, so an outage there stops the spending."""
        return self._jobs < self._max_in_flight

    @property
    def holds_jobs(self) -> bool:
        return self._jobs > 0

    def take(self, batch: Batch) -> bool:
        """False for a batch that was delivered before."""
        with self._lock:
            if batch.id in self._batches or batch.id in self._seen:
                return False
            self._seen[batch.id] = None
            self._batches[batch.id] = _HeldBatch(batch, [job.episode for job in batch.jobs])
            self._jobs += len(batch.jobs)
        self.changed.set()
        return True

    def finish(self, batch: Batch, attempt: Attempt, limits: Limits | None) -> None:
        """Call this on the event loop, as soon as the attempt is stored.

        The attempts of one segment end in one turn of the loop, and are kept together for one heartbeat.
        The scheduler does not read a segment that it has heard of, so if half of one were in a lost
        heartbeat, those results would be paid for again.
        """
        if not self._finishing:
            asyncio.get_running_loop().call_soon(self._publish)
        self._finishing.append((batch, attempt, limits))

    def _publish(self) -> None:
        finished, self._finishing = self._finishing, []
        with self._lock:
            for batch, attempt, limits in finished:
                self._batches[batch.id].add(attempt, limits, self._clock())
            self._jobs -= len(finished)
        self.changed.set()

    def drain(self) -> None:
        self._max_in_flight = 0
        self.changed.set()

    def heartbeat(self) -> Heartbeat:
        """Each attempt is in one heartbeat only, so the caller must see that it arrives."""
        with self._lock:
            self.changed.clear()
            batches = tuple(held.status(self._clock()) for held in self._batches.values())
            self._batches = {name: held for name, held in self._batches.items() if held.running}
            self._sequence += 1
            return Heartbeat(
                worker=self._worker,
                sequence=self._sequence,
                clock=self._wall_clock(),
                max_in_flight=self._max_in_flight,
                batches=batches,
            )
