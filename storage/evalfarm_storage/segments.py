"""Segments lie under their run and order, so that recovery can list what nobody reported."""

from __future__ import annotations

from collections.abc import Iterator

from evalfarm_core.model.jobs import Place
from evalfarm_core.model.results import Entry, Segment
from evalfarm_core.records import Digest
from evalfarm_storage.store import Store


class Segments:
    def __init__(self, store: Store, run: str, order: int) -> None:
        self._store = store
        self._under = f"runs/{run}/segments/{order}"

    def put(self, segment: Segment) -> Digest:
        return self._store.put(segment, self._under)

    def get(self, digest: Digest) -> Segment:
        return self._store.get(digest, Segment, self._under)

    def get_bytes(self, digest: Digest) -> bytes:
        return self._store.get_bytes(digest, self._under)

    def entry(self, place: Place) -> Entry:
        return self.get(place.segment).entries[place.entry]

    def digests(self) -> Iterator[Digest]:
        return self._store.digests(self._under)
