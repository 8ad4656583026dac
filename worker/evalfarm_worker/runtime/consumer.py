"""Celery's worker, adapted: it takes a batch only if it has room, reconnects quickly and stops on request."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from celery.concurrency.thread import TaskPool
from celery.exceptions import WorkerShutdown
from celery.worker import WorkController, state
from celery.worker.consumer import Consumer
from celery.worker.request import Request

from evalfarm_core.protocol.broker import ACT, JUDGE
from evalfarm_core.threads import DaemonThreads
from evalfarm_worker.app import celery_app, connection_options

log = logging.getLogger(__name__)

_RECONNECT_SECONDS = 0.2
_LOOK_UP_SECONDS = 0.05
_LOOK_FOR_ROOM_SECONDS = 0.005
_EVENT_HEARTBEAT_SECONDS = 2.0
# Redis answers a wait for a message within a second, if only to say that there is none.
_SILENT_BROKER_SECONDS = 10
_SPARE_THREADS = 256


@dataclass
class ConsumerControl:
    """How the service steers the consumer."""

    work: Callable[[Any], dict[str, int]]
    has_room: Callable[[], bool]
    ready: threading.Event = field(default_factory=threading.Event)
    closed: threading.Event = field(default_factory=threading.Event)


def celery_worker(broker: str, name: str, max_in_flight: int, control: ConsumerControl) -> Any:
    """Its `start()` returns once `control.closed` is set and every task has ended."""
    app: Any = celery_app(broker)
    app.conf.broker_transport_options = connection_options(broker)
    app.consumer_control = control

    def run(batch: Any) -> dict[str, int]:
        return control.work(batch)

    for task in (ACT, JUDGE):
        app.task(name=task, shared=False, lazy=False, Request=_BatchRequest)(run)
    return WorkController(
        app=app,
        hostname=name,
        pool_cls=_Pool,
        consumer_cls=_Consumer,
        concurrency=max_in_flight,
        # Celery's event loop is global to the process, and is not woken by what pool threads ask of it.
        use_eventloop=False,
        without_gossip=True,
        without_mingle=True,
        # Celery's own heartbeat retries while it holds the lock on events, which delays reconnecting.
        without_heartbeat=True,
    )


class _BatchRequest(Request):
    @property
    def argsrepr(self) -> str:
        """What Flower lists."""
        try:
            batch = self.args[0]
            run, jobs = batch["order"]["run"], len(batch["jobs"])
            return f"run={run} role={batch.get('role')} pool={batch['pool']} jobs={jobs}"
        except (LookupError, TypeError, AttributeError):
            return "not a batch"


class _Pool(TaskPool):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.executor = DaemonThreads("evalfarm-task", self.limit + _SPARE_THREADS)

    def on_apply(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        def in_our_app(*arguments: Any, **named: Any) -> Any:
            # Celery looks a task up in the thread's current app, and ours is not the process's default.
            self.app.set_current()
            return target(*arguments, **named)

        return super().on_apply(in_our_app, *args, **kwargs)


class _Consumer(Consumer):
    app: Any
    connection: Any
    event_dispatcher: Any

    def ensure_connected(self, conn: Any) -> Any:
        warned = False
        while True:
            try:
                conn.ensure_connection(max_retries=0)  # `connect` would sleep for two seconds and retry.
            except Exception as error:
                if not warned:
                    log.warning("broker_away", extra={"error": type(error).__name__})
                warned = True
            else:
                self.first_connection_attempt = False
                return conn
            if self.app.consumer_control.closed.wait(_RECONNECT_SECONDS):
                raise WorkerShutdown(0)

    def loop(self, _: Any, connection: Any, consumer: Any, *__: Any) -> None:
        control: ConsumerControl = self.app.consumer_control
        flow = _FlowControl(consumer.channel, control)
        consumer.on_message = self.create_task_handler()
        consumer.consume()
        self.on_ready()
        control.ready.set()
        self._beat("worker-online")
        last_beat = time.monotonic()
        while not control.closed.is_set() or flow.is_waiting:
            state.maybe_shutdown()
            self.perform_pending_operations()
            with suppress(TimeoutError):
                connection.drain_events(
                    timeout=_LOOK_UP_SECONDS if control.has_room() else _LOOK_FOR_ROOM_SECONDS
                )
            flow.check_broker()
            if time.monotonic() - last_beat >= _EVENT_HEARTBEAT_SECONDS:
                self._beat("worker-heartbeat")
                last_beat = time.monotonic()
        self._beat("worker-offline")
        raise WorkerShutdown(0)

    def _beat(self, event: str) -> None:
        if self.event_dispatcher:
            self.event_dispatcher.send(
                event,
                freq=_EVENT_HEARTBEAT_SECONDS,
                active=len(state.active_requests),
                processed=state.all_total_count[0],
                **state.SOFTWARE_INFO,
            )


class _FlowControl:
    """Lets the channel ask for a message only while there is room, so that others get the rest."""

    def __init__(self, channel: Any, control: ConsumerControl) -> None:
        self._channel, self._control = channel, control
        self._answered = time.monotonic()
        channel.qos.can_consume = self._is_open

    @property
    def is_waiting(self) -> bool:
        """Whether Redis has been asked for a message. Its answer must be read, or that message is lost."""
        return bool(getattr(self._channel, "_in_poll", False))

    def check_broker(self) -> None:
        if self.is_waiting and time.monotonic() - self._answered > _SILENT_BROKER_SECONDS:
            raise ConnectionError("The broker has gone silent.")

    def _is_open(self) -> bool:
        if self.is_waiting:
            return True
        self._answered = time.monotonic()
        return self._control.has_room() and not self._control.closed.is_set()
