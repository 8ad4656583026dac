"""Reads the orders that open runs want done, and publishes the fleet's status."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable
from functools import partial

from evalfarm_core.errors import Damaged, EvalfarmError, Unreachable
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.fleet_status import FleetStatus, PoolStatus
from evalfarm_core.protocol.run_control import RunControl
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders.execution import OrderWork
from evalfarm_storage.open_runs import FLEET_REF, open_runs, run_ref
from evalfarm_storage.store import FARM, Store

Wishes = dict[OrderName, RunControl]
_log = logging.getLogger(__name__)


class Board:
    """Each method but `status` waits for the store."""

    def __init__(self, context: Context, only: tuple[str, str] | None) -> None:
        self._context = context
        self._only = only
        self._unreadable: set[tuple[str, str]] = set()

    def read(self, before: Wishes) -> Wishes:
        runs = dict.fromkeys((run.project, run.run) for run in open_runs(self._context.backend))
        wanted = [run for run in runs if self._only in (None, run)]
        self._unreadable.intersection_update(wanted)
        read_many = self._context.read_many if len(wanted) > 4 else map
        wishes: Wishes = {}
        for found in read_many(partial(self._read_run, before), wanted):
            wishes |= found
        return wishes

    def post(self, status: FleetStatus) -> None:
        farm = Store(self._context.backend, FARM)
        try:
            farm.update_ref(FLEET_REF, FleetStatus, lambda _: status)
        except Damaged:
            farm.delete_ref(FLEET_REF)

    def status(self, works: Iterable[OrderWork], now: float) -> FleetStatus:
        context, backlogs = self._context, Counter[str]()
        for work in works:
            backlog = work.backlog
            backlogs.update(each.pool.name for each in backlog.tickets.values() if each.state != "out")
            firsts = [model for role, model in work.order.all_models() if role == work.first_role]
            for model in firsts:
                backlogs[context.pools.of(model).name] += backlog.unbegun // len(firsts)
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
            for pool in context.pools
        )
        alive = context.fleet.alive(now)
        most = sum(worker.max_in_flight for worker in alive)
        return FleetStatus(updated=context.wall_clock(), workers=len(alive), max_in_flight=most, pools=pools)

    def _read_run(self, before: Wishes, run: tuple[str, str]) -> Wishes:
        project, run_id = run
        try:
            held = Store(self._context.backend, project).read_ref(run_ref(run_id), RunControl)
        except Unreachable:
            return {name: control for name, control in before.items() if (name.project, name.run) == run}
        except EvalfarmError as error:
            if run not in self._unreadable:
                self._unreadable.add(run)
                _log.error("run_unreadable", extra={"project": project, "run": run_id, "code": error.code})
            return {}
        if held is None or (assignment := held.value.assignment) is None:
            return {}
        name = OrderName(project=project, run=run_id, number=assignment.number, digest=assignment.order)
        return {name: held.value}
