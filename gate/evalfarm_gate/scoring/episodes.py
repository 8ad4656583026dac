"""Reads a scored split's episodes in full, a few at a time, so that memory does not grow with the run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from cachetools import LRUCache

from evalfarm_core.model.cases import Case
from evalfarm_core.model.jobs import Place
from evalfarm_core.model.orders import CaseChunk, Order
from evalfarm_core.model.results import Entry, Execution, Judgment, Segment
from evalfarm_core.records import Digest
from evalfarm_gate.scoring.families import Families
from evalfarm_gate.scoring.reports import Draw, DrawIndex, DrawPage, Side, SplitReport
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store

# Neighbouring draws finish at about the same time, so they share segments.
_SEGMENTS_KEPT = 64
_CHARACTERS_KEPT = 8_000_000


class Episode(NamedTuple):
    execution: Execution
    judgment: Judgment


class OrderEpisodes:
    """Reads the case and the episodes that a draw names. `order` is the split's first."""

    def __init__(self, store: Store, order: Digest) -> None:
        self._store, self._first = store, order
        self._order: Callable[[Digest], Order] = cache(lambda digest: store.get(digest, Order))
        self._segments = LRUCache[Digest, Segment](_CHARACTERS_KEPT, getsizeof=_weight)
        self._chunk: Callable[[Digest], CaseChunk] = lru_cache(2)(lambda digest: store.get(digest, CaseChunk))
        self.order = self._order(order)

    def case(self, draw: Draw) -> Case:
        return self._chunk(self._order_of(draw.arms[0]).parts[draw.part].source).cases[draw.item]

    def episode(self, side: Side) -> Episode | None:
        """None if it is missing."""
        judged = self._entry(side, side.judgment)
        executed = self._entry(side, judged.attempt.after) if judged else None
        if judged and executed and isinstance(judged.body, Judgment) and isinstance(executed.body, Execution):
            return Episode(executed.body, judged.body)
        return None

    def _segment(self, order: Order, digest: Digest) -> Segment:
        if digest not in self._segments:
            self._segments[digest] = Segments(self._store, order.run, order.number).get(digest)
        return self._segments[digest]

    def _order_of(self, side: Side) -> Order:
        return self._order(side.order) if side.order else self.order

    def _entry(self, side: Side, place: Place | None) -> Entry | None:
        return self._segment(self._order_of(side), place.segment).entries[place.entry] if place else None


class Episodes(OrderEpisodes):
    """It does not know about sealing: outside the gate's own logic, get one from `sealing.episodes_of`."""

    def __init__(self, store: Store, order: Digest, report: SplitReport) -> None:
        super().__init__(store, order)
        self.report = report

    def count(self, *, flipped: bool = False) -> int:
        return sum(index.flipped if flipped else index.draws for index in self.report.draws)

    def draws(self, *, start: int = 0, flipped: bool = False) -> Iterator[Draw]:
        """Look by look in the pack's order, from the `start`th of those wanted. It skips whole pages."""
        for index in self.report.draws:
            wanted = index.flipped if flipped else index.draws
            if start < wanted:
                yield from [draw for draw in self.page(index) if not flipped or draw.flipped][start:]
            start = max(0, start - wanted)

    def page(self, index: DrawIndex) -> Sequence[Draw]:
        draws = self._store.get(index.page, DrawPage).draws
        if index.order is None:
            return draws
        return [
            draw._replace(
                arms=tuple(side._replace(order=index.order) for side in draw.arms), scored=index.scored
            )
            for draw in draws
        ]

    def families(self) -> Families:
        return Families(self._store, self.report.by_family)


def _weight(segment: Segment) -> int:
    """Its text, within limits that make the cache hold from 3 segments to `_SEGMENTS_KEPT`.

    One segment of judgments and one of executions are in use together, however large they are.
    """
    characters = sum(map(_characters, segment.entries))
    return min(max(characters, _CHARACTERS_KEPT // _SEGMENTS_KEPT), _CHARACTERS_KEPT // 3)


def _characters(entry: Entry) -> int:
    if isinstance(entry.body, Execution):
        turns = [turn for conversation in entry.body.conversations for turn in conversation]
        calls = (len(call.arguments) + len(call.result or "") for turn in turns for call in turn.tool_calls)
        return sum(len(turn.content) for turn in turns) + sum(calls)
    return sum(len(mark.rationale) for mark in entry.body.marks) if isinstance(entry.body, Judgment) else 0
