"""An order: frozen work that the gate hands to the scheduler, and how it is numbered into episodes."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

from evalfarm_core.model.cases import Case
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.records import Digest, Record, Stored


class CaseChunk(Stored):
    """A run of cases small enough to read for one job."""

    format: Literal["cases/1"] = "cases/1"
    cases: tuple[Case, ...]


class RecordedReply(Record):
    case: Case
    reply: str


class ReplyChunk(Stored):
    """Replies that already exist, for the judge alone."""

    format: Literal["replies/1"] = "replies/1"
    replies: tuple[RecordedReply, ...]


class Part(Record):
    source: Digest
    """A `CaseChunk`, `ReplyChunk` or `Brief`, as the order's kind says."""
    count: int
    repeats: int = 1


class Arm(Record):
    name: str
    revision: Digest
    actor: Model


class Slot(NamedTuple):
    """Where an episode lies in its order. Each field is an index."""

    part: int
    item: int
    repeat: int
    arm: int


class Order(Stored):
    """An episode is a chain of jobs: the first follows from the order, and each result names the next.

    cases: actor (and learner) turns, then the judgment. replies: the judgment alone.
    maintain and propose: one episode of one job.
    """

    format: Literal["order/1"] = "order/1"
    run: str
    number: int
    """Counts the orders of its run, from 0."""
    kind: Literal["cases", "replies", "maintain", "propose"]
    parts: tuple[Part, ...]
    arms: tuple[Arm, ...] = ()
    models: dict[Role, Model]
    """For each role that the order needs, except the actor, which belongs to the arm."""
    sources: dict[int, Digest] = {}
    """By part, the `Sources` of the episodes that start from an earlier order's results."""

    @cached_property
    def _starts(self) -> list[int]:
        arms = len(self.arms) or 1
        return [0, *accumulate(part.count * part.repeats * arms for part in self.parts)]

    @property
    def episodes(self) -> int:
        return self._starts[-1]

    def episodes_of(self, part: int) -> range:
        return range(self._starts[part], self._starts[part + 1])

    def slot(self, episode: int) -> Slot:
        """Arms are interleaved and take turns to go first, so that provider drift cannot look like gain."""
        part = bisect_right(self._starts, episode) - 1
        arms = len(self.arms) or 1
        draw, turn = divmod(episode - self._starts[part], arms)
        item, repeat = divmod(draw, self.parts[part].repeats)
        return Slot(part, item, repeat, (draw + turn) % arms)

    def model(self, role: Role, episode: int) -> Model:
        return self.arms[self.slot(episode).arm].actor if role == "actor" else self.models[role]

    def all_models(self) -> Iterator[tuple[Role, Model]]:
        for arm in self.arms:
            yield "actor", arm.actor
        yield from self.models.items()
