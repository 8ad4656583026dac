"""Sends a worker's reports, on a thread of its own so that neither calls nor the store can delay them."""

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
from evalfarm_worker.runtime.heartbeat import News

log = logging.getLogger(__name__)

MOST_UNREAD = 1000
"""With this many reports in the queue no scheduler is reading, and an idle worker adds none."""
_COALESCE_SECONDS = 0.02
_RECONNECT_SECONDS = 0.2
_TRIES_WHEN_STOPPING = 3


class Reporter:
    def __init__(self, broker: str, news: News) -> None:
        self._broker, self._news = broker, news
        self._connection: Connection | None = None
        self._producer: Any = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="evalfarm-reporter", daemon=True)

    def start(self) -> None:
        self._news.fresh.set()
        self._thread.start()

    def stop(self, seconds: float) -> None:
        """Sends a last report. If the broker is away, the scheduler finds the results in the store."""
        self._stopping.set()
        self._news.fresh.set()
        self._thread.join(seconds)

    def _run(self) -> None:
        while not self._stopping.is_set():
            fresh = self._news.fresh.wait(HEARTBEAT_SECONDS * 0.9 - _COALESCE_SECONDS)
            report = self._news.report()
            self._deliver(report, needed=fresh or bool(report.batches))
            self._stopping.wait(_COALESCE_SECONDS)
        self._deliver(self._news.report(), needed=True)
        self._disconnect()

    def _deliver(self, report: Heartbeat, needed: bool) -> None:
        """A report is sent again under its own number, so one that did arrive is known for a double."""
        failures = last_tries = 0
        while last_tries < _TRIES_WHEN_STOPPING:
            try:
                self._publish(report, needed)
                return
            except Exception:
                self._disconnect()
                if failures == 1:
                    log.warning("reports_held_back", exc_info=True)
            if failures:
                time.sleep(_RECONNECT_SECONDS)
            failures += 1
            last_tries += self._stopping.is_set()
            report = report.model_copy(update={"clock": time.time()})

    def _publish(self, report: Heartbeat, needed: bool) -> None:
        if self._connection is None:
            self._connection = Connection(self._broker, transport_options=connection_options(self._broker))
            self._connection.ensure_connection(max_retries=0)
            self._producer = Producer(self._connection.channel())
        if needed or self._unread() < MOST_UNREAD:
            # Straight to the queue: through an exchange, a flush of Redis would take the binding
            # away, and every later report would be dropped without an error.
            self._producer.publish(
                report.model_dump_json(exclude_defaults=True),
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
