"""Watches a folder of the farm's refs cheaply, on a store that bills each request.

A LIST costs twelve times a GET. So whoever adds a ref to the folder also rewrites one small marker, and a
watcher lists the folder only when the marker has changed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from evalfarm_core.errors import Damaged
from evalfarm_core.records import Stored
from evalfarm_storage.backend import Backend
from evalfarm_storage.store import FARM, Store

IDLE_POLL_SECONDS = 1.0
IDLE_STATUS_SECONDS = 10.0
"""How often an idle scheduler writes the fleet's status."""
# Release 0.1 writes no marker, and a writer may die before it does.
_LIST_ANYWAY_SECONDS = 30


class _Marker(Stored):
    """Its bytes differ at each write, because a ref lists its writers."""

    format: Literal["change-marker/1"] = "change-marker/1"


def is_metered(backend: Backend) -> bool:
    """Whether requests cost money. A backend says so with a true attribute `metered`."""
    return bool(getattr(backend, "metered", False))


def mark_changed(backend: Backend, folder: str) -> None:
    """Call it after adding a ref. Losing the race is fine, since the winner's write also came after."""
    if is_metered(backend):
        farm, name = Store(backend, FARM), f"changed/{folder}"
        try:
            farm.swap_ref(name, farm.read_ref(name, _Marker), _Marker())
        except Damaged:
            farm.delete_ref(name)


class FolderWatcher:
    def __init__(self, backend: Backend, folder: str, clock: Callable[[], float]) -> None:
        self._farm, self._folder, self._clock = Store(backend, FARM), folder, clock
        self._marker: str | None = None
        self._listed_at = -math.inf
        self._names: list[str] = []

    def names(self) -> list[str]:
        """The folder's refs. Some may have been deleted since it was last listed."""
        if not is_metered(self._farm.backend):
            return list(self._farm.ref_names(self._folder))
        marker = self._farm.ref_version(f"changed/{self._folder}")
        if marker != self._marker or self._clock() - self._listed_at >= _LIST_ANYWAY_SECONDS:
            self._names = list(self._farm.ref_names(self._folder))
            self._marker, self._listed_at = marker, self._clock()
        return self._names
