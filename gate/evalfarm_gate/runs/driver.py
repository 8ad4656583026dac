"""Keeps open runs moving. Any number of drivers may share one store: each step is a compare-and-swap."""

from __future__ import annotations

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from evalfarm_core.errors import BadInput, Damaged, EvalfarmError, Unreachable
from evalfarm_core.protocol.run_control import PauseReason
from evalfarm_gate.project.context import Farm
from evalfarm_gate.runs import steps
from evalfarm_gate.runs.state import Run, find_run
from evalfarm_storage.open_runs import OpenRun, OpenRunEntry, open_runs

log = logging.getLogger(__name__)

# Scoring a large run takes a while, and a small one must not wait behind it.
_RUNS_AT_ONCE = 8
_ABANDONED_SECONDS = 3600


class Driver:
    def __init__(self, farm: Farm, *, only: tuple[str, str] | None = None, patient: bool = False) -> None:
        """`only` is a (project, run). A `patient` driver waits for ever, having its own scheduler."""
        self._farm, self._only, self._patient = farm, only, patient
        self._last_progress: dict[OpenRun, tuple[object, float]] = {}

    def run(self, stop: threading.Event) -> None:
        driving: dict[OpenRun, Future[None]] = {}
        with ThreadPoolExecutor(_RUNS_AT_ONCE, thread_name_prefix="driver") as pool:
            while not stop.is_set():
                driving = {opened: future for opened, future in driving.items() if not future.done()}
                for opened in self._open():
                    if opened not in driving:
                        driving[opened] = pool.submit(self.drive, opened)
                stop.wait(self._farm.backend.poll_seconds)

    def tick(self) -> None:
        """One round over the open runs, on the caller's thread."""
        for opened in self._open():
            self.drive(opened)

    def settle_decided(self) -> None:
        """Complete each run that crashed between its verdict and the pointer. This calls no model."""
        for opened in self._open():
            with suppress(EvalfarmError):
                run = find_run(self._farm.project(opened.project), opened.run)
                if run and run.state.verdict:
                    self.drive(opened)

    def drive(self, opened: OpenRun) -> None:
        try:
            while (run := self._running(opened)) and self._step(run, opened):
                pass
        except EvalfarmError as error:
            self._last_progress.pop(opened, None)
            log.warning("run_not_tended", extra={"run": opened.run, "code": error.code})

    def _open(self) -> list[OpenRun]:
        try:
            return [each for each in open_runs(self._farm.backend) if self._only in (None, each[:2])]
        except (Unreachable, BadInput) as error:
            self._last_progress.clear()
            log.warning("store_unreachable", extra={"code": error.code})
            return []

    def _running(self, opened: OpenRun) -> Run | None:
        """The run if it is running in that epoch. If not, its index entry is removed, unless it is new."""
        run = find_run(self._farm.project(opened.project), opened.run)
        if run is None or run.state.epoch < opened.epoch:
            entry = self._farm.store.read_ref(opened.ref, OpenRunEntry)
            if entry and self._farm.clock() - entry.value.at < _ABANDONED_SECONDS:
                return None
        elif (run.state.epoch, run.state.status) == (opened.epoch, "running"):
            return run
        self._farm.store.delete_ref(opened.ref)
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
        if self._patient:
            return False
        progress, now = steps.progress_of(run), self._farm.clock()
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
