"""What jobs read from the store, kept in a bounded amount of memory and read once however many ask."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import Executor
from typing import Any, TypeVar

from cachetools import LRUCache

from evalfarm_core.errors import Damaged, EvalfarmError
from evalfarm_core.model.results import Segment
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_storage.backend import Backend
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store
from evalfarm_worker.outcomes import NoResult

T = TypeVar("T", bound=Stored)

CACHE_BYTES = 40 * 2**20
_BYTES_AN_OBJECT = 600
# A job needs its order, revision and cases together, however large they are.
_FEWEST_KEPT = 4


def weight_of(record: Record) -> int:
    """About the bytes of memory that the record takes."""
    text = record.model_dump_json()
    # Python keeps other text than ASCII in wider characters, and once more as UTF-8.
    return len(text) * (1 if text.isascii() else 4) + _BYTES_AN_OBJECT * text.count('{"')


class Cache:
    """An LRU cache that shares one load among concurrent readers. It belongs to one event loop."""

    def __init__(self, executor: Executor, most_bytes: int) -> None:
        self._executor = executor
        self._kept: LRUCache[Hashable, tuple[Any, int]] = LRUCache(
            most_bytes, getsizeof=lambda kept: min(kept[1], most_bytes // _FEWEST_KEPT)
        )
        self._loading: dict[Hashable, asyncio.Future[Any]] = {}

    @property
    def bytes(self) -> float:
        return self._kept.currsize

    async def get(self, key: Hashable, load: Callable[[], T]) -> T:
        value: T
        if key in self._kept:
            value = self._kept[key][0]
            return value
        if key not in self._loading:
            loading = asyncio.get_running_loop().run_in_executor(self._executor, _weighed, load)
            loading.add_done_callback(lambda done: self._loaded(key, done))
            self._loading[key] = loading
        value, _ = await asyncio.shield(self._loading[key])
        return value

    def __contains__(self, key: Hashable) -> bool:
        return key in self._kept

    def put(self, key: Hashable, value: Stored, weight: int) -> None:
        self._kept[key] = value, weight

    def _loaded(self, key: Hashable, done: asyncio.Future[Any]) -> None:
        del self._loading[key]
        if not done.cancelled() and not done.exception():
            self.put(key, *done.result())


def _weighed(load: Callable[[], T]) -> tuple[T, int]:
    value = load()
    return value, weight_of(value)


class Inputs:
    """Reading raises `NoResult`: damage ends the job, but an unavailable store costs it no attempt."""

    def __init__(self, backend: Backend, executor: Executor, cache_bytes: int = CACHE_BYTES) -> None:
        self._backend = backend
        # Two caches, so that a flood of long replies cannot push out the cases.
        self._objects = Cache(executor, cache_bytes)
        self._segments = Cache(executor, cache_bytes)

    async def get(self, order: OrderName, digest: Digest, kind: type[T]) -> T:
        key = (order.project, digest, kind)
        return await read_cached(
            self._objects, key, lambda: Store(self._backend, order.project).get(digest, kind)
        )

    async def segment(self, order: OrderName, digest: Digest) -> Segment:
        return await read_cached(
            self._segments, (order.project, digest), lambda: self.segments_of(order).get(digest)
        )

    def segments_of(self, order: OrderName) -> Segments:
        return Segments(Store(self._backend, order.project), order.run, order.number)

    def keep(self, order: OrderName, digest: Digest, segment: Segment, weight: int) -> None:
        self._segments.put((order.project, digest), segment, weight)


async def read_cached(cache: Cache, key: Hashable, load: Callable[[], T]) -> T:
    try:
        return await cache.get(key, load)
    except Damaged as error:
        raise NoResult("impossible", "damaged_input", error.message) from None
    except (EvalfarmError, OSError):
        raise NoResult("returned", "store_away") from None
