"""Writes what finished at about one time as one segment. One write costs more than a whole job."""

from __future__ import annotations

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from evalfarm_core.model.jobs import Place
from evalfarm_core.model.results import Entry, Segment
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.records import Digest
from evalfarm_worker.runtime.inputs import Inputs, weight_of

log = logging.getLogger(__name__)

GATHER_SECONDS = 0.05
MAX_SEGMENT_BYTES = 2**20
"""A single entry that is larger has a segment to itself."""
_LONGEST_PAUSE = 1.0


class _Waiting(NamedTuple):
    entry: Entry
    weight: int
    place: asyncio.Future[Place]


@dataclass
class _WriteQueue:
    waiting: deque[_Waiting] = field(default_factory=deque)
    hurry: asyncio.Event = field(default_factory=asyncio.Event)
    writer: asyncio.Task[None] | None = None


class SegmentWriter:
    """Belongs to one event loop. Each order and kind of body has a queue, with one write at a time."""

    def __init__(
        self,
        inputs: Inputs,
        executor: Executor,
        more_is_coming: Callable[[], bool],
        *,
        nonce: Callable[[], str] = lambda: secrets.token_hex(8),
    ) -> None:
        self._nonce = nonce
        self._inputs, self._executor, self._more_is_coming = inputs, executor, more_is_coming
        self._queues: dict[tuple[OrderName, str], _WriteQueue] = {}

    def commit(self, order: OrderName, entry: Entry) -> asyncio.Future[Place]:
        """Where the entry lies, once it is durable. While the store is unavailable it waits."""
        waiting = _Waiting(entry, weight_of(entry), asyncio.get_running_loop().create_future())
        key = (order, entry.body.kind)
        if (queue := self._queues.get(key)) is None:
            queue = self._queues[key] = _WriteQueue()
            queue.writer = asyncio.create_task(self._serve(key, queue))
        queue.waiting.append(waiting)
        return waiting.place

    def hurry(self) -> None:
        """Nothing else is about to finish, so there is nothing to wait for."""
        for queue in self._queues.values():
            if queue.waiting:
                queue.hurry.set()

    async def _serve(self, key: tuple[OrderName, str], queue: _WriteQueue) -> None:
        loop = asyncio.get_running_loop()
        while queue.waiting:
            due = loop.time() + GATHER_SECONDS
            await self._write(key[0], _one_segment_of(queue.waiting))
            queue.hurry.clear()
            if self._more_is_coming() and sum(each.weight for each in queue.waiting) < MAX_SEGMENT_BYTES:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(due):
                        await queue.hurry.wait()
        del self._queues[key]

    async def _write(self, order: OrderName, group: list[_Waiting]) -> None:
        entries = tuple(each.entry for each in group)
        segment = Segment(order=order.digest, nonce=self._nonce(), entries=entries)
        digest = await self._put(order, segment)
        if entries[0].attempt.next is not None:
            self._inputs.keep(order, digest, segment, sum(each.weight for each in group))
        for number, each in enumerate(group):
            if not each.place.done():
                each.place.set_result(Place(digest, number))

    async def _put(self, order: OrderName, segment: Segment) -> Digest:
        """The same bytes each time, so a write whose reply was lost is not doubled."""
        loop, pause = asyncio.get_running_loop(), 0.0
        while True:
            try:
                return await loop.run_in_executor(
                    self._executor, self._inputs.segments_of(order).put, segment
                )
            except Exception:
                if not pause:
                    log.warning("store_away", exc_info=True, extra={"run": order.run})
            pause = min(_LONGEST_PAUSE, pause * 2 or GATHER_SECONDS)
            await asyncio.sleep(pause)


def _one_segment_of(waiting: deque[_Waiting]) -> list[_Waiting]:
    group = [waiting.popleft()]
    room = MAX_SEGMENT_BYTES - group[0].weight
    while waiting and (room := room - waiting[0].weight) >= 0:
        group.append(waiting.popleft())
    return group
