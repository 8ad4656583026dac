"""Detects that a process has certainly ended, so that a successor need not wait for its lease."""

from __future__ import annotations

import os
from pathlib import Path

from evalfarm_core.records import Record


class Process(Record):
    space: str
    """The boot and the namespace within which `pid` names one process."""
    pid: int


def this_process() -> Process | None:
    """None where the system does not say, as on macOS."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        namespace = os.readlink("/proc/self/ns/pid")
    except OSError:
        return None
    return Process(space=f"{boot}/{namespace}", pid=os.getpid())


def is_dead(process: Process | None, *, seen_from: Process | None) -> bool:
    """False whenever there is doubt."""
    if process is None or seen_from is None or process.space != seen_from.space:
        return False
    try:
        os.kill(process.pid, 0)
    except ProcessLookupError:
        return True
    except OSError:
        pass
    return False
