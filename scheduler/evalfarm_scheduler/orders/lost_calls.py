"""Calls whose outcome was never heard: what they may have cost, and the search for their results."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from evalfarm_core.errors import Damaged
from evalfarm_core.model.jobs import Attempt, Place
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.records import Digest
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.open_jobs import OpenJob, SentCall
from evalfarm_scheduler.orders.budget import Budget
from evalfarm_scheduler.orders.state import OrderTally
from evalfarm_scheduler.runtime.background import BackgroundTask
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store

_MOST_WRITTEN_OFF = 10_000


class WriteOffs:
    """A lost call counts against the caps at its worst cost, until its attempt turns up."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._calls: dict[int, list[SentCall]] = {}

    def __contains__(self, episode: int) -> bool:
        return bool(self._calls.get(episode))

    def add(self, call: SentCall) -> None:
        self._calls.setdefault(call.episode, []).append(call)
        self._budget.add_unsure(call.role, call.worst_cost)
        if len(self._calls) > _MOST_WRITTEN_OFF:
            del self._calls[next(iter(self._calls))]

    def take_by_batch(self, episode: int, batch: str) -> SentCall | None:
        return self._take(episode, lambda call: call.batch == batch)

    def take_by_job(self, attempt: Attempt) -> SentCall | None:
        """For an attempt found in the store, which does not say what batch it came from."""
        return self._take(
            attempt.episode,
            lambda call: call.role == attempt.role and (not call.job or call.job.job.step == attempt.step),
        )

    def _take(self, episode: int, matches: Callable[[SentCall], bool]) -> SentCall | None:
        calls = self._calls.get(episode, [])
        if call := next(filter(matches, calls), None):
            calls.remove(call)
            self._budget.add_unsure(call.role, -call.worst_cost, -1)
        return call


class ResultSearch:
    """Lists an order's segments for attempts that workers stored and the scheduler never heard of."""

    def __init__(self, context: Context, name: OrderName, tally: OrderTally) -> None:
        self._context = context
        self._name = name
        self._tally = tally
        self._segments = Segments(Store(context.backend, name.project), name.run, name.number)
        self._task = BackgroundTask(context.executor)
        self._requested = False
        self._lost: list[OpenJob] = []

    @property
    def busy(self) -> bool:
        return self._requested or self._task.busy

    @property
    def failing(self) -> bool:
        return self._task.failing

    def request(self, lost: OpenJob | None = None) -> None:
        self._requested = True
        if lost:
            self._lost.append(lost)

    def poll(self, now: float, then: Callable[[list[OpenJob], list[Attempt]], None]) -> None:
        """`then` is given the lost jobs that a finished search was for, and all that it found."""
        self._task.poll(now)
        if self._requested and not self._task.busy:
            lost, self._lost, self._requested = self._lost, [], False
            self._task.start(partial(self._unheard, self._tally.known_segments()), partial(then, lost))

    def _unheard(self, is_known: Callable[[Digest], bool]) -> list[Attempt]:
        unknown = [digest for digest in self._segments.digests() if not is_known(digest)]
        return [attempt for found in self._context.read_many(self._attempts_in, unknown) for attempt in found]

    def _attempts_in(self, digest: Digest) -> list[Attempt]:
        try:
            segment = self._segments.get(digest)
        except Damaged:
            # The journal does not refer to it, so its jobs can simply be done again.
            return []
        return [
            entry.attempt.model_copy(update={"place": Place(digest, index)})
            for index, entry in enumerate(segment.entries if segment.order == self._name.digest else ())
        ]
