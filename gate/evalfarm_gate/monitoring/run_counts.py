"""Counts runs by kind and status, without reading again those that can no longer change."""

from __future__ import annotations

import threading
from collections import Counter
from functools import partial
from typing import NamedTuple

from evalfarm_core.errors import Damaged
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.control import is_repairable
from evalfarm_gate.runs.state import find_run, run_ids
from evalfarm_storage.prefetch import prefetched


class KindAndStatus(NamedTuple):
    kind: str
    status: str


class RunCounter:
    def __init__(self) -> None:
        self._ended: dict[str, dict[str, KindAndStatus]] = {}
        # A first count can outlast its scrape. The next then waits for it, and finds the work done.
        self._lock = threading.Lock()

    def count(self, project: Project) -> Counter[KindAndStatus]:
        with self._lock:
            ended, ids = self._ended.setdefault(project.name, {}), run_ids(project)
            counts = Counter(ended[run] for run in ids if run in ended)
            rest = [run for run in ids if run not in ended]
            for run, found in zip(rest, prefetched(partial(_read, project), rest), strict=True):
                if found:
                    key, final = found
                    counts[key] += 1
                    if final:
                        ended[run] = key
            return counts


def _read(project: Project, run_id: str) -> tuple[KindAndStatus, bool] | None:
    try:
        if (run := find_run(project, run_id)) is None:
            return None
        final = run.state.status not in ("running", "paused") and not is_repairable(run)
        return KindAndStatus(run.spec.kind, run.state.status), final
    except Damaged:
        return KindAndStatus("unknown", "damaged"), False
