"""A worker: Celery hands it batches, and it calls, stores and reports."""

from __future__ import annotations

import logging
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from pydantic import ValidationError

from evalfarm_core.errors import EvalfarmError
from evalfarm_core.logs import log_to_stderr
from evalfarm_core.protocol.broker import Batch
from evalfarm_core.settings.schema import Settings
from evalfarm_storage.backend import Backend
from evalfarm_storage.store import Store
from evalfarm_worker.engine import Engine
from evalfarm_worker.runtime.consumer import ConsumerControl, celery_worker
from evalfarm_worker.runtime.heartbeat_sender import HeartbeatSender
from evalfarm_worker.runtime.held_jobs import HeldJobs

log = logging.getLogger(__name__)

_STEP_SECONDS = 5
"""The longest that any one part is given to start or to stop."""
_POLL_SECONDS = 0.005


class Worker:
    def __init__(
        self, broker: str, backend: Backend, settings: Callable[[], Settings], *, max_in_flight: int = 256
    ) -> None:
        """`settings` is asked once for each batch."""
        self._broker, self._backend, self._settings = broker, backend, settings
        self._max_in_flight = max_in_flight
        self._instance: _Instance | None = None

    def run(self) -> None:
        """Work until SIGTERM or SIGINT, then finish the calls in flight. A second signal abandons them."""
        log_to_stderr()
        signals: list[int] = []
        before = {
            number: signal.signal(number, lambda received, _: signals.append(received))
            for number in (signal.SIGTERM, signal.SIGINT)
        }
        try:
            instance = self._begin()
            log.info("worker_started", extra={"worker": instance.name, "max_in_flight": self._max_in_flight})
            while not signals and instance.is_consuming:
                time.sleep(0.05)
            log.info("worker_draining", extra={"worker": instance.name})
            instance.end(must_abandon=lambda: len(signals) > 1)
            log.info("worker_stopped", extra={"worker": instance.name})
        finally:
            self._instance = None
            for number, handler in before.items():
                signal.signal(number, handler)
        if instance.crashed:
            raise EvalfarmError("The worker stopped by itself. Its log names the error; start it again.")

    def start(self) -> None:
        """Work on background threads. Does nothing to a worker that is running."""
        if self._instance is None:
            self._begin().wait_until_ready()

    def stop(self, grace: float = 0.5) -> None:
        """Calls in flight get `grace` seconds, and are then handed back. What has finished is stored."""
        instance, self._instance = self._instance, None
        if instance:
            deadline = time.monotonic() + grace
            instance.end(must_abandon=lambda: time.monotonic() >= deadline)

    def _begin(self) -> _Instance:
        self._instance = _Instance(self._broker, self._backend, self._settings, self._max_in_flight)
        return self._instance


class _Instance:
    """The worker's threads from one start to the next stop, under a name of their own."""

    def __init__(
        self, broker: str, backend: Backend, settings: Callable[[], Settings], max_in_flight: int
    ) -> None:
        self.name = f"evalfarm-{os.getpid()}-{secrets.token_hex(3)}@{socket.gethostname()}"
        self.crashed = self._warned = False
        self._backend, self._read_settings, self._last_settings = backend, settings, settings()
        self._held = held = HeldJobs(self.name, max_in_flight)
        self._engine = Engine(backend, held, max_in_flight)
        self._heartbeats = HeartbeatSender(broker, held)
        self._control = ConsumerControl(self._work, lambda: held.has_room)
        self._celery = celery_worker(broker, self.name, max_in_flight, self._control)
        self._consumer = threading.Thread(target=self._consume, name="evalfarm-consumer", daemon=True)
        self._engine.start()
        self._consumer.start()
        self._heartbeats.start()

    @property
    def is_consuming(self) -> bool:
        return self._consumer.is_alive()

    def wait_until_ready(self) -> None:
        self._control.ready.wait(_STEP_SECONDS)

    def end(self, must_abandon: Callable[[], bool]) -> None:
        self._engine.drain()
        self._held.drain()
        self._control.closed.set()
        try:
            _wait(lambda: not self._held.holds_jobs or must_abandon())
        finally:
            # Also on Ctrl-C, since tasks that still wait would keep the process alive.
            self._engine.abandon_calls()
            # A store that is unavailable would keep the last results, and their tasks, waiting for ever.
            self._consumer.join(_STEP_SECONDS)
            self._engine.stop(_STEP_SECONDS)
            self._heartbeats.stop(_STEP_SECONDS)

    def _consume(self) -> None:
        try:
            self._celery.start()
        finally:
            self.crashed = self._celery.exitcode != 0
            self._control.ready.set()
            self._celery.app.close()

    def _work(self, value: Any) -> dict[str, int]:
        """The body of both tasks. Flower shows what it returns."""
        try:
            batch = Batch.model_validate(value)
            Store(self._backend, batch.order.project)
        except (ValidationError, EvalfarmError):
            log.error("unreadable_batch")
            return {"unreadable": 1}
        settings = self._settings()
        if not self._held.take(batch):
            return {"doubled": len(batch.jobs)}
        try:
            return self._engine.submit(batch, settings).result()
        except CancelledError:
            return {"abandoned": len(batch.jobs)}

    def _settings(self) -> Settings:
        """A file that someone is editing must not fail a run, so the last good settings stand in."""
        try:
            self._last_settings, self._warned = self._read_settings(), False
        except Exception as error:
            if not self._warned:
                log.warning("settings_unreadable", extra={"error": type(error).__name__})
            self._warned = True
        return self._last_settings


def _wait(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(_POLL_SECONDS)
