"""Keeps open runs moving. Any number of drivers may share one store: each step is a compare-and-swap."""

from __future__ import annotations

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from evalfarm_core.errors import BadInput, Damaged, EvalfarmError, Unreachable
from evalfarm_core.protocol.run_control import PauseReason
from evalfarm_gate.project.context import Farm
from evalfarm_gate.runs import closing, steps
from evalfarm_gate.runs.state import Run, find_run, progress_of
from evalfarm_storage.backend import Backend
from evalfarm_storage.changes import IDLE_POLL_SECONDS, FolderWatcher, is_metered
from evalfarm_storage.open_runs import OPEN_FOLDER, OpenRun, OpenRunEntry, open_runs

log = logging.getLogger(__name__)

# Scoring a large run takes a while, and a small one must not wait behind it.
_RUNS_AT_ONCE = 8
_ABANDONED_SECONDS = 3600
_STORE_RETRY_SECONDS = 2
_DAMAGED_RETRY_SECONDS = 60


class _Failure(NamedTuple):
    code: str
    wait: float
    retry_at: float


class Driver:
    def __init__(self, farm: Farm, *, only: tuple[str, str] | None = None, patient: bool = False) -> None:
        """`only` is a (project, run). A `patient` driver waits for ever, having its own scheduler."""
        self._farm = replace(farm, drives_every_run=only is None)
        self._only, self._patient = only, patient
        self._last_progress: dict[OpenRun, tuple[object, float]] = {}
        self._failures: dict[OpenRun | None, _Failure] = {}
        """By run, or under None for the listing of open runs."""

    def run(self, stop: threading.Event) -> None:
        backend, driving = self._farm.backend, dict[OpenRun, Future[None]]()
        watcher = FolderWatcher(backend, OPEN_FOLDER, time.monotonic)
        with ThreadPoolExecutor(_RUNS_AT_ONCE, thread_name_prefix="driver") as pool:
            while not stop.is_set():
                if _is_idle(backend, watcher):
                    stop.wait(IDLE_POLL_SECONDS)
                    continue
                driving = {opened: future for opened, future in driving.items() if not future.done()}
                for opened in self._open() if self._is_due(None) else ():
                    if opened not in driving and self._is_due(opened):
                        driving[opened] = pool.submit(self.drive, opened)
                stop.wait(backend.poll_seconds)

    def tick(self) -> None:
        """One round over the open runs, on the caller's thread."""
        for opened in self._open():
            self.drive(opened)

    def settle_decided(self) -> None:
        """Complete each run that has its verdict or has stopped, but is still open. This calls no model."""
        for opened in self._open():
            with suppress(EvalfarmError):
                run = find_run(self._farm.project(opened.project), opened.run)
                if run and (run.state.verdict or run.state.status != "running"):
                    self.drive(opened)

    def drive(self, opened: OpenRun) -> None:
        try:
            while (run := self._running(opened)) and self._step(run, opened):
                pass
            self._failures.pop(opened, None)
        except EvalfarmError as error:
            self._last_progress.pop(opened, None)
            if self._note_failure(opened, error):
                fields = {"run": opened.run, "code": error.code, "problem": error.message}
                log.warning("run_not_tended", extra=fields)

    def _open(self) -> list[OpenRun]:
        try:
            found = open_runs(self._farm.backend)
        except (Unreachable, BadInput) as error:
            self._last_progress.clear()
            if self._note_failure(None, error):
                log.warning("store_unreachable", extra={"code": error.code, "problem": error.message})
            return []
        self._failures.pop(None, None)
        return [each for each in found if self._only in (None, each[:2])]

    def _note_failure(self, opened: OpenRun | None, error: EvalfarmError) -> bool:
        """Backs off. Returns whether the failure is a new one, and so worth a line in the log."""
        before = self._failures.get(opened)
        # A store that is down may be back at any moment, but damage lasts until someone restores a backup.
        longest = _DAMAGED_RETRY_SECONDS if isinstance(error, Damaged) else _STORE_RETRY_SECONDS
        wait = min(longest, 2 * (before.wait if before else self._farm.backend.poll_seconds))
        self._failures[opened] = _Failure(error.code, wait, time.monotonic() + wait)
        return before is None or before.code != error.code

    def _is_due(self, opened: OpenRun | None) -> bool:
        failure = self._failures.get(opened)
        return failure is None or time.monotonic() >= failure.retry_at

    def _running(self, opened: OpenRun) -> Run | None:
        """The run if it is running in that epoch. If not, its index entry is removed, unless it is new."""
        run = find_run(self._farm.project(opened.project), opened.run)
        if run is None or run.state.epoch < opened.epoch:
            entry = self._farm.store.read_ref(opened.ref, OpenRunEntry)
            if entry and self._farm.clock() - entry.value.at < _ABANDONED_SECONDS:
                return None
            self._farm.store.delete_ref(opened.ref)
        elif (run.state.epoch, run.state.status) == (opened.epoch, "running"):
            return run
        else:
            closing.close(run, opened)
        self._last_progress.pop(opened, None)
        return None

    def _step(self, run: Run, opened: OpenRun) -> bool:
        try:
            return steps.step(run) or self._gives_up_waiting(run, opened)
        except (Unreachable, BadInput):
            raise  # Both come from the store, such as expired credentials, and may pass.
        except Damaged as error:
            steps.pause(run, PauseReason(code=error.code, message=error.message))
        except Exception as error:
            log.exception("run_step_failed", extra={"run": run.id})
            message = f"The gate failed unexpectedly ({type(error).__name__}). Its log says where."
            steps.pause(run, PauseReason(code="internal_error", message=message))
        return True

    def _gives_up_waiting(self, run: Run, opened: OpenRun) -> bool:
        if self._patient or run.state.queued_behind:
            return False
        progress, now = progress_of(run), self._farm.clock()
        seen = (len(run.state.stages), progress and progress.updated)
        last, since = self._last_progress.get(opened, (None, now))
        if seen != last:
            self._last_progress[opened] = (seen, now)
            return False
        seconds = self._farm.settings().run.outage_seconds
        message = (
            f"No scheduler has worked on this run for {seconds:g} s. Start one with `evalfarm scheduler`."
        )
        return now - since > seconds and steps.pause(run, PauseReason(code="no_scheduler", message=message))


def _is_idle(backend: Backend, watcher: FolderWatcher) -> bool:
    """Only where requests cost money is it worth asking before listing the open runs."""
    try:
        return is_metered(backend) and not watcher.names()
    except EvalfarmError:
        return False
