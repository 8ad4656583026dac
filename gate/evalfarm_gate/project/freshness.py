"""Compares a split with what its project has already run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from evalfarm_core.errors import Refused
from evalfarm_core.io.escape import one_line
from evalfarm_core.records import Digest
from evalfarm_gate.project.ledger import LedgerEntry, prints_of, prints_used_by
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_storage.store import Store

if TYPE_CHECKING:
    from evalfarm_packs.duplicates import Collision, Prints

_SPLITS_COMPARED = 20
_IDS_NAMED = 200
_USES = {"train": "training", "validation": "validation", "holdout": "a holdout"}


def overlap(
    store: Store, split: Digest, used: Iterable[tuple[LedgerEntry, Prints]]
) -> list[Collision[LedgerEntry]]:
    """The split's cases that repeat a task or a family's name of any of these."""
    rest = iter(used)
    if (first := next(rest, None)) is None:
        return []
    from evalfarm_packs.duplicates import collisions  # numpy is slow to import, and most commands need none.

    return collisions(prints_of(store, split), chain([first], rest))


def refusal(
    store: Store, holdout: Digest, found: Sequence[Collision[LedgerEntry]], *, naming: bool
) -> Refused:
    """For a holdout with these collisions. Only when `naming` does the message give the ids of cases."""
    total = store.get(holdout, StoredSplit).cases
    repeats = f"{len(found):,} of the holdout's {total:,} cases repeat what this project has already run"
    if not naming:
        return consumed(f"{repeats}. `evalfarm holdout status --cases PACK` names them.")
    advice = "A holdout is good for one verdict, and needs new tasks in new families."
    if spent := next((each.source for each in found if each.source.split == holdout), None):
        ids = _listed(each.case_id for each in found)
        return consumed(f"This holdout was consumed by run {spent.run}. Its cases: {ids}.\n{advice}")
    lines = [f"{repeats}:", *map(_describe, found[:10])]
    if rest := found[10:]:
        lines.append(f"  and {_listed(collision.case_id for collision in rest)}")
    return consumed("\n".join([*lines, f"Drop those cases. {advice}"]))


def consumed(message: str) -> Refused:
    return Refused(message, code="holdout_consumed")


def candidates_seen(store: Store, validation: Digest, known: Sequence[LedgerEntry]) -> int:
    """How many candidates were tested on this split, or on one with at least half of its tasks."""
    tests = [entry for entry in known if entry.use == "validation" and entry.candidate]
    cases = store.get(validation, StoredSplit).cases
    same = versions_of(store, validation, tests, least_shared=(cases + 1) // 2)
    return len({entry.candidate for entry in same})


def versions_of(
    store: Store, split: Digest, known: Sequence[LedgerEntry], *, least_shared: int
) -> list[LedgerEntry]:
    """The entries that used this split, or one of the latest others that shares enough tasks with it.

    A portion counts as the whole holdout that it was drawn from.
    """
    wholes = [entry.model_copy(update={"split": entry.portion_of or entry.split}) for entry in known]
    others = list({entry.split: entry for entry in reversed(wholes) if entry.split != split}.values())
    same = {split}
    for other in others[:_SPLITS_COMPARED]:
        found = overlap(store, split, prints_used_by(store, [other]))
        if sum(each.kind == "task" for each in found) >= least_shared:
            same.add(other.split)
    return [entry for entry in known if (entry.portion_of or entry.split) in same]


def _describe(collision: Collision[LedgerEntry]) -> str:
    relation = "is the same task as" if collision.kind == "task" else "has the family of"
    used = f"used as {_USES[collision.source.use]} by run {collision.source.run}"
    return f'  "{one_line(collision.case_id)}" {relation} "{one_line(collision.other_id)}", {used}'


def _listed(ids: Iterable[str]) -> str:
    names = list(ids)
    shown = ", ".join(f'"{one_line(name)}"' for name in names[:_IDS_NAMED])
    more = f" and {len(names) - _IDS_NAMED:,} more (`evalfarm holdout status --cases PACK --json` lists all)"
    return shown + (more if len(names) > _IDS_NAMED else "")
