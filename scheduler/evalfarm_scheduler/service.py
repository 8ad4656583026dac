"""The scheduler with real clocks, threads and broker."""

from __future__ import annotations

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from random import Random
from typing import Any, TypeVar

from evalfarm_core.protocol.broker import EMBEDDED_BROKER
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.fleet.broker import CeleryBroker
from evalfarm_scheduler.runtime.processes import this_process
from evalfarm_scheduler.scheduler import LISTEN_SECONDS, Scheduler
from evalfarm_storage.backend import Backend
from evalfarm_storage.prefetch import prefetched

T = TypeVar("T")

_STORE_THREADS = 16
_BUSY_SECONDS = 0.02
_IDLE_SECONDS = 0.05
_log = logging.getLogger(__name__)


class _Threads:
    """Unlike a `ThreadPoolExecutor`'s, these do not keep the process alive while a store hangs."""

    def __init__(self, count: int, on_done: Callable[[], None]) -> None:
        self._queue: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._count = count
        self._on_done = on_done
        for _ in range(count):
            threading.Thread(target=self._serve, name="scheduler-store", daemon=True).start()

    def submit(self, work: Callable[[], T], /) -> Future[T]:
        future: Future[T] = Future()
        self._queue.put((work, future))
        return future

    def close(self) -> None:
        for _ in range(self._count):
            self._queue.put(None)

    def _serve(self) -> None:
        while item := self._queue.get():
            work, future = item
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            self._on_done()


class SchedulerService:
    def __init__(
        self,
        broker: str,
        backend: Backend,
        settings: Callable[[], Settings],
        *,
        only: tuple[str, str] | None = None,
    ) -> None:
        """`only` is the project and id of the one run to spend on."""
        self._url = broker
        self._backend = backend
        self._settings = settings
        self._only = only
        self._scheduler: Scheduler | None = None

    @property
    def leading(self) -> bool:
        return self._scheduler is not None and self._scheduler.leading

    def run(self, stop: threading.Event) -> None:
        """Serve until `stop` is set, then journal what is in flight and release the lease."""
        wake = threading.Event()
        broker = CeleryBroker(self._url, wake.set)
        threads, lease_thread = _Threads(_STORE_THREADS, wake.set), _Threads(1, wake.set)
        try:
            self._scheduler = Scheduler(
                backend=self._backend,
                broker=broker,
                settings=self._settings,
                executor=threads,
                lease_executor=lease_thread,
                clock=time.monotonic,
                wall_clock=time.time,
                random=Random(),
                only=self._only,
                read_many=prefetched,
                listen_seconds=0 if self._url.startswith(EMBEDDED_BROKER) else LISTEN_SECONDS,
                process=this_process(),
            )
            _serve(self._scheduler, stop, wake)
        finally:
            broker.close()
            threads.close()
            lease_thread.close()


def _serve(scheduler: Scheduler, stop: threading.Event, wake: threading.Event) -> None:
    while True:
        wake.clear()
        if stop.is_set():
            scheduler.stop()
        try:
            scheduler.tick()
        except Exception:
            _log.exception("scheduler_failed")
            scheduler.forget()
            time.sleep(1)
        if scheduler.stopped:
            return
        wake.wait(_BUSY_SECONDS if scheduler.busy else _IDLE_SECONDS)
