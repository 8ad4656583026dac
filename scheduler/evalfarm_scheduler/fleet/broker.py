"""The real broker, behind two threads, so that a slow or absent one never holds up the scheduler."""

from __future__ import annotations

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery import Celery
from kombu import Connection, Producer
from pydantic import ValidationError

from evalfarm_core.protocol.broker import (
    EMBEDDED_BROKER,
    REPORTS,
    Batch,
    Heartbeat,
    task_for,
    transport_options,
)
from evalfarm_scheduler.fleet.deadlines import LONGEST_DELAY

_RECONNECT_SECONDS = 0.25
_WAIT_SECONDS = 0.25
_SILENT_SECONDS = 10.0
_log = logging.getLogger(__name__)


class CeleryBroker:
    def __init__(self, url: str, on_heartbeat: Callable[[], None]) -> None:
        self._url = url
        self._on_heartbeat = on_heartbeat
        self._app = Celery("evalfarm", set_as_current=False, fixups=[])
        self._app.conf.update(task_ignore_result=True, task_publish_retry=False)
        self._outbox: queue.SimpleQueue[tuple[float, Batch] | None] = queue.SimpleQueue()
        self._inbox: deque[Heartbeat] = deque()
        self._listening = threading.Event()
        self._closed = threading.Event()
        self._connected = True
        self._has_listened = False
        self._threads = [
            threading.Thread(target=self._send_all, name="scheduler-send", daemon=True),
            threading.Thread(target=self._receive_all, name="scheduler-receive", daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def connected(self) -> bool:
        return self._connected

    def send(self, batch: Batch) -> None:
        self._outbox.put((time.monotonic(), batch))

    def listen(self, listening: bool) -> None:
        if listening != self._listening.is_set():
            (self._listening.set if listening else self._listening.clear)()

    def receive(self) -> list[Heartbeat]:
        return [self._inbox.popleft() for _ in range(len(self._inbox))]

    def close(self) -> None:
        self._closed.set()
        self._listening.clear()
        self._outbox.put(None)

    def _connect(self) -> Connection:
        options = {**transport_options(self._url), "max_retries": 0}
        connection = Connection(self._url, transport_options=options)
        connection.ensure_connection(max_retries=0)
        return connection

    def _send_all(self) -> None:
        connection: Connection | None = None
        producer: Producer | None = None
        while item := self._outbox.get():
            queued, batch = item
            if time.monotonic() - queued > LONGEST_DELAY:
                continue
            try:
                if producer is None:
                    connection = self._connect()
                    producer = Producer(connection.default_channel, auto_declare=False)
                self._publish(batch, producer)
            except Exception as error:
                # It may have arrived all the same, so it is left to expire like any lost batch.
                _log.warning("batch_not_sent", extra={"batch": batch.id, "error": type(error).__name__})
                _discard(connection)
                connection = producer = None
        _discard(connection)

    def _publish(self, batch: Batch, producer: Producer) -> None:
        task, pool = task_for(batch.role), batch.pool or "none"
        summary = f"run {batch.order.run}: {len(batch.jobs)} {batch.role or 'check'} jobs, pool {pool}"
        message = self._app.amqp.as_task_v2(
            batch.id, task, args=(batch.model_dump(mode="json"),), argsrepr=summary, ignore_result=True
        )
        # The nameless exchange needs no bindings, which a Redis that has lost its contents would lack.
        producer.publish(
            message.body,
            exchange="",
            routing_key=task,
            serializer="json",
            headers=message.headers,
            retry=False,
            **message.properties,
        )

    def _receive_all(self) -> None:
        while not self._closed.is_set():
            if not self._listening.wait(_WAIT_SECONDS):
                continue
            connection = None
            try:
                connection = self._connect()
                self._consume(connection.SimpleQueue(REPORTS, no_ack=True))
            except Exception as error:
                if self._connected:
                    _log.warning("broker_unreachable", extra={"error": type(error).__name__})
                self._connected = False
                self._closed.wait(_RECONNECT_SECONDS)
            finally:
                _discard(connection)

    def _consume(self, heartbeats: Any) -> None:
        if not self._has_listened and not self._url.startswith(EMBEDDED_BROKER):
            # Old heartbeats may have piled up for days. Nothing is lost by dropping them: their results
            # are in the store, and new heartbeats list the calls that are still running.
            heartbeats.clear()
        self._has_listened = self._connected = True
        heard = time.monotonic()
        # A dead connection looks just like an empty queue, so a long silence means reconnecting.
        while self._listening.is_set() and time.monotonic() - heard < _SILENT_SECONDS:
            try:
                self._inbox.append(Heartbeat.model_validate_json(heartbeats.get(timeout=_WAIT_SECONDS).body))
            except queue.Empty:
                continue
            except ValidationError:
                _log.warning("report_unreadable")
                continue
            heard = time.monotonic()
            self._on_heartbeat()


def _discard(connection: Connection | None) -> None:
    if connection is not None:
        with suppress(Exception):
            connection.release()
