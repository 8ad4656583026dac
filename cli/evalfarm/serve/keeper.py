"""The parent of everything that `up` starts, as a process of its own.

It reads a plan, then words, from its standard input, and writes events to its standard output. The end of
that input is a word to stop, so the farm is taken down in order even when `up` is killed outright.
"""

from __future__ import annotations

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

READY, STOP, HURRY = b"r", b"s", b"h"
DRAIN_SECONDS = 30
_LAST_SECONDS = 15
_STEADY_SECONDS = 30
_MOST_EARLY_DEATHS = 5
_TICK_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Service:
    name: str
    command: list[str]
    environment: dict[str, str] = field(repr=False)
    stage: int
    """Lower stages have ended before higher ones are asked to."""
    input: str = field(default="", repr=False)


class _Child:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.process: subprocess.Popen[bytes] | None = None
        self.due = self._started = 0.0
        self._early_deaths = 0
        self._output: IO[bytes]

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process.
        self._started = time.monotonic()
        self.process = subprocess.Popen(
            self.service.command,
            env=self.service.environment,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=self._output,
            preexec_fn=_end_with_parent,
        )
        assert self.process.stdin
        with suppress(BrokenPipeError), self.process.stdin as pipe:
            pipe.write(self.service.input.encode())
        _tell("started", name=self.service.name, pid=self.process.pid)

    def bury(self, *, may_restart: bool) -> bool:
        """Reports the death. True if it will be started again."""
        assert self.process
        code, self.process = self.process.returncode, None
        now = time.monotonic()
        self._early_deaths = self._early_deaths + 1 if now - self._started < _STEADY_SECONDS else 1
        self.due = now + 0.25 * 2**self._early_deaths
        again = may_restart and self._early_deaths < _MOST_EARLY_DEATHS
        with self._output as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 4000))
            said = output.read().decode(errors="replace")
        _tell("died" if again else "failed", name=self.service.name, code=code, output=said)
        return again

    def signal(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)


class _Keeper:
    def __init__(self, services: list[Service]) -> None:
        self._children = [_Child(service) for service in services]
        self._heard: set[bytes] = set()
        self._sources = [sys.stdin.fileno()]
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._heard.add(STOP))

    def keep(self) -> None:
        try:
            while STOP not in self._heard and all(map(self._tend, self._children)):
                self._listen()
        finally:
            for stage in sorted({child.service.stage for child in self._children}):
                self._end([child for child in self._children if child.service.stage == stage])

    def _tend(self, child: _Child) -> bool:
        if child.process is not None:
            return child.running or child.bury(may_restart=READY in self._heard)
        if time.monotonic() >= child.due:
            try:
                child.start()
            except OSError as error:
                _tell("failed", name=child.service.name, code=None, output=str(error))
                return False
        return True

    def _end(self, children: list[_Child]) -> None:
        """A service finishes its work at the first signal, and gives it up at the second."""
        steps = ((signal.SIGTERM, DRAIN_SECONDS), (signal.SIGTERM, _LAST_SECONDS), (signal.SIGKILL, 5))
        for step, (number, seconds) in enumerate(steps):
            for child in children:
                child.signal(number)
            deadline = time.monotonic() + seconds
            while any(child.running for child in children) and time.monotonic() < deadline:
                self._listen()
                if step == 0 and HURRY in self._heard:
                    self._heard.discard(HURRY)
                    deadline = min(deadline, time.monotonic() + 0.2)

    def _listen(self) -> None:
        for source in select.select(self._sources, [], [], _TICK_SECONDS)[0]:
            word = os.read(source, 1)
            self._heard.add(word or STOP)
            if not word:
                self._sources = []


def _end_with_parent() -> None:
    """Where the kernel offers it, this covers `up` and its keeper being killed together."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _tell(event: str, **fields: Any) -> None:
    with suppress(OSError):
        os.write(sys.stdout.fileno(), json.dumps({"event": event, **fields}).encode() + b"\n")


if __name__ == "__main__":
    # Unbuffered, so that no word is read along with the plan.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as orders:
        plan = orders.readline()
    if plan.endswith(b"\n"):
        _Keeper([Service(**service) for service in json.loads(plan)]).keep()
