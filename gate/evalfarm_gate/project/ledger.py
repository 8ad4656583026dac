"""The ledger: every split that a project has run, so that no holdout can repeat one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from evalfarm_core.errors import Refused
from evalfarm_core.io.escape import one_line
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import Store

if TYPE_CHECKING:
    from evalfarm_packs.duplicates import Collision, Prints

_HEAD = "ledger"
_PAGE_ENTRIES = 64
_SPLITS_COMPARED = 20
_IDS_NAMED = 200
_USES = {"train": "training", "validation": "validation", "holdout": "a holdout"}


class Entry(Record):
    use: Literal["train", "validation", "holdout", "unsealed"]
    split: Digest
    pack: Digest
    run: str
    by: str
    at: datetime
    candidate: Digest | None = None


class _Page(Stored):
    format: Literal["ledger-page/1"] = "ledger-page/1"
    entries: tuple[Entry, ...]


class _Head(Stored):
    format: Literal["ledger/1"] = "ledger/1"
    pages: tuple[Digest, ...] = ()
    recent: tuple[Entry, ...] = ()


def entries(store: Store) -> list[Entry]:
    """Oldest first. Entries are only ever added, so a position keeps its meaning."""
    held = store.read_ref(_HEAD, _Head)
    return _entries(store, held.value) if held else []


def record(store: Store, entry: Entry, check: Callable[[list[Entry]], None] | None = None) -> list[Entry]:
    """Add the entry unless its run already has, and return the entries before it.

    `check` sees exactly the entries that the new one will follow, and may refuse by raising.
    """
    while True:
        held = store.read_ref(_HEAD, _Head)
        head = held.value if held else _Head()
        known = _entries(store, head)
        for position, other in enumerate(known):
            if (other.run, other.use) == (entry.run, entry.use):
                return known[:position]
        if check:
            check(known)
        pages, recent = head.pages, (*head.recent, entry)
        if len(recent) == _PAGE_ENTRIES:
            pages, recent = (*pages, store.put(_Page(entries=recent))), ()
        if store.swap_ref(_HEAD, held, _Head(pages=pages, recent=recent)):
            return known


def overlap(store: Store, split: Digest, known: Sequence[Entry]) -> list[Collision[Entry]]:
    """The split's cases that repeat a task or family of any of these entries."""
    first_uses = {entry.split: entry for entry in reversed(known) if entry.use != "unsealed"}
    if not first_uses:
        return []
    from evalfarm_packs.duplicates import collisions  # numpy is slow to import, and most commands need none.

    used = ((entry, prints) for entry in first_uses.values() for prints in _prints(store, entry.split))
    return collisions(_prints(store, split), used)


def require_fresh(store: Store, holdout: Digest, known: Sequence[Entry]) -> None:
    spent = next((entry for entry in known if (entry.use, entry.split) == ("holdout", holdout)), None)
    if spent:
        ids = (case_id for prints in _prints(store, holdout) for case_id in prints.ids)
        raise _consumed(f"This holdout was consumed by run {spent.run}. Its cases: {_listed(ids)}.", "")
    if found := overlap(store, holdout, known):
        total = store.get(holdout, StoredSplit).cases
        lines = [f"{len(found):,} of the holdout's {total:,} cases repeat what this project has already run:"]
        lines += map(_describe, found[:10])
        if rest := found[10:]:
            lines.append(f"  and {_listed(collision.case_id for collision in rest)}")
        raise _consumed("\n".join(lines), "Drop those cases. ")


def candidates_seen(store: Store, validation: Digest, known: Sequence[Entry]) -> int:
    """How many candidates were tested on this split, or on one with at least half of its tasks."""
    tests = [entry for entry in known if entry.use == "validation" and entry.candidate]
    others = list({entry.split: entry for entry in reversed(tests) if entry.split != validation}.values())
    cases = store.get(validation, StoredSplit).cases
    same = {validation}
    for other in others[:_SPLITS_COMPARED]:
        if 2 * sum(found.kind == "task" for found in overlap(store, validation, [other])) >= cases:
            same.add(other.split)
    return len({entry.candidate for entry in tests if entry.split in same})


def is_unsealed(store: Store, run: str) -> bool:
    """An unsealing is its run's last entry, so the ledger is read only as far back as that run."""
    last = next((entry for entry in _newest_first(store) if entry.run == run), None)
    return last is not None and last.use == "unsealed"


def _newest_first(store: Store) -> Iterator[Entry]:
    if held := store.read_ref(_HEAD, _Head):
        yield from reversed(held.value.recent)
        for digest in reversed(held.value.pages):
            yield from reversed(store.get(digest, _Page).entries)


def _entries(store: Store, head: _Head) -> list[Entry]:
    pages = prefetched(lambda digest: store.get(digest, _Page), head.pages) if head.pages else ()
    return [*(entry for page in pages for entry in page.entries), *head.recent]


def _prints(store: Store, split: Digest) -> Iterator[Prints]:
    from evalfarm_packs.duplicates import Prints

    return (store.get(digest, Prints) for digest in store.get(split, StoredSplit).prints)


def _describe(collision: Collision[Entry]) -> str:
    relation = "is the same task as" if collision.kind == "task" else "has the family of"
    used = f"used as {_USES[collision.source.use]} by run {collision.source.run}"
    return f'  "{one_line(collision.case_id)}" {relation} "{one_line(collision.other_id)}", {used}'


def _listed(ids: Iterable[str]) -> str:
    names = list(ids)
    shown = ", ".join(f'"{one_line(name)}"' for name in names[:_IDS_NAMED])
    more = f" and {len(names) - _IDS_NAMED:,} more (`evalfarm holdout status --cases PACK --json` lists all)"
    return shown + (more if len(names) > _IDS_NAMED else "")


def _consumed(what: str, remedy: str) -> Refused:
    advice = f"{remedy}A holdout is good for one verdict, and needs new tasks in new families."
    return Refused(f"{what}\n{advice}", code="holdout_consumed")
