"""Stores an order's sources, and checks that what was copied is the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from cachetools import LRUCache

from evalfarm_core.errors import Damaged
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Entry, Segment
from evalfarm_core.model.sources import ResultRef, Source, Sources
from evalfarm_core.protocol.run_control import Manifest, ManifestPage
from evalfarm_core.records import Digest
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store

_SEGMENTS_KEPT = 32


def with_sources(store: Store, order: Order, sources: Mapping[int, Source]) -> Order:
    """The order, with these episodes starting from earlier results. It stores the `Sources`."""
    by_part: defaultdict[int, dict[int, Source]] = defaultdict(dict)
    for episode in sorted(sources):
        by_part[order.slot(episode).part][episode] = sources[episode]
    stored = {part: store.put(Sources(episodes=episodes)) for part, episodes in by_part.items()}
    return order.model_copy(update={"sources": stored})


def sources_of(store: Store, order: Order) -> dict[int, Source]:
    """By episode."""
    parts = (store.get(digest, Sources).episodes for digest in order.sources.values())
    return {episode: source for part in parts for episode, source in part.items()}


class Entries:
    """Reads entries by reference. Neighbouring episodes share segments, so the latest few are kept."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._segments: LRUCache[Digest, Segment] = LRUCache(_SEGMENTS_KEPT)

    def get(self, ref: ResultRef) -> Entry:
        """Raises `Damaged`."""
        digest, index = ref.place
        if digest not in self._segments:
            self._segments[digest] = Segments(self._store, ref.run, ref.order).get(digest)
        entries = self._segments[digest].entries
        if not 0 <= index < len(entries):
            raise Damaged(f"Run {ref.run} lacks a result that another run names. Run `evalfarm verify`.")
        return entries[index]


def altered_copies(store: Store, order: Order, manifest: Digest) -> Iterator[str]:
    """A problem for each run whose result the order claims to have copied, and did not."""
    sources, entries, altered = sources_of(store, order), Entries(store), set[str]()
    for digest in store.get(manifest, Manifest).pages if sources else ():
        for attempt in store.get(digest, ManifestPage).attempts:
            source = sources.get(attempt.episode)
            ref = source and (source.judgment if attempt.step else source.execution)
            if ref and attempt.outcome == "done" and attempt.place and ref.run not in altered:
                copy = entries.get(ResultRef(order.run, order.number, attempt.place))
                if copy.body != entries.get(ref).body:
                    altered.add(ref.run)
                    yield f"it holds a result that differs from its source in run {ref.run}"
