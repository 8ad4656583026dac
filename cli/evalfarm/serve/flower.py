"""Flower, set up in code, so that no stray FLOWER_* variable or flowerconfig.py can open it up."""

from __future__ import annotations

import asyncio
import logging
import re
import socket
import threading
from collections.abc import Callable
from typing import Any

from flower.app import Flower
from flower.options import options
from flower.urls import settings
from flower.views.monitor import Metrics
from flower.views.tasks import TASK_COLUMNS, TasksDataTable, TasksView
from tornado import web
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop, PeriodicCallback

from evalfarm.doctor.broker import shown
from evalfarm.serve.flower_events import fail_lost_tasks, with_failures
from evalfarm.serve.logins import Logins
from evalfarm_worker.app import celery_app

MAX_TASKS = 10_000
MAX_WORKERS = 500
_FORGET_WORKER_SECONDS = 300
_LARGEST_REQUEST = 256 * 1024
_COLUMNS = {"run": "Run", "role": "Role", "pool": "Pool", "jobs": "Jobs"}
_SUMMARY = re.compile(r"run=(?P<run>\S+) role=(?P<role>\S+) pool=(?P<pool>.*) jobs=(?P<jobs>\d+)", re.DOTALL)
_OPTIONS = {
    "read_only": True,
    "persistent": False,
    # Workers send events of their own accord.
    "enable_events": False,
    "max_tasks": MAX_TASKS,
    "max_workers": MAX_WORKERS,
    "purge_offline_workers": _FORGET_WORKER_SECONDS,
    "tasks_columns": "run,role,pool,jobs,result,state,received,runtime,worker,uuid",
}


class _GuardedMetrics(Metrics):  # type: ignore[misc]
    """Flower's own needs no login, and names every worker's host."""

    @web.authenticated
    async def get(self) -> None:
        await super().get()


class _BatchTable(TasksDataTable):  # type: ignore[misc]
    """Flower would cut a batch's summary short in one narrow column, so each part gets its own."""

    @web.authenticated
    def get(self) -> None:
        # On the tasks themselves, since that is where Flower looks when it sorts by a column.
        for task in self.application.events.state.tasks.data.values():
            if task.args and not hasattr(task, "run"):
                vars(task).update(_parts(task.args))
        super().get()

    def write(self, chunk: Any) -> None:
        for row in chunk["data"] if isinstance(chunk, dict) else ():
            row.update(_parts(row["args"]))
        super().write(chunk)


class _BatchPage(TasksView):  # type: ignore[misc]
    def render_string(self, template_name: str, **values: Any) -> bytes:
        page: bytes = super().render_string(template_name, **values)
        return page.replace(b"</head>", b"<style>#tasks-table td { white-space: nowrap }</style></head>", 1)


def _parts(summary: str | None) -> dict[str, str]:
    match = _SUMMARY.fullmatch(summary or "")
    if match is None:
        return dict.fromkeys(_COLUMNS, "")
    return match.groupdict() | ({"role": "checks"} if match["role"] == "None" else {})


def serve(
    broker: str, logins: Logins, listener: socket.socket, stop: threading.Event, on_ready: Callable[[], None]
) -> None:
    # These log each refused login, and each time that no worker answers.
    for name in ("tornado.access", "tornado.general", "flower.inspector"):
        logging.getLogger(name).setLevel(logging.ERROR)
    asyncio.set_event_loop(asyncio.new_event_loop())
    flower = _flower(broker, logins)
    listener.setblocking(False)
    HTTPServer(flower, max_body_size=_LARGEST_REQUEST).add_socket(listener)
    PeriodicCallback(lambda: flower.stop() if stop.is_set() else None, 100).start()
    PeriodicCallback(lambda: _forget_old_workers(flower), 60_000).start()
    PeriodicCallback(lambda: fail_lost_tasks(flower.events.state), 2000).start()
    flower.io_loop.add_callback(on_ready)
    flower.start()


def _flower(broker: str, logins: Logins) -> Any:
    for name, value in {**_OPTIONS, "basic_auth": list(logins.pairs)}.items():
        setattr(options, name, value)
    app = celery_app(broker)
    # Without a limit, a question to the workers would wait for an absent Redis and hold up the exit.
    app.conf.broker_transport_options = {**app.conf.broker_transport_options, "max_retries": 0}
    flower = Flower(capp=app, options=options, io_loop=IOLoop.current(), **settings)
    # The listener does wait: Flower's own pause between failures doubles without end.
    flower.events.capp = celery_app(broker)
    record = flower.events.state.event
    flower.events.state.event = lambda event: record(with_failures(event))
    ours = {"/metrics": _GuardedMetrics, "/tasks": _BatchPage, "/tasks/datatable": _BatchTable}
    flower.add_handlers(".*", list(ours.items()))
    TASK_COLUMNS.update(_COLUMNS)
    flower.broker_uri = shown(broker)
    return flower


def _forget_old_workers(flower: Any) -> None:
    """Every start of a worker has a new name, and `max_workers` does not bound these two tables."""
    flower.purge_offline_worker_metrics()
    state = flower.events.state
    for table in (state.counter, flower.workers):
        for name in set(table) - set(state.workers):
            del table[name]
