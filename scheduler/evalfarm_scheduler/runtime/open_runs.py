"""Reads the orders that open runs want done."""

from __future__ import annotations

import logging
from functools import partial

from evalfarm_core.errors import EvalfarmError, Unreachable
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import RunControl
from evalfarm_scheduler.runtime.background import ReadMany
from evalfarm_storage.backend import Backend
from evalfarm_storage.open_runs import open_runs, run_ref
from evalfarm_storage.store import Store

WantedOrders = dict[OrderName, RunControl]
_log = logging.getLogger(__name__)


class OpenRunReader:
    """`read` waits for the store."""

    def __init__(self, backend: Backend, read_many: ReadMany, only: tuple[str, str] | None) -> None:
        self._backend = backend
        self._read_many = read_many
        self._only = only
        self._unreadable: set[tuple[str, str]] = set()

    def read(self, before: WantedOrders) -> WantedOrders:
        runs = dict.fromkeys((run.project, run.run) for run in open_runs(self._backend))
        wanted = [run for run in runs if self._only in (None, run)]
        self._unreadable.intersection_update(wanted)
        read_many = self._read_many if len(wanted) > 4 else map
        orders: WantedOrders = {}
        for found in read_many(partial(self._read_run, before), wanted):
            orders |= found
        return orders

    def _read_run(self, before: WantedOrders, run: tuple[str, str]) -> WantedOrders:
        project, run_id = run
        try:
            held = Store(self._backend, project).read_ref(run_ref(run_id), RunControl)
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
