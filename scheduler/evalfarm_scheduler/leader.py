"""One term as the leading scheduler. Its state is discarded if another scheduler has led since."""

from __future__ import annotations

import math
from functools import partial

from evalfarm_core.protocol.broker import OrderName
from evalfarm_scheduler import status
from evalfarm_scheduler.batches.orders import BatchOrders
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.dispatch import Dispatch
from evalfarm_scheduler.heartbeats import HeartbeatRouter
from evalfarm_scheduler.orders.runner import OrderRunner
from evalfarm_scheduler.runtime.background import BackgroundTask
from evalfarm_scheduler.runtime.open_runs import OpenRunReader, WantedOrders
from evalfarm_storage.changes import IDLE_STATUS_SECONDS

_STATUS_SECONDS = 2.0
_LOSSES_SECONDS = 0.25


class Leader:
    def __init__(self, context: Context, only: tuple[str, str] | None, now: float) -> None:
        self.context = context
        self.runners: dict[OrderName, OrderRunner] = {}
        self.batches = BatchOrders(context, only)
        self._open_runs = OpenRunReader(context.backend, context.read_many, only)
        self._heartbeats = HeartbeatRouter(context, self.runners)
        self._reading = BackgroundTask(context.executor)
        self._publishing = BackgroundTask(context.executor)
        self._wanted: WantedOrders | None = None
        self._inherited: set[OrderName] = set()
        self._published = 0, -math.inf
        """The number of workers in the last status, and when it was written."""
        self._ticked = now
        self._read_due = self._losses_due = now
        self._publish_due = math.inf if only else now + 0.6

    def tick(self, now: float, *, stopping: bool, idle: bool = False) -> None:
        """`idle` means that no run is open, on a store that bills each request."""
        self._listen(now)
        self._direct(now, stopping=stopping, idle=idle)
        for name, runner in self.runners.items():
            if not runner.tick(now):
                self._heartbeats.forget(name, now)
        # Without the store, a pause could not be seen and a result could not be kept.
        if self.context.broker.connected and not self._reading.failing:
            Dispatch(self.context, now).run(list(self.runners.values()))
        for name, runner in list(self.runners.items()):
            runner.publish(now)
            if runner.is_over:
                del self.runners[name]
        self._publishing.poll(now)
        if now >= self._publish_due and not self._publishing.busy:
            self._publish_due = now + _STATUS_SECONDS
            works = [runner.work for runner in self.runners.values() if runner.work and runner.sending]
            current = status.fleet_status(self.context, works, now)
            workers, at = self._published
            if not idle or current.workers != workers or now - at >= IDLE_STATUS_SECONDS:
                self._published = current.workers, now
                self._publishing.start(partial(status.publish, self.context.backend, current))

    def _listen(self, now: float) -> None:
        context = self.context
        if context.fleet.scheduler_was_absent(now - self._ticked, now):
            # The scheduler was frozen or had no lease. That time says nothing about workers or providers.
            for runner in self.runners.values():
                runner.restart_timers(now)
        if not context.broker.connected:
            context.fleet.reception_broke(now)
        self._ticked = now
        for heartbeat in context.broker.receive():
            self._heartbeats.receive(heartbeat, now)
            self.batches.hear(heartbeat, now)
        for pool in context.endpoints.pools:
            pool.tick(now)
        if now >= self._losses_due:
            self._losses_due = now + _LOSSES_SECONDS
            self._heartbeats.write_off_losses(now)

    def _direct(self, now: float, *, stopping: bool, idle: bool) -> None:
        self._reading.poll(now)
        if idle:
            self._wanted = {}
        elif now >= self._read_due and not self._reading.busy and not stopping:
            self._read_due = now + self.context.backend.poll_seconds
            self._reading.start(partial(self._open_runs.read, self._wanted or {}), self._on_read)
        wanted = {} if stopping else self._wanted or {}
        self.batches.tick({name: each for name, each in wanted.items() if each.batch}, now, stopping=stopping)
        for name, runner in self.runners.items():
            runner.direct(wanted.get(name), now)
        for name, control in wanted.items():
            if name not in self.runners and not control.batch:
                self.runners[name] = OrderRunner(self.context, name, now, inherited=name in self._inherited)
                self.runners[name].direct(control, now)

    def _on_read(self, wanted: WantedOrders) -> None:
        if self._wanted is None:
            self._inherited = set(wanted)
        self._wanted = wanted
