"""Webhook events that wait to be delivered. Each is stored before its cause can be forgotten."""

from __future__ import annotations

from typing import Literal

from evalfarm_core.records import Stored, canonical_json, digest_of
from evalfarm_gate.project.context import Project
from evalfarm_storage.changes import mark_changed

FOLDER = "outbox"


class Pending(Stored):
    format: Literal["webhook/1"] = "webhook/1"
    project: str
    at: float
    body: str | None = None
    generation: int | None = None
    """In place of a body: the pointer is about to move to this generation, and the event describes that."""
    attempts: int = 0
    due: float = 0


def event_id(*identity: object) -> str:
    """The same for the same event, whichever process makes it and however often."""
    return "msg_" + digest_of(canonical_json(identity)).removeprefix("sha256:")[:32]


def add_event(project: Project, name: str, body: str) -> None:
    _add(project, name, Pending(project=project.name, at=project.farm.clock(), body=body))


def expect_generation(project: Project, number: int) -> None:
    """Call it before the pointer moves, so that no crash can lose the event."""
    pending = Pending(project=project.name, at=project.farm.clock(), generation=number)
    # Each try has its own name, since a deliverer may be discarding one that an old crash left behind.
    _add(project, f"{project.name}.{number}.{int(pending.at) // 60}", pending)


def _add(project: Project, name: str, pending: Pending) -> None:
    farm = project.farm
    if farm.settings().notify:
        farm.store.swap_ref(f"{FOLDER}/{name}", None, pending)
        mark_changed(farm.backend, FOLDER)
