"""The refs that gate and scheduler share: the index of open runs, and each run's state and progress."""

from __future__ import annotations

from typing import Literal, NamedTuple

from evalfarm_core.records import Stored
from evalfarm_storage.backend import Backend
from evalfarm_storage.changes import mark_changed
from evalfarm_storage.store import FARM, Store

OPEN_FOLDER = "open"
FLEET_REF = "fleet"
"""A `FleetStatus`, in the farm's own project."""


def run_ref(run: str) -> str:
    """The run's state. The gate writes it; the scheduler reads it as a `RunControl`."""
    return f"runs/{run}"


def progress_ref(run: str, order: int) -> str:
    """A `Progress`. The scheduler writes it."""
    return f"progress/{run}.{order}"


class OpenRun(NamedTuple):
    """A run in the index of open runs. It is added before the run's state says "running", never after.

    Each epoch has its own entry, so that removing an old one cannot undo a resume.
    """

    project: str
    run: str
    epoch: int

    @property
    def ref(self) -> str:
        return f"{OPEN_FOLDER}/{self.project}.{self.run}.{self.epoch}"


class OpenRunEntry(Stored):
    format: Literal["open-run/1"] = "open-run/1"
    at: float


def add_open_run(backend: Backend, run: OpenRun, now: float) -> None:
    Store(backend, FARM).update_ref(run.ref, OpenRunEntry, lambda _: OpenRunEntry(at=now))
    mark_changed(backend, OPEN_FOLDER)


def open_runs(backend: Backend) -> list[OpenRun]:
    names = (name.split(".") for name in Store(backend, FARM).ref_names(OPEN_FOLDER))
    return [OpenRun(name[0], name[1], int(name[2])) for name in names if len(name) == 3 and name[2].isdigit()]
