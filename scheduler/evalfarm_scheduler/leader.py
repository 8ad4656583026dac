"""One term as the leading scheduler. All of this is thrown away if another has led in between."""

from __future__ import annotations

import math
from functools import partial

from evalfarm_core.protocol.broker import OrderName
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.dispatch import Dispatch
from evalfarm_scheduler.fleet.heartbeats import Intake
from evalfarm_scheduler.orders.lifecycle import Tended
from evalfarm_scheduler.runtime.background import Errand
from evalfarm_scheduler.runtime.open_runs import Board, Wishes

_STATUS_SECONDS = 2.0
_LOSSES_SECONDS = 0.25
_ABSENCE_SECONDS = 1.5


class Leader:
    def __init__(self, context: Context, only: tuple[str, str] | None, now: float) -> None:
        self.context = context
        self.orders: dict[OrderName, Tended] = {}
        self._board = Board(context, only)
        self._intake = Intake(context, self.orders)
        self._reading = Errand(context.executor)
        self._posting = Errand(context.executor)
        self._wishes: Wishes | None = None
        self._inherited: set[OrderName] = set()
        self._ticked = now
        self._read_due = self._losses_due = now
        self._post_due = math.inf if only else now + 0.6

    def tick(self, now: float, *, stopping: bool) -> None:
        self._listen(now)
        self._direct(now, stopping=stopping)
        for name, tended in self.orders.items():
            if not tended.tick(now):
                self._intake.forget(name, now)
        # Without the store, a pause could not be seen and a result could not be kept.
        if self.context.broker.connected and not self._reading.failing:
            Dispatch(self.context, now).run(list(self.orders.values()))
        for name, tended in list(self.orders.items()):
            tended.publish(now)
            if tended.is_over:
                del self.orders[name]
        self._posting.poll(now)
        if now >= self._post_due and not self._posting.busy:
            self._post_due = now + _STATUS_SECONDS
            works = [tended.work for tended in self.orders.values() if tended.work and tended.sending]
            self._posting.start(partial(self._board.post, self._board.status(works, now)))

    def _listen(self, now: float) -> None:
        context = self.context
        if (away := now - self._ticked) > _ABSENCE_SECONDS:
            # Frozen, or without the store: that time says nothing of workers or providers.
            for tended in self.orders.values():
                tended.started = now
            context.staffed_at = now
        if away > _ABSENCE_SECONDS or not context.broker.connected:
            context.fleet.deafened(now)
        self._ticked = now
        for report in context.broker.receive():
            self._intake.hear(report, now)
        if now >= self._losses_due:
            self._losses_due = now + _LOSSES_SECONDS
            self._intake.write_off_losses(now)
            if context.fleet.alive(now):
                context.staffed_at = now

    def _direct(self, now: float, *, stopping: bool) -> None:
        self._reading.poll(now)
        if now >= self._read_due and not self._reading.busy and not stopping:
            self._read_due = now + self.context.backend.poll_seconds
            self._reading.start(partial(self._board.read, self._wishes or {}), self._on_read)
        wishes = {} if stopping else self._wishes or {}
        for name, tended in self.orders.items():
            tended.direct(wishes.get(name), now)
        for name, control in wishes.items():
            if name not in self.orders:
                self.orders[name] = Tended(self.context, name, now, inherited=name in self._inherited)
                self.orders[name].direct(control, now)

    def _on_read(self, wishes: Wishes) -> None:
        if self._wishes is None:
            self._inherited = set(wishes)
        self._wishes = wishes
