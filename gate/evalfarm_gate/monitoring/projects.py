"""The figures of one project that the metrics show."""

from __future__ import annotations

import threading
from collections import Counter
from typing import NamedTuple

from cachetools import TTLCache

from evalfarm_core.errors import Damaged
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.holdouts import holdout_status
from evalfarm_gate.runs.catalog import index

_HOLDOUTS_SECONDS = 300


class ProjectFigures(NamedTuple):
    runs: Counter[tuple[str, str]]
    """By kind and status."""
    holdouts_left: dict[str, int]
    """For each registered pack, the promotions that its holdout is good for."""


class ProjectReader:
    def __init__(self) -> None:
        # Comparing every holdout with the ledger is too slow to do at each scrape.
        self._holdouts = TTLCache[str, dict[str, int]](1024, _HOLDOUTS_SECONDS)
        # A first count can outlast its scrape. The next then waits for it, and finds the work done.
        self._lock = threading.Lock()

    def read(self, project: Project) -> ProjectFigures:
        with self._lock:
            if (left := self._holdouts.get(project.name)) is None:
                left = self._holdouts[project.name] = _holdouts_left(project)
            return ProjectFigures(Counter((run.kind, run.status) for run in index.summaries(project)), left)


def _holdouts_left(project: Project) -> dict[str, int]:
    try:
        packs = holdout_status(project).packs
    except Damaged:
        return {}
    # Two names for one pack are one holdout.
    distinct = {pack.pack: pack for pack in packs if pack.cases}
    return {pack.name or pack.pack: pack.promotions_left for pack in distinct.values()}
