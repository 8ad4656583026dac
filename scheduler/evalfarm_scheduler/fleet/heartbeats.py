"""Passing what workers report, and what they fail to, on to the pools and orders that it concerns."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from evalfarm_core.model.jobs import PROBE, Attempt
from evalfarm_core.model.roles import Model
from evalfarm_core.protocol.broker import BatchStatus, Heartbeat, OrderName
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders import pause_reasons
from evalfarm_scheduler.orders.execution import OrderWork
from evalfarm_scheduler.orders.lifecycle import Tended
from evalfarm_scheduler.work import Call, Flight, Load

_log = logging.getLogger(__name__)


class Intake:
    def __init__(self, context: Context, orders: Mapping[OrderName, Tended]) -> None:
        self._context = context
        self._fleet = context.fleet
        self._orders = orders

    def hear(self, report: Heartbeat, now: float) -> None:
        latest = self._fleet.hear(report, now, self._context.wall_clock())
        for news in report.batches:
            flight = self._fleet.flights.get(news.id)
            if flight:
                self._fleet.claim(flight, report.worker)
            if news.limits and (latest or (flight and news.attempts)):
                self._context.pools.named(news.pool).hear(news.limits, now)
            if flight and not news.attempts:
                continue
            tended = self._orders.get(news.order)
            # Whatever is stored for an order that is not loaded is found when it is.
            if tended is None or (work := tended.work) is None:
                continue
            try:
                self._land_all(work, news, flight if flight and flight.worker == report.worker else None, now)
                if latest and flight is None:
                    self._adopt(work, news, report.worker, now)
            except Exception as error:
                tended.drop(error)
                self.forget(tended.name, now)
        if latest:
            self._fleet.check_names(report, now)

    def write_off_losses(self, now: float) -> None:
        for flight, calls, with_worker in self._fleet.losses(now):
            _log.warning(
                "batch_lost", extra={"run": flight.order.run, "batch": flight.id, "jobs": len(calls)}
            )
            work = self._orders[flight.order].work
            for call in calls:
                self._fleet.land(flight, call)
                flight.pool.land(call, None, now)
                if work:
                    work.lose(call, with_worker=with_worker)

    def forget(self, order: OrderName, now: float) -> None:
        for flight in [flight for flight in self._fleet.flights.values() if flight.order == order]:
            for call in list(flight.calls.values()):
                self._fleet.land(flight, call)
                flight.pool.land(call, None, now)

    def _land_all(self, work: OrderWork, news: BatchStatus, flight: Flight | None, now: float) -> None:
        pool = self._context.pools.named(news.pool)
        for attempt in news.attempts:
            call = flight.calls.get(attempt.episode) if flight else None
            if flight and call:
                self._fleet.land(flight, call)
                pool.land(call, attempt, now)
            if work.hear(attempt, news.id, call, now):
                cost = work.budget.cost(attempt.role, attempt.input_tokens, attempt.output_tokens)
                pool.counts.add(attempt, cost)
            if attempt.outcome == "blocked" and call and call.ticket and call.ticket.model:
                self._block(attempt, call.ticket.model, call.stamp.sent)

    def _adopt(self, work: OrderWork, news: BatchStatus, worker: str, now: float) -> None:
        """Wait for calls that an earlier scheduler sent, or that were given up too soon."""
        flight = Flight(news.id, work.name, self._context.pools.named(news.pool), now, worker=worker)
        for episode in news.running:
            if episode != PROBE and work.tally.is_open(episode) and episode not in work.backlog.out:
                ticket = work.backlog.tickets.get(episode)
                worst_cost = (ticket and work.budget.worst_cost(ticket)) or work.budget.dearest
                call = Call(episode, ticket, news.id, news.role, Load(), flight.pool.stamp(now), worst_cost)
                flight.calls[episode] = call
                work.adopt(call)
        if flight.calls:
            self._fleet.launch(flight)

    def _block(self, attempt: Attempt, refused: Model, sent: float) -> None:
        """Pause each run that would meet the same answer, unless it was resumed after the call left."""
        for tended in self._orders.values():
            if tended.work is None or tended.work.tally.is_complete or sent < tended.resumed:
                continue
            models = sorted(tended.work.order.all_models(), key=lambda each: each[0] != attempt.role)
            for role, model in models:
                if (model.provider, model.base_url, model.name) == (
                    refused.provider,
                    refused.base_url,
                    refused.name,
                ):
                    tended.pause(pause_reasons.blocked(attempt.code, role, model, self._context.settings))
