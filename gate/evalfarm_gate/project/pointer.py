"""The pointer to the active revision, and the chain of generations behind it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from evalfarm_core.errors import BadInput, Damaged, NotFound, Refused
from evalfarm_core.model.goals import DEFAULT_MARGIN, Goal
from evalfarm_core.model.revisions import Revision, base_text
from evalfarm_core.records import Digest, Record, Stored, short
from evalfarm_gate.project import outbox
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.revision_models import actor_for, chosen_model
from evalfarm_storage.store import Held, Store

_POINTER = "pointer"

Cause = Literal["init", "promotion", "rollback"]


class Basis(Record):
    """How a revision came to be active. A rollback to it restores this too."""

    address: str | None = None
    """Where its model was served then, if it names one."""
    goal: Goal = "better"
    margin: float = DEFAULT_MARGIN
    validation_only: bool = False
    summed_change: float | None = None
    summed_since: int | None = None
    """The gains of the unbroken line of no-worse promotions that led to it, and where that line began."""


class Generation(Stored):
    """The pointer's value. When it moves, the old value is kept as an object that the new one names."""

    format: Literal["generation/1"] = "generation/1"
    number: int
    revision: Digest
    cause: Cause
    by: str
    at: datetime
    run: str | None = None
    verdict: Digest | None = None
    basis: Basis = Basis()
    previous: Digest | None = None
    reason: str | None = None
    """Why it was rolled back, if whoever did so said."""


def current(store: Store) -> Generation | None:
    held = store.read_ref(_POINTER, Generation)
    return held.value if held else None


def active(store: Store) -> Generation:
    return _held(store).value


def history(store: Store) -> Iterator[Generation]:
    """Newest first."""
    generation = current(store)
    while generation:
        yield generation
        generation = store.get(generation.previous, Generation) if generation.previous else None


def initialise(project: Project, instructions: str, by: str, model: str | None = None) -> Generation:
    """`model` is the name of a [models.NAME] section."""
    settings = project.farm.settings()
    revision = Revision(base=base_text(instructions), model=chosen_model(settings, model) if model else None)
    first = Generation(
        number=0,
        revision=project.store.put(revision),
        cause="init",
        by=by,
        at=project.farm.now(),
        basis=Basis(address=actor_for(settings, revision).base_url if model else None),
    )
    if current(project.store) is None:
        outbox.expect_generation(project, 0)
    if not project.store.swap_ref(_POINTER, None, first):
        raise BadInput(
            "This project already has an active revision. To change it, run `evalfarm promote`.",
            code="already_initialised",
        )
    return first


def promote(
    project: Project, evaluated: int, revision: Digest, *, run: str, verdict: Digest, by: str, basis: Basis
) -> bool:
    """Move the pointer if it is still at the generation that was evaluated. Safe to repeat.

    Says whether the generation after that one is this run's, whenever it was made.
    """
    held = _held(project.store)
    if held.value.number == evaluated:
        _move(project, held, revision, "promotion", by, basis, run, verdict)
    successor = next((each for each in history(project.store) if each.number == evaluated + 1), None)
    return successor is not None and successor.run == run


def roll_back(
    project: Project, target: str | None, by: str, expected: int | None = None, reason: str | None = None
) -> Generation:
    """A new generation for an earlier active revision; by default the one that the active one replaced."""
    store = project.store
    held = _held(store)
    if expected is not None and expected != held.value.number:
        raise stale(expected, held.value.number)
    revision = resolve(store, target) if target else store.get(held.value.revision, Revision).parent
    if revision is None:
        raise BadInput(
            "The active revision is the first one, so there is nothing to roll back to. "
            "To return to a later one, name a generation from `evalfarm revision list`."
        )
    if revision == held.value.revision:
        raise BadInput(
            f"Revision {short(revision)} is already active. `evalfarm revision list` shows others."
        )
    earlier = next((each for each in history(store) if each.revision == revision), None)
    if earlier is None:
        raise BadInput(f"Revision {short(revision)} was never active, so it must pass `evalfarm promote`.")
    moved = _move(project, held, revision, "rollback", by, earlier.basis, reason=reason)
    if moved is None:
        raise stale(held.value.number, active(store).number)
    return moved


def resolve(store: Store, name: str) -> Digest:
    """A revision's digest from "active", a generation's number, or at least 8 digits of the digest."""
    if name == "active":
        return active(store).revision
    digits = name.lower().removeprefix("sha256:")
    found = []
    if re.fullmatch(r"[0-9]{1,7}", name):
        found = [each.revision for each in history(store) if each.number == int(name)]
    elif re.fullmatch(r"[0-9a-f]{8,64}", digits):
        alike = (each for each in store.digests(f"objects/{digits[:2]}") if each[7:].startswith(digits))
        found = [digest for digest in alike if _is_revision(store, digest)]
    if len(found) != 1:
        raise NotFound(
            f'"{name[:80]}" does not name one revision. Give a generation\'s number or the start of a '
            "digest, as `evalfarm revision list` shows them."
        )
    return found[0]


def stale(evaluated: int, now: int) -> Refused:
    return Refused(
        f"The pointer moved from generation {evaluated} to {now} in the meantime, and stays there. "
        "Start again from the revision that is active now.",
        code="stale_incumbent",
    )


def _held(store: Store) -> Held[Generation]:
    held = store.read_ref(_POINTER, Generation)
    if held is None:
        raise NotFound(
            "This project has no active revision yet. Run `evalfarm revision init FILE` on the "
            "instructions that are in use today.",
            code="no_revision",
        )
    return held


def _move(
    project: Project,
    held: Held[Generation],
    revision: Digest,
    cause: Cause,
    by: str,
    basis: Basis,
    run: str | None = None,
    verdict: Digest | None = None,
    reason: str | None = None,
) -> Generation | None:
    generation = Generation(
        number=held.value.number + 1,
        revision=revision,
        cause=cause,
        by=by,
        at=project.farm.now(),
        run=run,
        verdict=verdict,
        basis=basis,
        reason=reason,
        previous=project.store.put(held.value),
    )
    outbox.expect_generation(project, generation.number)
    return generation if project.store.swap_ref(_POINTER, held, generation) else None


def _is_revision(store: Store, digest: Digest) -> bool:
    try:
        store.get(digest, Revision)
    except Damaged as error:
        if error.code == "unreadable_format":
            return False
        raise
    return True
