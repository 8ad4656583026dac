"""The Celery tasks that ask a worker to advance a submission. They are safe to lose and to repeat."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from evalfarm_core.model.jobs import Job
from evalfarm_core.protocol.broker import Batch, BatchStatus, OrderName
from evalfarm_core.protocol.submissions import SUBMISSION, Submission
from evalfarm_scheduler.context import Context

_SILENT_SECONDS = 8.0
_SOONEST_POLL_SECONDS = 1.0
_LONGEST_BACKOFF_SECONDS = 600.0


class OpenSubmission(NamedTuple):
    submission: Submission
    pool: str
    poll_seconds: float


@dataclass
class PollState:
    """When one submission is next polled, and how its latest polls went."""

    began: float
    due: float
    task: str | None = None
    heard: float = 0.0
    checked_at: float | None = None
    """When, by the wall clock, a worker last finished a task for it."""
    failures: int = 0
    failing_since: float = 0.0
    code: str = ""
    blocked: bool = False


class Tasks:
    def __init__(self, context: Context, name: OrderName) -> None:
        self.watches: dict[int, PollState] = {}
        self.changed: set[int] = set()
        """The submissions that a worker may have moved on since they were last read."""
        self._context, self._name = context, name
        self._open: Mapping[int, OpenSubmission] = {}

    def follow(self, still_open: Mapping[int, OpenSubmission], now: float) -> None:
        self._open = still_open
        self.watches = {number: self.watches.get(number) or PollState(now, now) for number in still_open}

    def restart(self, now: float) -> None:
        """The run was resumed, paused or cancelled, so look at every batch at once, and forget its errors."""
        for watch in self.watches.values():
            watch.due, watch.failures, watch.blocked = now, 0, False

    def hear(self, status: BatchStatus, now: float) -> None:
        for number, watch in self.watches.items():
            if watch.task != status.id:
                continue
            watch.heard = now
            for attempt in status.attempts:
                poll_seconds = self._open[number].poll_seconds
                if attempt.outcome == "done":
                    # A small batch may take seconds, so the first polls come sooner.
                    wait = min(poll_seconds, max(_SOONEST_POLL_SECONDS, (now - watch.began) / 4))
                    watch.failures, watch.checked_at = 0, self._context.wall_clock()
                elif attempt.code in ("batch_busy", "expired", "draining"):
                    wait = _SOONEST_POLL_SECONDS
                else:
                    wait = min(_LONGEST_BACKOFF_SECONDS, 4 * poll_seconds, 2.0 ** min(watch.failures, 10))
                    wait = max(wait, (status.limits and status.limits.retry_after) or 0)
                    watch.failing_since = watch.failing_since if watch.failures else now
                    watch.failures += 1
                watch.task, watch.due = None, now + wait
                watch.code, watch.blocked = attempt.code, attempt.outcome == "blocked"
                self.changed.add(number)

    def send(self, now: float) -> None:
        context = self._context
        for number, watch in self.watches.items():
            if watch.task and now - watch.heard > _SILENT_SECONDS:
                watch.task = None
            if (
                watch.task is None
                and now >= watch.due
                and context.broker.connected
                and context.fleet.alive(now)
            ):
                watch.task, watch.heard = context.new_id(), now
                submission, pool, _ = self._open[number]
                context.broker.send(
                    Batch(
                        id=watch.task,
                        order=self._name,
                        role=submission.role,
                        pool=pool,
                        jobs=(Job(SUBMISSION, number, None),),
                        expires=context.fleet.expiry(now, context.wall_clock()),
                    )
                )
