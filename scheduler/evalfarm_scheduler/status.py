"""The fleet's status, which the leader publishes for metrics, readiness checks and `doctor`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from evalfarm_core.errors import Damaged
from evalfarm_core.protocol.fleet_status import FleetStatus, PoolStatus
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders.execution import OrderExecution
from evalfarm_storage.backend import Backend
from evalfarm_storage.open_runs import FLEET_REF
from evalfarm_storage.store import FARM, Store


def fleet_status(context: Context, works: Iterable[OrderExecution], now: float) -> FleetStatus:
    backlogs = Counter[str]()
    for work in works:
        backlogs.update(job.endpoint.pool.name for job in work.queue.jobs.values() if job.state != "sent")
        firsts = [model for role, model in work.order.all_models() if role == work.first_role]
        for model in firsts:
            backlogs[context.endpoints.of(model).pool.name] += work.feeder.unbegun // len(firsts)
    pools = tuple(
        PoolStatus(
            use=pool.use(now),
            backlog=backlogs[pool.name],
            admissible=pool.admissible(backlogs[pool.name]),
            outcomes=dict(pool.counts.outcomes),
            latency_counts=tuple(pool.counts.latency_counts),
            latency_seconds=pool.counts.latency_seconds,
            input_tokens=pool.counts.input_tokens,
            output_tokens=pool.counts.output_tokens,
            cost=pool.counts.cost,
        )
        for pool in context.endpoints.pools
    )
    alive = context.fleet.alive(now)
    most = sum(worker.max_in_flight for worker in alive)
    return FleetStatus(updated=context.wall_clock(), workers=len(alive), max_in_flight=most, pools=pools)


def publish(backend: Backend, status: FleetStatus) -> None:
    """Waits for the store."""
    farm = Store(backend, FARM)
    try:
        farm.update_ref(FLEET_REF, FleetStatus, lambda _: status)
    except Damaged:
        farm.delete_ref(FLEET_REF)
