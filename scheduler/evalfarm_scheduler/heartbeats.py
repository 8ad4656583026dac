"""Passes the contents of heartbeats, and the losses that their absence shows, to pools and orders."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.protocol.broker import BatchStatus, Heartbeat, Limits, OrderName
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.fleet.workers import SentBatch
from evalfarm_scheduler.open_jobs import SentCall
from evalfarm_scheduler.orders.execution import OrderExecution
from evalfarm_scheduler.orders.runner import OrderRunner

_log = logging.getLogger(__name__)


class HeartbeatRouter:
    def __init__(self, context: Context, runners: Mapping[OrderName, OrderRunner]) -> None:
        self._context = context
        self._fleet = context.fleet
        self._runners = runners

    def receive(self, heartbeat: Heartbeat, now: float) -> None:
        is_latest = self._fleet.hear(heartbeat, now, self._context.wall_clock())
        for status in heartbeat.batches:
            batch = self._fleet.batches.get(status.id)
            self._fleet.acknowledge(status, heartbeat.worker, now)
            if status.limits and (is_latest or (batch and status.attempts)):
                self._note_limits(status, status.limits, batch, now)
            if batch and not status.attempts:
                continue
            runner = self._runners.get(status.order)
            # Whatever is stored for an order that is not loaded is found when it is.
            if runner is None or (work := runner.work) is None:
                continue
            try:
                self._end_calls(
                    work, status, batch if batch and batch.worker == heartbeat.worker else None, now
                )
                if is_latest and batch is None:
                    self._adopt(work, status, heartbeat.worker, now)
            except Exception as error:
                runner.drop(error)
                self.forget(runner.name, now)
        if is_latest:
            self._fleet.note_unlisted(heartbeat, now)

    def write_off_losses(self, now: float) -> None:
        for batch, calls, with_worker in self._fleet.losses(now):
            _log.warning("batch_lost", extra={"run": batch.order.run, "batch": batch.id, "jobs": len(calls)})
            work = self._runners[batch.order].work
            for call in calls:
                self._end_call(batch, call, None, now)
                if work:
                    work.call_lost(call, with_worker=with_worker)

    def forget(self, order: OrderName, now: float) -> None:
        for batch in [batch for batch in self._fleet.batches.values() if batch.order == order]:
            for call in list(batch.calls.values()):
                self._end_call(batch, call, None, now)

    def _note_limits(self, status: BatchStatus, limits: Limits, batch: SentBatch | None, now: float) -> None:
        pool = self._context.endpoints.pool(status.pool)
        pool.allowance.announce(limits)
        if not limits.retry_after:
            return
        if batch is None:
            pool.hold(limits.retry_after, now)
            return
        failed = [batch.calls.get(each.episode) for each in status.attempts if each.outcome != "done"]
        # A job that is refused while others are answered waits alone.
        if not failed or not all(call and call.paced.standing == "suspect" for call in failed):
            batch.endpoint.hold(limits.retry_after, now)

    def _end_call(self, batch: SentBatch, call: SentCall, attempt: Attempt | None, now: float) -> None:
        self._fleet.remove(batch, call, now)
        batch.endpoint.ended(call.paced, attempt, now)

    def _end_calls(
        self, work: OrderExecution, status: BatchStatus, batch: SentBatch | None, now: float
    ) -> None:
        pool = self._context.endpoints.pool(status.pool)
        retry_after = (status.limits and status.limits.retry_after) or 0
        for attempt in status.attempts:
            call = batch.calls.get(attempt.episode) if batch else None
            if batch and call:
                self._end_call(batch, call, attempt, now)
            if work.receive(attempt, status.id, call, now, retry_after):
                pool.counts.add(attempt, work.budget.cost_of(attempt))

    def _adopt(self, work: OrderExecution, status: BatchStatus, worker: str, now: float) -> None:
        """Wait for calls that an earlier scheduler sent, or that were written off too soon."""
        episodes = [
            each for each in status.running if work.tally.is_open(each) and each not in work.queue.calls
        ]
        if not episodes:
            return
        endpoint = self._context.endpoints.of(
            work.order.model(status.role, episodes[0]) if status.role else None
        )
        calls = {}
        for episode in episodes:
            job = work.queue.jobs.get(episode)
            demand = job.demand if job else None
            worst_cost = (demand and work.budget.worst_cost(demand)) or work.budget.dearest
            calls[episode] = SentCall(
                episode, job, status.id, status.role, endpoint.adopt(demand, now), worst_cost
            )
            work.call_adopted(calls[episode])
        self._fleet.add(SentBatch(status.id, work.name, endpoint, now, calls, worker=worker))
