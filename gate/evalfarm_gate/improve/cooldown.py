"""Keeps auto-improve from running back to back."""

from __future__ import annotations

import math
from typing import Literal

from evalfarm_core.errors import Refused
from evalfarm_core.records import Digest, Stored, digest_of
from evalfarm_gate.project.context import Project

_REF = "cooldown"


class _LastStart(Stored):
    format: Literal["cooldown/1"] = "cooldown/1"
    at: float
    key: Digest | None = None
    """Of the submission that began it, which may have crashed before its run was opened."""


def require_rested(project: Project, key: str | None = None) -> None:
    held = project.store.read_ref(_REF, _LastStart)
    _check(project, held.value if held else None, key)


def begin(project: Project, *, force: bool, key: str | None = None) -> None:
    """Start the cooldown. Of two runs that are submitted at once without `force`, one is refused."""

    def restart(last: _LastStart | None) -> _LastStart:
        if not force:
            _check(project, last, key)
        return _LastStart(at=project.farm.clock(), key=digest_of(key.encode()) if key else None)

    project.store.update_ref(_REF, _LastStart, restart)


def _check(project: Project, last: _LastStart | None, key: str | None) -> None:
    if last and key and last.key == digest_of(key.encode()):
        return
    minutes = project.farm.settings().gate.cooldown_minutes
    left = minutes - max(0, project.farm.clock() - last.at) / 60 if last else 0
    if left > 0:
        raise Refused(
            f"auto-improve was last started within its cooldown of {minutes:g} min. "
            f"Wait {math.ceil(left)} min, or add --force.",
            code="cooldown_active",
        )
