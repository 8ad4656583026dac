"""What both batch APIs share: a queue of batches that end after a while, and the faults that tests want."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from evalfarm_simulator.behaviour import BatchBehaviour
from evalfarm_simulator.wire import Response

Answer = Callable[[str, Mapping[str, str], bytes], tuple[int, Any]]
"""From a request's path, headers and body to its status and JSON. It bills the request."""

LIFETIME_SECONDS = 24 * 3600


class BatchLine(NamedTuple):
    custom_id: str
    path: str
    body: bytes


class LineOutcome(NamedTuple):
    custom_id: str
    status: int | Literal["expired", "cancelled"]
    body: Any = None


@dataclass
class QueuedBatch:
    id: str
    created: float
    headers: Mapping[str, str]
    size: int
    waiting: list[BatchLine]
    fields: dict[str, Any] = field(default_factory=dict)
    """What only one of the APIs keeps about it."""
    outcomes: list[LineOutcome] = field(default_factory=list)
    cancelled: bool = False
    ended: float | None = None


class BatchQueue:
    def __init__(
        self, answer: Answer, behaviour: Callable[[], BatchBehaviour], clock: Callable[[], float]
    ) -> None:
        self.batches: dict[str, QueuedBatch] = {}
        """Oldest first."""
        self.created = 0
        self.clock = clock
        self._answer, self._behaviour = answer, behaviour
        self._numbers = itertools.count(1)

    def new_id(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers):012d}"

    def has_room(self, requests: int) -> bool:
        queued = sum(len(batch.waiting) for batch in self.batches.values())
        return queued + requests <= self._behaviour().max_queued

    def add(self, prefix: str, headers: Mapping[str, str], lines: list[BatchLine]) -> QueuedBatch:
        batch = QueuedBatch(self.new_id(prefix), self.clock(), headers, len(lines), lines)
        self.batches[batch.id] = batch
        self.created += 1
        return batch

    def creation_reply(self, shown: dict[str, Any]) -> Response:
        behaviour, response = self._behaviour(), as_json(200, shown)
        if behaviour.replies_to_lose:
            behaviour.replies_to_lose -= 1
            response.dropped = True
        return response

    def run_due(self) -> None:
        """End each batch whose time is up. A cancelled one has run a share of its requests by then."""
        behaviour, now = self._behaviour(), self.clock()
        for batch in self.batches.values():
            if batch.ended is not None:
                continue
            if now - batch.created >= behaviour.seconds:
                expired = min(behaviour.requests_to_expire, batch.size)
                behaviour.requests_to_expire -= expired
                self._end(batch, batch.size - expired, "expired")
            elif batch.cancelled:
                self._end(batch, int(batch.size * (now - batch.created) / behaviour.seconds), "cancelled")

    def newest_first(self, prefix: str, after: str | None, limit: int) -> tuple[list[QueuedBatch], bool]:
        """One page, and whether there are more."""
        found = [
            batch
            for name, batch in reversed(self.batches.items())
            if name.startswith(prefix) and (after is None or name < after)
        ]
        return found[:limit], len(found) > limit

    def _end(self, batch: QueuedBatch, run: int, rest: Literal["expired", "cancelled"]) -> None:
        lines, batch.waiting, batch.ended = batch.waiting, [], self.clock()
        batch.outcomes = [
            *(
                LineOutcome(line.custom_id, *self._answer(line.path, batch.headers, line.body))
                for line in lines[:run]
            ),
            *(LineOutcome(line.custom_id, rest) for line in lines[run:]),
        ]
        # Neither vendor keeps the order of the requests.
        batch.outcomes.reverse()


def as_json(status: int, body: Any) -> Response:
    return Response(status, json.dumps(body).encode())


def as_page(items: list[dict[str, Any]], more: bool) -> Response:
    first, last = (items[0]["id"], items[-1]["id"]) if items else (None, None)
    return as_json(
        200, {"object": "list", "data": items, "first_id": first, "last_id": last, "has_more": more}
    )


def json_lines(rows: Iterable[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
