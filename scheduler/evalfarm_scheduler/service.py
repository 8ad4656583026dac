"""The scheduler with real clocks, threads and broker."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from random import Random

from evalfarm_core.protocol.broker import EMBEDDED_BROKER
from evalfarm_core.settings.schema import Settings
from evalfarm_core.threads import DaemonThreads
from evalfarm_scheduler.fleet.broker import CeleryBroker
from evalfarm_scheduler.runtime.processes import this_process
from evalfarm_scheduler.scheduler import LISTEN_SECONDS, Scheduler
from evalfarm_storage.backend import Backend
from evalfarm_storage.prefetch import prefetched

_STORE_THREADS = 16
_BUSY_SECONDS = 0.02
_IDLE_SECONDS = 0.05
_log = logging.getLogger(__name__)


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
        threads = DaemonThreads("scheduler-store", _STORE_THREADS, wake.set)
        lease_thread = DaemonThreads("scheduler-lease", 1, wake.set)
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
            threads.shutdown(wait=False)
            lease_thread.shutdown(wait=False)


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
