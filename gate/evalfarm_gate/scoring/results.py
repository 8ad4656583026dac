"""Checks a manifest against its order: which episodes have a result, and what that result says."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar, cast

from evalfarm_core.errors import Damaged
from evalfarm_core.model.cases import Case
from evalfarm_core.model.jobs import Attempt, Place
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Body, Entry, Flag, Judgment
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.run_control import Manifest, ManifestPage
from evalfarm_core.records import Digest, short
from evalfarm_gate.scoring.arm_usage import ActorCalls
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store

T = TypeVar("T")

_MISMATCH = "evidence_mismatch"


class Graded(NamedTuple):
    """A judgment without its prose."""

    case_id: str
    criteria: tuple[str, ...]
    passed: tuple[bool, ...]
    actor_models: tuple[str, ...]
    judge_model: str | None
    flags: tuple[Flag, ...]
    reply_characters: int


class Gap(NamedTuple):
    """Why an episode is missing."""

    code: str
    role: Role | None = None
    place: Place | None = None
    """Of the last failure, if that was stored."""


_NOT_RUN = Gap("not_run")


@dataclass(slots=True)
class _Chain:
    steps: int = 0
    last: Place | None = None
    before_last: Place | None = None
    ended: bool = False
    gap: Gap = _NOT_RUN

    def follow(self, attempt: Attempt) -> None:
        if self.gap.code == _MISMATCH:
            return
        if attempt.outcome != "done":
            self.gap = Gap(attempt.code, attempt.role, attempt.place)
        elif self.ended or (attempt.step, attempt.after) != (self.steps, self.last) or not attempt.place:
            self.ended, self.gap = False, Gap(_MISMATCH)
        else:
            self.steps += 1
            self.before_last, self.last = self.last, attempt.place
            self.ended = attempt.next is None


@dataclass
class Tries:
    """One arm's attempts: a candidate that needed many more than the incumbent deserves a look."""

    all: int = 0
    failed: Counter[str] = field(default_factory=Counter)
    actor: ActorCalls = field(default_factory=ActorCalls)


class OrderResults:
    """Reads the manifest's pages and the last result of each episode. It reads no transcript."""

    def __init__(self, store: Store, order: Digest, manifest: Digest) -> None:
        self.digest = order
        self.order = store.get(order, Order)
        self.manifest = store.get(manifest, Manifest)
        if self.manifest.order != order:
            raise Damaged(f"Manifest {short(manifest)} belongs to another order. Run `evalfarm verify`.")
        self.segments = Segments(store, self.order.run, self.order.number)
        self.tries = [Tries() for _ in range(len(self.order.arms) or 1)]
        self._chains = [_Chain() for _ in range(self.order.episodes)]
        self._graded: dict[int, Graded] | None = None
        for page in prefetched(lambda digest: store.get(digest, ManifestPage), self.manifest.pages, ahead=4):
            for attempt in page.attempts:
                if 0 <= attempt.episode < len(self._chains):
                    self._take(attempt)

    def place(self, episode: int) -> Place | None:
        chain = self._chains[episode]
        return chain.last if chain.ended else None

    def reached(self, episode: int) -> Place | None:
        """The episode's last result, even if it stopped part-way."""
        return self._chains[episode].last

    def result(self, episode: int) -> Body | None:
        place = self.place(episode)
        return self.segments.entry(place).body if place else None

    def gap(self, episode: int) -> Gap:
        chain = self._chains[episode]
        return Gap(_MISMATCH) if chain.ended else chain.gap

    def graded(self, episode: int, case: Case) -> Graded | None:
        """None unless there is a judgment of this very case, on exactly its criteria."""
        if self._graded is None:
            self._graded = self._read_judgments()
        found = self._graded.get(episode)
        criteria = tuple(criterion.id for criterion in case.rubric)
        return found if found and (found.case_id, found.criteria) == (case.id, criteria) else None

    def last_results(self) -> Iterator[tuple[int, Body]]:
        """The last result of each episode that ended, if the entry is what the manifest says it is."""
        wanted: defaultdict[Digest, list[tuple[int, int]]] = defaultdict(list)
        for episode, chain in enumerate(self._chains):
            if chain.ended and chain.last:
                wanted[chain.last.segment].append((episode, chain.last.entry))
        segments = prefetched(self.segments.get, wanted, ahead=8)
        for places, segment in zip(wanted.values(), segments, strict=True):
            for episode, index in places:
                inside = segment.order == self.digest and 0 <= index < len(segment.entries)
                if inside and self._ends(episode, segment.entries[index]):
                    yield episode, segment.entries[index].body

    def _ends(self, episode: int, entry: Entry) -> bool:
        chain, made = self._chains[episode], entry.attempt
        claimed = (episode, chain.steps - 1, chain.before_last, "done", None)
        return (made.episode, made.step, made.after, made.outcome, made.next) == claimed

    def _take(self, attempt: Attempt) -> None:
        self._chains[attempt.episode].follow(attempt)
        if attempt.role is not None:
            tries = self.tries[self.order.slot(attempt.episode).arm]
            tries.all += 1
            tries.actor.add(attempt)
            if attempt.outcome != "done":
                tries.failed[attempt.code] += 1

    def _read_judgments(self) -> dict[int, Graded]:
        # Large packs repeat the same few tuples, and keeping one of each is most of the memory saved.
        shared: dict[object, object] = {}

        def once(value: tuple[T, ...]) -> tuple[T, ...]:
            return cast("tuple[T, ...]", shared.setdefault(value, value))

        return {
            episode: Graded(
                body.case_id,
                once(tuple(mark.criterion_id for mark in body.marks)),
                once(tuple(mark.passed for mark in body.marks)),
                once(body.actor_models),
                body.judge_model and sys.intern(body.judge_model),
                body.flags,
                body.reply_characters,
            )
            for episode, body in self.last_results()
            if isinstance(body, Judgment)
        }
