"""Starts the services of `up` as child processes, restarts those that die, and stops them in order."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Self

from evalfarm.serve import watchdog
from evalfarm_core.errors import BadInput, EvalfarmError

_STEADY_SECONDS = 30
_MOST_EARLY_DEATHS = 5


@dataclass
class Service:
    name: str
    command: list[str]
    environment: Mapping[str, str] = field(repr=False)
    stage: int
    """Lower stages are stopped first."""
    input: str = field(default="", repr=False)
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    start_at: float = field(default=0.0, init=False)
    early_deaths: int = field(default=0, init=False)
    _output: IO[bytes] = field(init=False, repr=False)

    def start(self) -> int:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process.
        self.start_at = time.monotonic()
        self.process = _spawn(self.command, self.environment, self._output)
        _send(self.process, self.input)
        assert self.process.stdin
        self.process.stdin.close()
        return self.process.pid

    def record_exit(self, code: int) -> str:
        """Schedules a restart, with backoff, and says how the process ended."""
        self.process, now = None, time.monotonic()
        self.early_deaths = self.early_deaths + 1 if now - self.start_at < _STEADY_SECONDS else 1
        self.start_at = now + 0.25 * 2**self.early_deaths
        with self._output as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 4000))
            reason = _reason(output.read().decode(errors="replace"))
        if code < 0:
            return f"{self.name} was ended by signal {-code}."
        return f"{self.name} exited with status {code}. {reason}".rstrip()


class Supervisor:
    """The services run while `watch` is being called. After the `with` block, none does."""

    def __init__(
        self, services: Sequence[Service], environment: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self._services, self._environment, self._say = services, environment, say
        self._hurry = False
        self.pids: dict[str, int] = {}
        self.stopping = False
        self.restarting = False
        """Until this is set, the death of any service is a failure to start."""

    def __enter__(self) -> Self:
        command = [sys.executable, "-P", watchdog.__file__]
        self._watchdog = _spawn(command, self._environment, subprocess.DEVNULL)
        signals = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it on purpose.
            signals.append(signal.SIGHUP)
        self._handlers = {number: signal.signal(number, self._on_signal) for number in signals}
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping = True
        children = {each.process.pid: each.process for each in self._services if each.process}
        watchdog.stop_in_order(self._stages(), lambda pid: children[pid].poll() is None, lambda: self._hurry)
        with self._watchdog:
            self._watchdog.kill()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def watch(self, seconds: float) -> None:
        """Starts whatever is due, then waits that long. Raises if a service has ended for good."""
        for service in self._services:
            if self.stopping:
                return
            if service.process is None and time.monotonic() >= service.start_at:
                self._start(service)
            elif service.process and (code := service.process.poll()) is not None:
                self._on_exit(service, code)
        time.sleep(seconds)

    def _start(self, service: Service) -> None:
        try:
            self.pids[service.name] = service.start()
        except OSError as error:
            raise _failure(f"{service.name} could not be started. {error}") from None
        self._update_watchdog()

    def _on_exit(self, service: Service, code: int) -> None:
        how = service.record_exit(code)
        self._update_watchdog()
        if not self.restarting or service.early_deaths >= _MOST_EARLY_DEATHS:
            raise _failure(how, code)
        self._say(f"{how} Starting it again.")

    def _update_watchdog(self) -> None:
        _send(self._watchdog, json.dumps(self._stages()) + "\n")

    def _stages(self) -> list[list[int]]:
        return [
            [each.process.pid for each in self._services if each.process and each.stage == stage]
            for stage in sorted({each.stage for each in self._services})
        ]

    def _on_signal(self, number: int, _: object) -> None:
        # A closing terminal can send SIGHUP twice, which is not a request to hurry.
        self._hurry |= self.stopping and number != signal.SIGHUP
        self.stopping = True


def _spawn(command: list[str], env: Mapping[str, str], output: IO[bytes] | int) -> subprocess.Popen[bytes]:
    # In a session of its own, so that Ctrl-C does not reach Redis before the workers have drained.
    return subprocess.Popen(command, 0, env=env, stdin=subprocess.PIPE, stdout=output, start_new_session=True)


def _send(process: subprocess.Popen[bytes], text: str) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(text.encode())


def _failure(how: str, code: int | None = None) -> EvalfarmError:
    kind = BadInput if code == BadInput.exit_code else EvalfarmError
    return kind(f"{how} The farm was stopped.", code="service_failed")


def _reason(output: str) -> str:
    """Our services end with a JSON document, and Redis with a line of its log."""
    try:
        return str(json.loads(output).get("error", {}).get("message", ""))
    except (ValueError, AttributeError):
        return output.strip().rpartition("\n")[2]
