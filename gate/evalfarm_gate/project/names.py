"""Which projects have runs. Without this list, finding out would mean listing the whole store."""

from __future__ import annotations

from typing import Literal

from evalfarm_core.records import Stored
from evalfarm_gate.project.context import Farm, Project

_FOLDER = "projects"


class _Known(Stored):
    format: Literal["project/1"] = "project/1"


def note_project(project: Project) -> None:
    project.farm.store.update_ref(f"{_FOLDER}/{project.name}", _Known, lambda _: _Known())


def project_names(farm: Farm) -> list[str]:
    return list(farm.store.ref_names(_FOLDER))
