"""Takes a command's run from its submission to its report."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from evalfarm.client import runs
from evalfarm.commands.shared.batches import hand_over
from evalfarm.embedded.reach import Reached, reach
from evalfarm.output.ci.files import ReportFiles
from evalfarm.output.progress import progress_display
from evalfarm.output.result import Output, farm_flags
from evalfarm.output.runs.run import render_run
from evalfarm.output.terminal import Terminal
from evalfarm_core.api.base import Problem
from evalfarm_core.api.phrases import WAITING_FOR_STORE, run_command
from evalfarm_core.api.runs import RunDocument
from evalfarm_core.errors import NotFound, Unreachable

_QUEUED = "another command on this store to end (under `evalfarm up`, runs share the farm)"


def experiment(
    kind: str,
    fields: Callable[[], dict[str, Any]],
    *,
    cases: runs.Source | None,
    detach: bool,
    junit: Path | None,
    markdown: Path | None,
    **request: Any,
) -> Output:
    """`fields` reads the command's other files, so that a fault in one still reaches the reports."""
    files = ReportFiles(junit, markdown)
    with files.covering(kind), _interruptible():
        request |= fields()
        with reach(writing=True) as farm:
            run = runs.submit(farm.gate, kind, cases, **request)
            if _is_to_be_resumed(farm, run):
                run = runs.control(farm.gate, run.id, "resume", {})
            if not detach:
                run = follow(farm, run)
            elif (run := hand_over(farm, run)).status == "running":
                _say(f"Follow it with: {_command('resume' if farm.local else 'watch', run)}")
    return report(run, files, exit_code=0 if detach and not (run.batch and run.error) else None)


def _is_to_be_resumed(farm: Reached, run: RunDocument) -> bool:
    """A key can find its run paused. On a remote gate, a person's pause is not for a CI job to undo."""
    if run.status != "paused" or run.error is None:
        return False
    return farm.local is not None or run.error.code != "paused"


def report(run: RunDocument, files: ReportFiles | None = None, *, exit_code: int | None = None) -> Output:
    if files:
        files.write(run)
    return Output(run, partial(render_run, run), run.exit_code if exit_code is None else exit_code)


def follow(farm: Reached, run: RunDocument, *, announce: bool = True) -> RunDocument:
    """Keep the run going until it ends or pauses. Ctrl-C pauses it, unless a remote gate runs it."""
    if run.status != "running":
        return run
    if farm.local is None:
        return watch(farm, run)
    with _interruptible():
        try:
            if announce:
                _say(f"Run {run.id}")
            _drive(farm, run)
        except KeyboardInterrupt:
            # Ctrl-C came while the services were starting, or was pressed a second time.
            _pause(farm, run)
    # Only now are the calls that were in flight counted.
    return runs.fetch(farm.gate, run.id)


def _drive(farm: Reached, run: RunDocument) -> None:
    with farm.driving(run.id):
        try:
            _wait(farm, run)
        except KeyboardInterrupt:
            _say("Pausing once the calls in flight have finished. Ctrl-C again gives them up.")
            _pause(farm, run)


def _pause(farm: Reached, run: RunDocument) -> None:
    with _with_advice_to_resume(run):
        runs.control(farm.gate, run.id, "pause")


def watch(farm: Reached, run: RunDocument, *, needs_a_driver: bool = False) -> RunDocument:
    """Wait without doing any of the work. With `needs_a_driver`, fail if no other process is doing it."""
    if run.status == "running":
        _say(f"Run {run.id}")
    with _interruptible():
        try:
            return _wait(farm, run, needs_a_driver=needs_a_driver)
        except KeyboardInterrupt:
            message = f"Stopped watching; the run goes on. To follow it again: {_command('watch', run)}"
            return run.model_copy(update={"error": Problem(code="interrupted", message=message)})


def _wait(farm: Reached, run: RunDocument, *, needs_a_driver: bool = False) -> RunDocument:
    embedded = farm.embedded
    with progress_display() as show:

        def on_poll(latest: RunDocument) -> None:
            progress = latest.progress
            if progress and progress.untended and needs_a_driver:
                raise Unreachable(f"Nothing is working on this run. To go on: {_command('resume', run)}")
            if progress and progress.untended and embedded and WAITING_FOR_STORE not in progress.waiting_for:
                # This process has a scheduler of its own, so it can only be waiting for the lease.
                progress = progress.model_copy(update={"waiting_for": _QUEUED})
            if progress:
                show(progress)

        with _with_advice_to_resume(run):
            return runs.wait(farm.gate, run.id, on_poll=on_poll, on_outage=_report_outage)


def _command(verb: str, run: RunDocument) -> str:
    return Terminal(sys.stderr, farm_flags()).completed(run_command(verb, run.id, run.project))


def _report_outage(error: Unreachable) -> None:
    _say(f"{error.message} Trying again for up to {runs.RESTART_SECONDS / 60:g} min.")


@contextmanager
def _with_advice_to_resume(run: RunDocument) -> Iterator[None]:
    try:
        yield
    except NotFound:
        # Money has been spent, so this is no bad input.
        raise Unreachable(
            f"The farm no longer finds run {run.id}, so its store has gone or been swapped. Put the store "
            f"back and restart the gate, then: {_command('resume', run)}"
        ) from None
    except Unreachable as error:
        if run.id not in error.message:
            error.message += f" The run is not lost: {_command('resume', run)}"
        raise


@contextmanager
def _interruptible() -> Iterator[None]:
    """SIGTERM, as from a CI job that is stopped, does what Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {
        each: signal.signal(each, signal.default_int_handler) for each in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _say(text: str) -> None:
    Terminal(sys.stderr).line((text, "dim"))
