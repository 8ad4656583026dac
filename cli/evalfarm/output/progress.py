"""Shows how a run is getting on, on stderr: a live bar on a terminal, and a line now and then in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from evalfarm.output.terminal import Terminal
from evalfarm_core.api import phrases
from evalfarm_core.api.runs import ProgressDocument
from evalfarm_core.io.escape import printable

_FIRST_LINE_SECONDS = 3
_LINE_SECONDS = 10


@contextmanager
def progress_display() -> Iterator[Callable[[ProgressDocument], None]]:
    terminal = Terminal(sys.stderr)
    if not sys.stderr.isatty():
        yield _Lines(terminal).show
        return
    with Live(console=terminal.console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        yield lambda progress: live.update(_bar(progress), refresh=True)


class _Lines:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._due = time.monotonic() + _FIRST_LINE_SECONDS

    def show(self, progress: ProgressDocument) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _LINE_SECONDS
            parts = (progress.stage, _count(progress), _pace(progress), _waiting(progress))
            self._terminal.line("  ".join(filter(None, parts)))


def _bar(progress: ProgressDocument) -> Group:
    row = Table.grid(padding=(0, 2))
    bar = ProgressBar(progress.expected or None, progress.finished + progress.missing, width=20)
    row.add_row(Text(progress.stage or "starting", "bold"), bar, Text(_count(progress)))
    # A line each, so that none is broken at 80 columns.
    below = filter(None, (_pace(progress), printable(_waiting(progress))))
    return Group(row, *(Text(line, "dim") for line in below))


def _count(progress: ProgressDocument) -> str:
    if not progress.expected:
        return ""
    missing = f", {progress.missing:,} missing" if progress.missing else ""
    return f"{progress.finished:,}/{progress.expected:,} episodes{missing}"


def _pace(progress: ProgressDocument) -> str:
    if progress.seconds_left is None:
        return ""
    rate = progress.episodes_per_second
    pace = f"{rate:,.1f}/s" if rate >= 1 else f"{rate * 60:.1f}/min"
    return f"{pace}, {phrases.duration(progress.seconds_left)} left"


def _waiting(progress: ProgressDocument) -> str:
    return f"waiting for {progress.waiting_for}" if progress.waiting_for else ""
