"""An order's journal: numbered entries that can only be created.

It records which of a job's duplicate results counts. It also fences: of two schedulers that write the same
number, one loses and must start again from what is stored. Entries are never deleted, since a gap would
let a deposed scheduler through. Snapshots sum up runs of entries, so that recovery reads few objects.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Literal, TypeVar

from evalfarm_core.errors import Damaged
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import Manifest, ManifestPage, Spend
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_scheduler.orders.state import Note, OrderTally, Summary
from evalfarm_scheduler.runtime.background import ReadMany
from evalfarm_storage.store import Store

T = TypeVar("T", bound=Stored)

ENTRIES_PER_SNAPSHOT = 128
NOTES_PER_SNAPSHOT = 1024
_READ_AHEAD = 8


class Fenced(Exception):
    """Another scheduler has written to the journal."""


class Unsure(Record):
    """Calls that may have been billed although no reply was recorded, at their worst cost."""

    calls: int = 0
    cost: float = 0


class JournalBooks(Record):
    """The state that does not follow from notes. Each entry holds all of it."""

    repairs: int = 0
    unsure: dict[Role, Unsure] = {}
    ceiling: int = 0
    """Under a cap, the most calls that can have been billed before the next entry."""
    dearest: float = 0
    """The most that one of those calls can cost."""
    served: dict[str, str] = {}
    """The model name that the provider gave for each arm and for the judge."""


class JournalEntry(Stored):
    format: Literal["journal-entry/1"] = "journal-entry/1"
    writer: str
    books: JournalBooks = JournalBooks()
    """Its `repairs` takes effect before its notes."""
    notes: tuple[Note, ...] = ()


class Snapshot(Stored):
    format: Literal["journal-fold/1"] = "journal-fold/1"
    entries: int
    """How many entries it summarises, from where the previous snapshot ended."""
    books: JournalBooks
    summary: Summary
    page: Digest
    """The `ManifestPage` of these entries."""


class Journal:
    """Every method waits for the store, and may be called again after `Unreachable`. Call one at a time."""

    def __init__(self, store: Store, name: OrderName) -> None:
        self._store = store
        self._name = name
        self._pages: list[Digest] = []
        self._tail: list[JournalEntry] = []
        self.length = 0

    def replay(self, tally: OrderTally, read_many: ReadMany) -> JournalBooks:
        self._pages, self._tail, self.length = [], [], 0
        books = JournalBooks()
        for snapshot in self._series(Snapshot, self._snapshot_ref, 0, read_many):
            self._pages.append(snapshot.page)
            self.length += snapshot.entries
            books = snapshot.books
            tally.repair(books.repairs)
            tally.merge(snapshot.summary)
        for entry in self._series(JournalEntry, self._entry_ref, self.length, read_many):
            self._tail.append(entry)
            self.length += 1
            books = entry.books
            tally.repair(books.repairs)
            for note in entry.notes:
                tally.apply(note)
        return books

    def append(self, entry: JournalEntry) -> None:
        """Durable on return. Raises `Fenced`."""
        is_long = (
            len(self._tail) >= ENTRIES_PER_SNAPSHOT
            or sum(len(each.notes) for each in self._tail) >= NOTES_PER_SNAPSHOT
        )
        if is_long or (self._tail and self._tail[-1].books.repairs != entry.books.repairs):
            self._write_snapshot()
        self._create(self._entry_ref(self.length), entry)
        self._tail.append(entry)
        self.length += 1

    def seal(self, spend: dict[Role, Spend]) -> Digest:
        """Store the manifest of all that has been appended."""
        pages = (*self._pages, self._put_page())
        return self._store.put(Manifest(order=self._name.digest, pages=pages, spend=spend))

    def _write_snapshot(self) -> None:
        summary = OrderTally.summarise([note for entry in self._tail for note in entry.notes])
        snapshot = Snapshot(
            entries=len(self._tail), books=self._tail[-1].books, summary=summary, page=self._put_page()
        )
        self._create(self._snapshot_ref(len(self._pages)), snapshot)
        self._pages.append(snapshot.page)
        self._tail = []

    def _put_page(self) -> Digest:
        attempts = tuple(note.attempt for entry in self._tail for note in entry.notes if note.counts)
        return self._store.put(ManifestPage(attempts=attempts))

    def _create(self, ref: str, value: Stored) -> None:
        # An earlier try at this very write may have landed after all.
        if not self._store.swap_ref(ref, None, value) and self._read(type(value), ref) != value:
            raise Fenced

    def _series(
        self, kind: type[T], ref: Callable[[int], str], first: int, read_many: ReadMany
    ) -> Iterator[T]:
        for start in count(first, _READ_AHEAD - 1):
            refs = [ref(number) for number in range(start, start + _READ_AHEAD)]
            found = list(read_many(partial(self._read, kind), refs))
            for index, value in enumerate(found[:-1]):
                if value is None and not any(found[index:]):
                    return
                # It may have been written between the two reads.
                if (value := value or self._read(kind, refs[index])) is None:
                    raise Damaged(
                        f"{self._store.project}/refs/{refs[index]} is missing from the store. "
                        "Restore it from a backup."
                    )
                yield value

    def _read(self, kind: type[T], ref: str) -> T | None:
        held = self._store.read_ref(ref, kind)
        return held.value if held else None

    def _entry_ref(self, number: int) -> str:
        return f"journal/{self._name.run}/{self._name.number}/{number:09}"

    def _snapshot_ref(self, number: int) -> str:
        return f"journal/{self._name.run}/{self._name.number}/folds/{number:06}"
