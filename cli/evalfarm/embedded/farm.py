"""Runs the farm's services inside this process: the same gate, scheduler and worker as anywhere else."""

from __future__ import annotations

import getpass
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Self

from evalfarm.embedded.opening import housekeeping, open_farm
from evalfarm.serve import webhooks
from evalfarm_core.protocol.broker import EMBEDDED_BROKER
from evalfarm_core.settings.file import SettingsFile
from evalfarm_gate.api.app import create_app
from evalfarm_gate.auth.tokens import Tokens
from evalfarm_gate.project.context import Farm
from evalfarm_gate.runs.driver import Driver
from evalfarm_gate.server import GateServer

GRACE_SECONDS = 30
"""How long calls in flight are waited for when an embedded farm stops."""


@contextmanager
def driving(farm: Farm, only: tuple[str, str] | None = None) -> Iterator[None]:
    """Drive every open run, or `only` one (project, run). Without a broker, run their jobs too."""
    embedded = farm.settings().farm.broker is None
    with ExitStack() as stack:
        stack.enter_context(background("driver", Driver(farm, only=only, patient=embedded).run))
        if only is None:
            stack.enter_context(background("webhooks", partial(webhooks.deliver_until, farm)))
        if embedded:
            stack.enter_context(_scheduler_and_worker(farm, only))
        yield


@contextmanager
def _scheduler_and_worker(farm: Farm, only: tuple[str, str] | None) -> Iterator[None]:
    from evalfarm_scheduler.service import SchedulerService
    from evalfarm_worker.service import Worker

    worker = Worker(EMBEDDED_BROKER, farm.backend, farm.settings)
    scheduler = SchedulerService(EMBEDDED_BROKER, farm.backend, farm.settings, only=only)
    try:
        worker.start()
        with background("scheduler", scheduler.run):
            yield
            stopped = time.monotonic()
        # Replies that arrive after the scheduler has stopped are stored, and a resume finds them.
        worker.stop(grace=stopped + GRACE_SECONDS - time.monotonic())
    finally:
        worker.stop()


@contextmanager
def background(name: str, work: Callable[[threading.Event], None]) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=work, args=(stop,), name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class LocalGate:
    """A gate on a loopback port for one command. Its token is known to this process alone."""

    def __init__(self, settings: SettingsFile, *, writing: bool, port: int = 0) -> None:
        if writing and (broker := settings().farm.broker):
            from evalfarm.doctor.broker import shown

            # This raises for an invalid broker URL. A run would otherwise wait for a scheduler for ever.
            shown(broker)
        self.farm = open_farm(settings, writing=writing)
        self.token = secrets.token_hex(24)
        app = create_app(self.farm, Tokens(self.farm, self.token, _user()), lazy=True)
        self._server = GateServer(app, port=port)
        self.url, self._writing, self._stack = self._server.url, writing, ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(housekeeping(self.farm, writing=self._writing))
        self._server.__enter__()
        self._stack.callback(self._server.stop, wait=False)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def _user() -> str:
    try:
        return f"{getpass.getuser()} (local)"
    except (KeyError, OSError):
        return "local"
