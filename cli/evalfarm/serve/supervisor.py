"""`up`'s end of the line to its keeper."""

from __future__ import annotations

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Self

from evalfarm.serve import keeper
from evalfarm.serve.keeper import HURRY, READY, STOP, Service
from evalfarm_core.errors import BadInput, EvalfarmError

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ORPHAN_SECONDS = 10


class Supervision:
    """Within the `with` block the services run. After it, none does."""

    def __init__(
        self, services: Sequence[Service], environment: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self._services, self._environment, self._say = services, environment, say
        self._events: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self.pids: dict[str, int] = {}
        self.stopping = False

    def __enter__(self) -> Self:
        # In a session of its own, so that Ctrl-C does not reach Redis before the workers have drained.
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", keeper.__name__],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._write(json.dumps([asdict(service) for service in self._services]).encode() + b"\n")
        self._reader = threading.Thread(target=self._read, name="keeper", daemon=True)
        self._reader.start()
        # Under nohup, SIGHUP is ignored on purpose.
        wanted = [n for n in _SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
        self._handlers = {number: signal.signal(number, self._on_signal) for number in wanted}
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping = True
        self._write(STOP)
        self._reader.join()
        if self._keeper.wait() != 0:
            self._sweep()
        with self._keeper:
            for number, handler in self._handlers.items():
                signal.signal(number, handler)

    def restart_from_now_on(self) -> None:
        self._write(READY)

    def watch(self, seconds: float) -> None:
        """Waits that long. Raises if a service has ended for good."""
        with suppress(queue.Empty):
            while not self.stopping:
                self._note(self._events.get(timeout=seconds))

    def _note(self, event: dict[str, Any] | None) -> None:
        if self.stopping:
            return
        if event is None:
            raise EvalfarmError("The process that keeps the services was ended. Run `evalfarm up` again.")
        if event["event"] == "started":
            self.pids[event["name"]] = event["pid"]
        elif event["event"] == "died":
            self._say(f"{_epitaph(event)} Starting it again.")
        else:
            kind = BadInput if event["code"] == BadInput.exit_code else EvalfarmError
            raise kind(f"{_epitaph(event)} The farm was stopped.", code="service_failed")

    def _on_signal(self, number: int, _: object) -> None:
        # A closing terminal can send SIGHUP twice, which is nobody's impatience.
        self._write(HURRY if self.stopping and number != signal.SIGHUP else STOP)
        self.stopping = True

    def _write(self, data: bytes) -> None:
        assert self._keeper.stdin
        with suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._keeper.stdin.fileno(), data) :]

    def _read(self) -> None:
        assert self._keeper.stdout
        for line in self._keeper.stdout:
            with suppress(ValueError):
                self._events.put(json.loads(line))
        self._events.put(None)

    def _sweep(self) -> None:
        """The keeper itself was killed. Its children are still in its process group."""
        group, deadline = self._keeper.pid, time.monotonic() + _ORPHAN_SECONDS
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGTERM)
            while time.monotonic() < deadline:
                time.sleep(0.05)
                os.killpg(group, 0)
            os.killpg(group, signal.SIGKILL)


def _epitaph(event: dict[str, Any]) -> str:
    code = event["code"]
    if code is not None and code < 0:
        return f"{event['name']} was ended by signal {-code}."
    how = "could not be started" if code is None else f"exited with status {code}"
    return f"{event['name']} {how}. {_last_words(event['output'])}".rstrip()


def _last_words(output: str) -> str:
    """Our services end with a JSON document, and Redis with a line of its log."""
    try:
        return str(json.loads(output).get("error", {}).get("message", ""))
    except (ValueError, AttributeError):
        return output.strip().rpartition("\n")[2]
