"""Stops the services in order. As a process of its own, it does so when `up` is killed outright.

`up` writes the services' process ids to this process's standard input, as a line of JSON whenever they
change. The input ends when `up` does, however that happens.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

DRAIN_SECONDS = 30
# A service finishes its work at the first signal, and gives it up at the second.
_SIGNALS = ((signal.SIGTERM, DRAIN_SECONDS), (signal.SIGTERM, 15), (signal.SIGKILL, 5))


def stop_in_order(
    stages: Iterable[list[int]], is_running: Callable[[int], bool], hurry: Callable[[], bool] = lambda: False
) -> None:
    """Each stage's processes end before the next stage is signalled. `hurry` cuts the draining short."""
    for pids in stages:
        for number, seconds in _SIGNALS:
            for pid in filter(is_running, pids):
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            deadline = time.monotonic() + seconds
            while any(map(is_running, pids)) and time.monotonic() < deadline:
                time.sleep(0.05)
                if seconds == DRAIN_SECONDS and hurry():
                    # Not at once, because two signals that arrive together count as one.
                    deadline = min(deadline, time.monotonic() + 0.2)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    stop_in_order(json.loads(["[]", *sys.stdin][-1]), _exists)
