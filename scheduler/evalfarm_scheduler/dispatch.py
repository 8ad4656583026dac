"""Chooses which jobs go to the workers next, as live calls.

Within a pool, the order that has used the least of it goes first. An order that joins late starts level
with the rest, with neither a debt nor a credit for the time before. Among pools, the workers' capacity goes
to the order with the fewest calls in flight. Within an order, later steps go before new episodes.
"""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.model.jobs import Job
from evalfarm_core.protocol.broker import Batch
from evalfarm_core.protocol.run_control import PauseReason
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.fleet.workers import SentBatch
from evalfarm_scheduler.open_jobs import OpenJob, SentCall
from evalfarm_scheduler.orders.execution import OrderExecution
from evalfarm_scheduler.orders.queue import Lane
from evalfarm_scheduler.orders.runner import OrderRunner
from evalfarm_scheduler.pacing.calls import Standing

LARGEST_BATCH = 32
IMAGES_A_WORKER = 32
"""The most images of one lane in flight per worker. A call holds several copies of each in memory."""


class _Offer(NamedTuple):
    runner: OrderRunner
    work: OrderExecution
    lane: Lane
    job: OpenJob
    probe: Standing | None = None
    """The job's standing, if it is a probe."""

    @property
    def is_fresh(self) -> bool:
        return not (self.probe or self.job.job.step)


class Dispatch:
    """One round, which sends everything that may be sent now."""

    def __init__(self, context: Context, now: float) -> None:
        self._context = context
        self._now = now
        self._exhausted: set[Lane] = set()
        self._capped: dict[OrderRunner, PauseReason] = {}

    def run(self, runners: list[OrderRunner]) -> None:
        senders = [(runner, runner.work) for runner in runners if runner.sending and runner.work]
        if not senders:
            return
        for _, work in senders:
            work.top_up(self._now)
        room = self._context.fleet.room(self._now)
        while room > 0 and (offer := self._choose(senders)):
            # Each batch takes at most an equal share of the free slots, so one order cannot fill them.
            if sent := self._send(offer, min(LARGEST_BATCH, -(-room // len(senders)))):
                room -= sent
                offer.work.top_up(self._now)
            else:
                self._exhausted.add(offer.lane)
        for runner, reason in self._capped.items():
            # A call in flight may yet cost less than was reserved for it, or nothing.
            if runner.work and runner.work.is_quiet:
                runner.pause(reason)

    def _choose(self, senders: list[tuple[OrderRunner, OrderExecution]]) -> _Offer | None:
        firsts: dict[str, tuple[tuple[float, float, bool], _Offer]] = {}
        for runner, work in senders:
            for lane in work.queue.lanes.values():
                if lane not in self._exhausted and (offer := self._offer(runner, work, lane)):
                    pool = lane.endpoint.pool
                    rank = *pool.shares.rank(runner), offer.is_fresh
                    if pool.name not in firsts or rank < firsts[pool.name][0]:
                        firsts[pool.name] = rank, offer
        offers = (offer for _, offer in firsts.values())
        return min(offers, key=lambda offer: (offer.work.queue.in_flight, offer.is_fresh), default=None)

    def _offer(self, runner: OrderRunner, work: OrderExecution, lane: Lane) -> _Offer | None:
        if lane.role and lane.endpoint.may_probe(self._now) and (probe := work.probe_wanted(lane, self._now)):
            return _Offer(runner, work, lane, lane.probe(), probe)
        job = self._next_job(work, lane) if lane.endpoint.may_send(self._now) else None
        return _Offer(runner, work, lane, job) if job else None

    def _next_job(self, work: OrderExecution, lane: Lane) -> OpenJob | None:
        queue, fleet = work.queue, self._context.fleet
        if isolated := queue.next_isolated:
            # It must run alone, or a lost worker would not show which job killed it.
            is_alone = not queue.in_flight and not fleet.isolated
            return isolated if is_alone and queue.lane(isolated) is lane else None
        if fleet.isolated and _runs_isolated_job(work):
            return None
        return lane.head if work.retries.lanes[lane].may_send(lane.in_flight, self._now) else None

    def _send(self, offer: _Offer, most: int) -> int:
        context, work, lane, pool = self._context, offer.work, offer.lane, offer.lane.endpoint.pool
        batch_id = context.new_id()
        if offer.probe or offer.job.is_isolated or work.retries.lanes[lane].is_failing:
            most = 1
        job: OpenJob | None = offer.job
        jobs: list[Job] = []
        calls: list[SentCall] = []
        while job and len(calls) < most and (offer.probe or lane.endpoint.may_send(self._now)):
            if pool.allowance.is_too_large(job.demand):
                work.retries.give_up(job, "impossible", "request_too_large")
                if most == 1:
                    break
            elif call := self._start_call(offer, job, batch_id):
                jobs.append(work.tally.to_send(job.job))
                calls.append(call)
            else:
                break
            job = lane.head
        if calls:
            pool.shares.serve(offer.runner, sum(call.paced.load.seconds or 0.01 for call in calls))
            work.retries.lanes[lane].sent(self._now)
            by_episode = {call.episode: call for call in calls}
            context.fleet.add(
                SentBatch(batch_id, work.name, lane.endpoint, self._now, by_episode, offer.job.is_isolated)
            )
            expires = context.fleet.expiry(self._now, context.wall_clock())
            context.broker.send(
                Batch(
                    id=batch_id,
                    order=work.name,
                    role=lane.role,
                    pool=pool.name,
                    jobs=tuple(jobs),
                    expires=expires,
                )
            )
        return len(calls)

    def _start_call(self, offer: _Offer, job: OpenJob, batch_id: str) -> SentCall | None:
        budget, pool, demand = offer.work.budget, job.endpoint.pool, job.demand
        if demand.images and offer.lane.in_flight:
            workers = len(self._context.fleet.alive(self._now))
            if (offer.lane.in_flight + 1) * demand.images > IMAGES_A_WORKER * workers:
                return None
        worst_cost = budget.worst_cost(demand)
        if reason := budget.refusal(demand, worst_cost):
            self._capped[offer.runner] = reason
            return None
        load = pool.load(demand)
        if not budget.covers(demand, worst_cost or 0) or not pool.admits(load, self._now):
            return None
        paced = job.endpoint.send(demand, offer.probe or offer.work.retries.standing(job), load, self._now)
        call = SentCall(job.episode, job, batch_id, demand.role, paced, worst_cost or 0)
        offer.work.call_sent(call)
        return call


def _runs_isolated_job(work: OrderExecution) -> bool:
    call = next(iter(work.queue.calls.values()), None)
    return bool(call and call.job and call.job.is_isolated)
