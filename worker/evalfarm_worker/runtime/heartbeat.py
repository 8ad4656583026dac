"""What a worker holds and what it has yet to tell the scheduler. Safe across threads."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.protocol.broker import Batch, BatchStatus, Heartbeat, Limits

_BATCHES_REMEMBERED = 10_000


@dataclass
class _Live:
    batch: Batch
    running: list[int]
    attempts: list[Attempt] = field(default_factory=list)
    limits: Limits | None = None
    wait_until: float = 0
    unchanged: BatchStatus | None = None

    def tell(self, now: float) -> BatchStatus:
        if self.unchanged and not self.attempts:
            return self.unchanged
        limits, batch = self.limits, self.batch
        if limits and self.wait_until:
            left = round(self.wait_until - now, 3)
            limits = limits.model_copy(update={"retry_after": max(left, 0.001)})
        news = BatchStatus(
            id=batch.id,
            order=batch.order,
            role=batch.role,
            pool=batch.pool,
            running=tuple(self.running),
            attempts=tuple(self.attempts),
            limits=limits,
        )
        self.unchanged = None if self.attempts else news
        self.attempts, self.limits, self.wait_until = [], None, 0
        return news


class News:
    def __init__(
        self,
        worker: str,
        max_in_flight: int,
        *,
        clock: Callable[[], float] = time.monotonic,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self._clock, self._wall_clock = clock, wall_clock
        self.fresh = threading.Event()
        """Set while there is something that no report has told."""
        self._worker, self._max_in_flight = worker, max_in_flight
        self._lock = threading.Lock()
        self._live: dict[str, _Live] = {}
        self._seen: OrderedDict[str, None] = OrderedDict()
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
            if batch.id in self._live or batch.id in self._seen:
                return False
            self._seen[batch.id] = None
            if len(self._seen) > _BATCHES_REMEMBERED:
                self._seen.popitem(last=False)
            self._live[batch.id] = _Live(batch, [job.episode for job in batch.jobs])
            self._jobs += len(batch.jobs)
        self.fresh.set()
        return True

    def finish(self, batch: Batch, attempt: Attempt, limits: Limits | None) -> None:
        with self._lock:
            live = self._live[batch.id]
            live.running.remove(attempt.episode)
            live.attempts.append(attempt)
            self._jobs -= 1
            if limits:
                # A later reply that names no limit or no wait takes neither back.
                merged = live.limits and live.limits.model_copy(update=limits.model_dump(exclude_none=True))
                live.limits = merged or limits
                if limits.retry_after:
                    live.wait_until = max(live.wait_until, self._clock() + limits.retry_after)
        self.fresh.set()

    def drain(self) -> None:
        self._max_in_flight = 0
        self.fresh.set()

    def report(self) -> Heartbeat:
        """Each attempt is in one report only, so the caller must see that it arrives."""
        with self._lock:
            self.fresh.clear()
            batches = tuple(live.tell(self._clock()) for live in self._live.values())
            self._live = {name: live for name, live in self._live.items() if live.running}
            self._sequence += 1
            return Heartbeat(
                worker=self._worker,
                sequence=self._sequence,
                clock=self._wall_clock(),
                max_in_flight=self._max_in_flight,
                batches=batches,
            )
