"""Begins an order's episodes a few at a time, so that memory does not grow with the order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from functools import partial

from evalfarm_core.episodes import first_steps
from evalfarm_core.model.jobs import Job, Step
from evalfarm_core.model.orders import Order
from evalfarm_scheduler.orders.queue import JobQueue
from evalfarm_scheduler.orders.state import OrderTally
from evalfarm_scheduler.runtime.background import BackgroundTask, Executor
from evalfarm_storage.store import Store

MOST_WAITING = 256
"""Episodes that are begun and have no call in flight: how far the actor may run ahead of the judge."""

_MOST_FRESH = 64
# Arms on different models wait in different lanes, and one can get as far ahead as the other has waiting.
_MOST_FRESH_A_MODEL = 4
_READ_AHEAD = 512


class EpisodeFeeder:
    def __init__(
        self, order: Order, tally: OrderTally, queue: JobQueue, store: Store, executor: Executor
    ) -> None:
        self.reading = BackgroundTask(executor)
        """Reads the next part of the order, to find each episode's first step."""
        self._order = order
        actors = {(arm.actor.provider, arm.actor.name) for arm in order.arms}
        self._most_fresh = _MOST_FRESH_A_MODEL * len(actors) if len(actors) > 1 else _MOST_FRESH
        self._tally = tally
        self._queue = queue
        self._store = store
        self._cursor = self._read_to = 0
        self._first_steps: deque[tuple[range, list[Step]]] = deque()
        self._under_way: deque[int] = deque()
        self.rewind()

    @property
    def unbegun(self) -> int:
        return self._tally.episodes - self._tally.finished - self._tally.missing - len(self._queue.jobs)

    def rewind(self) -> None:
        """Go over the open episodes again from the first. `reading` must not be busy."""
        self._cursor = self._read_to = 0
        self._first_steps.clear()
        self._under_way = deque(episode for episode in self._tally.links if self._tally.is_open(episode))

    def top_up(self, most_new: int) -> None:
        """Continue the episodes that the journal left under way, then begin up to `most_new` others."""
        queue = self._queue
        room = MOST_WAITING - len(queue.jobs) + len(queue.calls)
        while self._under_way and room > 0:
            episode = self._under_way.popleft()
            if self._tally.is_open(episode) and episode not in queue.jobs:
                queue.release(queue.open(*self._tally.links[episode]))
                room -= 1
        room = min(room, most_new, self._most_fresh - sum(len(lane.fresh) for lane in queue.lanes.values()))
        while room > 0 and (first := self._next_first_job()):
            queue.release(queue.open(*first))
            room -= 1
        self._read_ahead()

    def skip_unbegun(self) -> Iterator[int]:
        """The open episodes that have no job in the queue. Those that are yielded will not be begun."""
        while (episode := self._tally.next_open(self._cursor)) is not None:
            self._cursor = episode + 1
            if episode not in self._queue.jobs:
                yield episode

    def _next_first_job(self) -> tuple[Job, Step] | None:
        while (episode := self._tally.next_open(self._cursor)) is not None:
            while self._first_steps and episode >= self._first_steps[0][0].stop:
                self._first_steps.popleft()
            if episode in self._queue.jobs or episode in self._tally.links:
                self._cursor = episode + 1
                continue
            if not self._first_steps:
                self._cursor = episode
                return None
            episodes, steps = self._first_steps[0]
            self._cursor = episode + 1
            return Job(episode, 0, None), steps[episode - episodes.start]
        self._cursor = self._tally.episodes
        return None

    def _read_ahead(self) -> None:
        if self.reading.busy or self._read_to - self._cursor >= _READ_AHEAD:
            return
        episode = self._tally.next_open(max(self._cursor, self._read_to))
        if episode is not None:
            part = self._order.slot(episode).part
            work = partial(first_steps, self._order, part, self._store.get)
            self.reading.start(work, partial(self._on_read, self._order.episodes_of(part)))

    def _on_read(self, episodes: range, steps: list[Step]) -> None:
        self._first_steps.append((episodes, steps))
        self._read_to = episodes.stop
