"""Says what a running order is waiting for, for its progress."""

from __future__ import annotations

import math

from evalfarm_core.model.failure_codes import cause_of
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders.execution import OrderExecution
from evalfarm_scheduler.pacing.endpoints import Endpoint


def waiting_for(context: Context, work: OrderExecution, now: float) -> str:
    queue = work.queue
    if work.waits_for_store(now):
        return "the store"
    if not context.broker.connected:
        return "the broker"
    if not context.fleet.alive(now):
        return "workers: none is running"
    if not work.has_searched:
        return "heartbeats about the calls that were in flight"
    if queue.next_isolated:
        return "a job that is tried alone, since its workers were lost"
    ready = [lane for lane in queue.lanes.values() if lane.head or queue.waits_for_outage(lane)]
    for lane in sorted(ready, key=lambda lane: lane.role == work.first_role):
        if obstacle := _obstacle(lane.endpoint, now):
            return obstacle
    for lane, health in work.retries.lanes.items():
        if health.is_failing:
            return (
                f"pool {lane.endpoint.pool.name} to answer the {lane.role}: its latest calls have all failed"
            )
    if ready and context.fleet.room(now) <= 0:
        return "workers: all are busy"
    if queue.in_flight or not queue.jobs:
        return "replies"
    seconds = math.ceil(queue.next_retry - now) if queue.next_retry else 0
    return "failed calls to be tried again" + (f": the next in {seconds} s" if seconds > 1 else "")


def _obstacle(endpoint: Endpoint, now: float) -> str:
    name, failure = endpoint.pool.name, endpoint.failure
    if endpoint.breaker.state == "open":
        return f"pool {name} to answer again" + (f": {cause_of(failure.code)}" if failure else "")
    if endpoint.breaker.state == "checking":
        return f"a check that pool {name} still answers"
    return endpoint.pool.obstacle(now)
