"""`Client.local`: a client with a farm of its own, in this process."""

from __future__ import annotations

import queue
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from evalfarm.client import runs
from evalfarm.client.client import Client, Run
from evalfarm.embedded.farm import LocalGate, driving
from evalfarm.embedded.opening import housekeeping
from evalfarm_core.errors import BadInput
from evalfarm_core.settings.file import FILE_NAME, SettingsFile

_POLL_SECONDS = 0.1
# Celery's in-memory broker is one for the whole process, so two farms at work would take each other's tasks.
_ONE_RUN_AT_A_TIME = threading.Lock()


class LocalClient(Client):
    """Works on the runs that are submitted or waited for, in order, on a thread of its own.

    That thread leaves the caller's event loop alone. Between runs it holds no lease, so a notebook that
    stays open does not keep commands on the same store waiting.
    """

    def __init__(self, folder: Path, project: str | None) -> None:
        path = folder if folder.is_file() else folder / FILE_NAME
        if not path.is_file():
            raise BadInput(
                f"There are no settings at {path}. `evalfarm init` writes some.", code="bad_settings"
            )
        settings = SettingsFile(path)
        with ExitStack() as stack:
            gate = stack.enter_context(LocalGate(settings, writing=True))
            super().__init__(
                gate.url, gate.token, project=gate.farm.project(project or settings().farm.project).name
            )
            self._farm, self._stack = gate.farm, stack.pop_all()
        self._queue: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._failures: dict[str, Exception] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="local-farm", daemon=True)
        self._thread.start()

    def submit(self, *arguments: Any, **options: Any) -> Run:
        return self._queued(super().submit(*arguments, **options))

    def rejudge(self, *arguments: Any, **options: Any) -> Run:
        return self._queued(super().rejudge(*arguments, **options))

    def resume(self, *arguments: Any, **options: Any) -> Run:
        return self._queued(super().resume(*arguments, **options))

    def wait(self, run_id: str, *, timeout: float | None = None) -> Run:
        self._queued(self.run(run_id))
        return runs.wait(self._gate, run_id, timeout=timeout, on_poll=self._raise_if_failed)

    def close(self) -> None:
        """Lets the calls in flight finish. A run that is not done goes on when it is next waited for."""
        self._closing.set()
        self._queue.put(None)
        self._thread.join()
        super().close()
        self._stack.close()

    def _queued(self, run: Run) -> Run:
        self._queue.put(run.id)
        return run

    def _raise_if_failed(self, run: Run) -> None:
        if failure := self._failures.pop(run.id, None):
            raise failure

    def _work(self) -> None:
        for run in iter(self._queue.get, None):
            try:
                self._drive(run)
            except Exception as error:  # It is raised where the run is waited for.
                self._failures[run] = error

    def _drive(self, run: str) -> None:
        while not _ONE_RUN_AT_A_TIME.acquire(timeout=_POLL_SECONDS):
            if not self._goes_on(run):
                return
        try:
            if self._goes_on(run):
                with housekeeping(self._farm, writing=True), driving(self._farm, (self._gate.project, run)):
                    while self._goes_on(run):
                        self._closing.wait(_POLL_SECONDS)
        finally:
            _ONE_RUN_AT_A_TIME.release()

    def _goes_on(self, run: str) -> bool:
        return not self._closing.is_set() and self.run(run).status == "running"
