"""The ledger: every split that a project has run, so that no holdout can repeat one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from evalfarm_core.records import Digest, Record, Stored, canonical_value
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import Store

if TYPE_CHECKING:
    from evalfarm_packs.duplicates import Prints

_HEAD = "ledger"
_PAGE_ENTRIES = 64
_BUNDLE_CASES = 20_000

Use = Literal["train", "validation", "holdout", "unsealed"]


class LedgerEntry(Record):
    use: Use
    split: Digest
    pack: Digest
    run: str
    by: str
    at: datetime
    candidate: Digest | None = None
    portion_of: Digest | None = None
    """The whole holdout, if `split` is a portion drawn from it."""
    identity: Digest | None = None
    """For a portion: what its candidate says and which model says it, whatever its parent."""


class _Page(Stored):
    format: Literal["ledger-page/1"] = "ledger-page/1"
    entries: tuple[LedgerEntry, ...]


class _Bundle(Stored):
    """Copies of many splits' fingerprints, each with the entry that first used it, to be read at once."""

    format: Literal["ledger-bundle/1"] = "ledger-bundle/1"
    prints: tuple[tuple[LedgerEntry, dict[str, Any]], ...]


class _BundleLink(NamedTuple):
    digest: Digest
    members: int
    cases: int


class _Head(Stored):
    format: Literal["ledger/1"] = "ledger/1"
    pages: tuple[Digest, ...] = ()
    recent: tuple[LedgerEntry, ...] = ()
    bundles: tuple[_BundleLink, ...] = ()
    """They cover every entry. A ledger from before they existed has none, until its next entry."""


def entries(store: Store) -> list[LedgerEntry]:
    """Oldest first. Entries are only ever added, so a position keeps its meaning."""
    return _entries(store, _head(store))


def latest_entry(store: Store, run: str) -> LedgerEntry | None:
    """The ledger is read only as far back as that run."""
    return next((entry for entry in _newest_first(store) if entry.run == run), None)


def is_unsealed(store: Store, run: str) -> bool:
    last = latest_entry(store, run)
    return last is not None and last.use == "unsealed"


def record(
    store: Store, entry: LedgerEntry, check: Callable[[list[LedgerEntry]], LedgerEntry | None] | None = None
) -> list[LedgerEntry]:
    """Add the entry unless its run already has, and return the entries before it.

    `check` sees exactly the entries that the new one will follow. It may refuse by raising, or return an
    entry to add in place of this one.
    """
    while True:
        held = store.read_ref(_HEAD, _Head)
        head = held.value if held else _Head()
        known = _entries(store, head)
        for position, other in enumerate(known):
            if (other.run, other.use) == (entry.run, entry.use):
                return known[:position]
        added = (check(known) if check else None) or entry
        bundled = {each.split for each in known} if head.bundles else set()
        unbundled = [each for each in (*known, added) if each.split not in bundled]
        pages, recent = head.pages, (*head.recent, added)
        if len(recent) == _PAGE_ENTRIES:
            pages, recent = (*pages, store.put(_Page(entries=recent))), ()
        bundles = _bundled(store, head.bundles, prints_used_by(store, unbundled))
        if store.swap_ref(_HEAD, held, _Head(pages=pages, recent=recent, bundles=bundles)):
            return known


def length(store: Store) -> int:
    head = _head(store)
    return len(head.pages) * _PAGE_ENTRIES + len(head.recent)


def used(store: Store) -> Iterator[tuple[LedgerEntry, Prints]]:
    """The fingerprints of all that the project has run.

    The number of reads grows with the logarithm of the history, and by one for every 20,000 cases.
    """
    head = _head(store)
    return _unbundled(store, head.bundles) if head.bundles else prints_used_by(store, _entries(store, head))


def prints_used_by(store: Store, known: Sequence[LedgerEntry]) -> Iterator[tuple[LedgerEntry, Prints]]:
    """The fingerprints of each split that these entries name, with the first entry that does."""
    first_uses: dict[Digest, LedgerEntry] = {}
    for entry in known:
        first_uses.setdefault(entry.split, entry)
    return ((entry, prints) for split, entry in first_uses.items() for prints in prints_of(store, split))


def prints_of(store: Store, split: Digest) -> Iterator[Prints]:
    from evalfarm_packs.duplicates import Prints  # numpy is slow to import, and most commands need none.

    return (store.get(digest, Prints) for digest in store.get(split, StoredSplit).prints)


def _bundled(
    store: Store, links: Sequence[_BundleLink], added: Iterable[tuple[LedgerEntry, Prints]]
) -> tuple[_BundleLink, ...]:
    """A new bundle absorbs the earlier ones that are no larger, as a binary counter carries.

    That keeps the bundles few, and copies each fingerprint only a logarithmic number of times.
    """
    kept = list(links)
    for members, cases in _in_batches(added):
        while kept and kept[-1].members <= len(members) and kept[-1].cases + cases <= _BUNDLE_CASES:
            earlier = kept.pop()
            members[:0] = store.get(earlier.digest, _Bundle).prints
            cases += earlier.cases
        kept.append(_BundleLink(store.put(_Bundle(prints=tuple(members))), len(members), cases))
    return tuple(kept)


def _in_batches(
    added: Iterable[tuple[LedgerEntry, Prints]],
) -> Iterator[tuple[list[tuple[LedgerEntry, dict[str, Any]]], int]]:
    members: list[tuple[LedgerEntry, dict[str, Any]]] = []
    cases = 0
    for entry, prints in added:
        if members and cases + len(prints.ids) > _BUNDLE_CASES:
            yield members, cases
            members, cases = [], 0
        members.append((entry, canonical_value(prints)))
        cases += len(prints.ids)
    if members:
        yield members, cases


def _unbundled(store: Store, links: Sequence[_BundleLink]) -> Iterator[tuple[LedgerEntry, Prints]]:
    from evalfarm_packs.duplicates import Prints

    for bundle in prefetched(lambda link: store.get(link.digest, _Bundle), links, ahead=4):
        yield from ((entry, Prints.model_validate(prints)) for entry, prints in bundle.prints)


def _head(store: Store) -> _Head:
    held = store.read_ref(_HEAD, _Head)
    return held.value if held else _Head()


def _newest_first(store: Store) -> Iterator[LedgerEntry]:
    head = _head(store)
    yield from reversed(head.recent)
    for digest in reversed(head.pages):
        yield from reversed(store.get(digest, _Page).entries)


def _entries(store: Store, head: _Head) -> list[LedgerEntry]:
    pages = prefetched(lambda digest: store.get(digest, _Page), head.pages) if head.pages else ()
    return [*(entry for page in pages for entry in page.entries), *head.recent]
