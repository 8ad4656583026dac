"""Sends heartbeats from a thread of its own, so that neither calls nor the store can delay them."""

from __future__ import annotations

import logging
import threading
import time
from contextlib import suppress
from typing import Any

from kombu import Connection, Producer
from kombu.exceptions import ChannelError

from evalfarm_core.protocol.broker import HEARTBEAT_SECONDS, REPORTS, Heartbeat
from evalfarm_worker.app import connection_options
from evalfarm_worker.runtime.held_jobs import HeldJobs

log = logging.getLogger(__name__)

MOST_UNREAD = 1000
"""With this many heartbeats in the queue no scheduler is reading, and an idle worker adds none."""
_COALESCE_SECONDS = 0.02
_RECONNECT_SECONDS = 0.2
_TRIES_WHEN_STOPPING = 3


class HeartbeatSender:
    def __init__(self, broker: str, held: HeldJobs) -> None:
        self._broker, self._held = broker, held
        self._connection: Connection | None = None
        self._producer: Any = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="evalfarm-reporter", daemon=True)

    def start(self) -> None:
        self._held.changed.set()
        self._thread.start()

    def stop(self, seconds: float) -> None:
        """Sends a last heartbeat. If that fails, the scheduler finds the results in the store."""
        self._stopping.set()
        self._held.changed.set()
        self._thread.join(seconds)

    def _run(self) -> None:
        while not self._stopping.is_set():
            changed = self._held.changed.wait(HEARTBEAT_SECONDS * 0.9 - _COALESCE_SECONDS)
            heartbeat = self._held.heartbeat()
            self._deliver(heartbeat, needed=changed or bool(heartbeat.batches))
            self._stopping.wait(_COALESCE_SECONDS)
        self._deliver(self._held.heartbeat(), needed=True)
        self._disconnect()

    def _deliver(self, heartbeat: Heartbeat, needed: bool) -> None:
        """A retry keeps its sequence number, so that the scheduler recognises a duplicate."""
        failures = last_tries = 0
        while last_tries < _TRIES_WHEN_STOPPING:
            try:
                self._publish(heartbeat, needed)
                return
            except Exception:
                self._disconnect()
                if failures == 1:
                    log.warning("reports_held_back", exc_info=True)
            if failures:
                time.sleep(_RECONNECT_SECONDS)
            failures += 1
            last_tries += self._stopping.is_set()
            heartbeat = heartbeat.model_copy(update={"clock": time.time()})

    def _publish(self, heartbeat: Heartbeat, needed: bool) -> None:
        if self._connection is None:
            self._connection = Connection(self._broker, transport_options=connection_options(self._broker))
            self._connection.ensure_connection(max_retries=0)
            self._producer = Producer(self._connection.channel())
        if needed or self._unread() < MOST_UNREAD:
            # Straight to the queue: through an exchange, a flush of Redis would take the binding
            # away, and every later heartbeat would be dropped without an error.
            self._producer.publish(
                heartbeat.model_dump_json(exclude_defaults=True),
                routing_key=REPORTS,
                content_type="text/plain",
                content_encoding="utf-8",
            )

    def _unread(self) -> int:
        try:
            return int(self._producer.channel.queue_declare(REPORTS, passive=True).message_count)
        except ChannelError:
            return 0  # Redis keeps no empty list.

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(Exception):
                connection.release()
