"""All of a leader's orders that go by batch: those that runs want, and those that still have open batches."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from evalfarm_core.protocol.broker import Heartbeat, OrderName
from evalfarm_core.protocol.run_control import RunControl
from evalfarm_scheduler.batches.runner import BatchRunner
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.runtime.background import BackgroundTask
from evalfarm_storage.submissions import orders_with_open_batches


class BatchOrders:
    def __init__(self, context: Context, only: tuple[str, str] | None) -> None:
        self.runners: dict[OrderName, BatchRunner] = {}
        self._context = context
        self._inherited: list[OrderName] = []
        # Only the leader adds to the index, so reading it once a term is enough.
        self._listing = BackgroundTask(context.executor)
        self._listing.start(partial(orders_with_open_batches, context.backend, only), self._inherited.extend)

    def hear(self, heartbeat: Heartbeat, now: float) -> None:
        for status in heartbeat.batches if self.runners else ():
            if runner := self.runners.get(status.order):
                runner.tasks.hear(status, now)

    def tick(self, wanted: Mapping[OrderName, RunControl], now: float, *, stopping: bool) -> None:
        self._listing.poll(now)
        for name in () if stopping else (*wanted, *self._inherited):
            if name not in self.runners:
                self.runners[name] = BatchRunner(self._context, name, now)
        self._inherited.clear()
        for name, runner in list(self.runners.items()):
            runner.tick(wanted.get(name), now, stopping=stopping)
            if runner.is_over:
                del self.runners[name]
