"""A reader's draws in memory, with what filters ask about each. A column is read when first needed."""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from threading import Condition
from typing import Any, NamedTuple, TypeVar, cast

from cachetools import LRUCache, cached

from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Conversation
from evalfarm_core.model.jobs import Place
from evalfarm_core.model.results import Body, Execution, Judgment, Segment
from evalfarm_core.model.selection import values_of
from evalfarm_core.records import Digest
from evalfarm_gate.exports.reader import Reader
from evalfarm_gate.scoring.criteria import wording_of
from evalfarm_gate.scoring.reports import Draw, Side
from evalfarm_storage.prefetch import prefetched

H = TypeVar("H", bound=Hashable)
C = TypeVar("C", bound=Callable[..., list[Any]])

_ROWS_KEPT = 600_000
"""In all columns of all runs together. A row takes up to about 600 bytes."""


class RubricRow(NamedTuple):
    """A criterion of a case."""

    id: str
    title: str
    """The id and the description, which tell apart criteria that share an id."""
    critical: bool
    weight: float


class Judged(NamedTuple):
    """What only an episode's judgment holds."""

    execution: Place | None
    flags: tuple[str, ...]


_columns: LRUCache[Hashable, list[Any]] = LRUCache(_ROWS_KEPT, lambda rows: min(len(rows) + 100, _ROWS_KEPT))
# The condition makes a second request wait for the first, as when someone reloads a slow page.
_reading = Condition()


def _column(read: C) -> C:
    def key(reader: Reader, *more: str) -> Hashable:
        return reader.key, read.__name__, *more

    return cast("C", cached(_columns, key, condition=_reading)(read))


@_column
def draws(reader: Reader) -> list[Draw]:
    once = _interner()

    def small(side: Side) -> Side:
        return Side(_small(side.judgment), once(side.failed), side.order)

    return [draw._replace(arms=tuple(map(small, draw.arms))) for draw in reader.draws()]


@_column
def rubrics(reader: Reader) -> list[tuple[RubricRow, ...]]:
    def rubric(case: Case) -> tuple[RubricRow, ...]:
        return tuple(
            RubricRow(row.id, ": ".join(wording_of(row)), row.critical, row.weight) for row in case.rubric
        )

    return _by_case(reader, rubric)


@_column
def values(reader: Reader, field: str) -> list[tuple[str, ...]]:
    return _by_case(reader, lambda case: tuple(values_of(case, field)))


@_column
def judgments(reader: Reader) -> list[Judged | None]:
    """By episode: a draw's position times the number of arms, plus the arm."""
    arms = len(reader.arms)
    wanted = defaultdict(list)
    for position, draw in enumerate(draws(reader)):
        for arm, side in enumerate(draw.arms):
            if place := side.judgment:
                wanted[reader.stage_of(draw), place.segment].append((position * arms + arm, place.entry))
    found: list[Judged | None] = [None] * (reader.count() * arms)
    segments = prefetched(lambda each: reader.segments(each[0]).get(each[1]), wanted, ahead=4)
    for entries, segment in zip(wanted.values(), segments, strict=True):
        for episode, number in entries:
            entry = segment.entries[number]
            flags = entry.body.flags if isinstance(entry.body, Judgment) else ()
            found[episode] = Judged(_small(entry.attempt.after), flags)
    return found


def places_with(reader: Reader, segments: Iterable[tuple[int, Digest]], text: str) -> set[Place]:
    """The results in these segments, each given with its stage, that hold the case-folded text."""
    as_stored = json.dumps(text, ensure_ascii=False)[1:-1]

    def search(stage_and_digest: tuple[int, Digest]) -> list[Place]:
        stage, digest = stage_and_digest
        data = reader.segments(stage).get_bytes(digest)
        # Parsing is most of the cost, and most segments do not hold the text at all.
        if as_stored not in data.decode().casefold():
            return []
        entries = enumerate(Segment.model_validate_json(data).entries)
        return [Place(digest, number) for number, entry in entries if holds(_texts(entry.body), text)]

    return {place for found in prefetched(search, segments, ahead=4) for place in found}


def holds(texts: Iterable[str], folded: str) -> bool:
    return any(folded in text.casefold() for text in texts)


def said_in(conversations: Iterable[Conversation]) -> Iterator[str]:
    for turn in (turn for conversation in conversations for turn in conversation):
        yield turn.content
        for call in turn.tool_calls:
            yield from (call.name, call.arguments, call.result or "")


def _texts(body: Body) -> Iterable[str]:
    if isinstance(body, Execution):
        return said_in(body.conversations)
    return (mark.rationale for mark in body.marks) if isinstance(body, Judgment) else ()


def _by_case(reader: Reader, read: Callable[[Case], H]) -> list[H]:
    once = _interner()
    return [once(read(reader.episodes.case(draw))) for draw in draws(reader)]


def _small(place: Place | None) -> Place | None:
    return place and Place(sys.intern(place.segment), place.entry)


def _interner() -> Callable[[H], H]:
    """Large packs repeat the same few values, and keeping one of each is most of the memory saved."""
    seen: dict[Any, Any] = {}
    return lambda value: seen.setdefault(value, value)
