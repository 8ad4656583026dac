"""Where an order stands. It follows from the journal's notes alone, so any scheduler can rebuild it."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from evalfarm_core.model.jobs import PROBE, Attempt, Job, Place, Step
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import ROLES, Role
from evalfarm_core.model.usage import Usage
from evalfarm_core.records import Digest, Record

_OPEN, _FINISHED, _MISSING = range(3)
_LATEST_SEGMENTS = 32


class Note(Record):
    """What the scheduler made of one attempt."""

    attempt: Attempt
    counts: bool = True
    """It goes in the manifest: the chosen result, or a failure that costs an attempt."""
    paid: bool = True
    """Its spend is added here. A fault is noted twice: when it is heard, and when it is confirmed."""
    last: bool = False
    """With this failure the episode goes missing."""
    arm: int = 0
    """Whose actor was called. It is 0 for the other roles, which have one model each."""


def arm_of(order: Order, attempt: Attempt) -> int:
    if attempt.role != "actor":
        return 0
    return attempt.step if attempt.episode == PROBE else order.slot(attempt.episode).arm


class Account(NamedTuple):
    """Names one of an order's models, for the usage that is priced together."""

    role: Role
    arm: int = 0


class Link(NamedTuple):
    """The job that an episode's last result asks for."""

    job: Job
    step: Step


class Summary(Record):
    """The effect on a tally of a series of notes with no repair among them."""

    finished: tuple[int, ...] = ()
    missing: tuple[int, ...] = ()
    links: tuple[Link, ...] = ()
    failures: tuple[tuple[int, int], ...] = ()
    unusable: dict[int, tuple[str, ...]] = {}
    paid: dict[Role, Usage] = {}
    """Each role's usage. For the actor, that of the first arm."""
    paid_by_later_arms: dict[int, Usage] = {}
    answered: tuple[Role, ...] = ()
    """The roles whose model has answered a job. For the actor, that of the first arm."""
    answered_later_arms: tuple[int, ...] = ()
    heard: dict[str, str] = {}
    """The end of each segment's digest, and a bit for each of its entries, both in hexadecimal."""


def _key(segment: Digest) -> int:
    # A slow order has a segment for each attempt. 96 bits tell them apart in a third of the memory.
    return int(segment[-24:], 16)


class OrderTally:
    def __init__(self, episodes: int) -> None:
        self.episodes = episodes
        self.finished = self.missing = self.repairs = 0
        self.links: dict[int, Link] = {}
        """For each episode that has a result and has not finished."""
        self.failures: dict[int, int] = {}
        """Attempts that each episode's present job has used."""
        self.paid: dict[Account, Usage] = {}
        self.answered: set[Account] = set()
        self._unusable: dict[int, tuple[str, ...]] = {}
        self._states = bytearray(episodes)
        self._heard: dict[int, int] = {}

    @property
    def is_complete(self) -> bool:
        return self.finished + self.missing == self.episodes

    def is_open(self, episode: int) -> bool:
        return 0 <= episode < self.episodes and self._states[episode] == _OPEN

    def next_open(self, start: int) -> int | None:
        found = self._states.find(_OPEN, start)
        return None if found < 0 else found

    def awaits(self, attempt: Attempt) -> bool:
        """Whether the attempt is at the episode's present job, built on the chosen result."""
        link = self.links.get(attempt.episode)
        step, after = (link.job.step, link.job.after) if link else (0, None)
        return self.is_open(attempt.episode) and attempt.step == step and attempt.after == after

    def to_send(self, job: Job) -> Job:
        """Adds the codes of its unusable replies. They outlast a repair, so no request is sent twice."""
        codes = self._unusable.get(job.episode)
        return job._replace(unusable=codes) if codes else job

    def has_heard(self, place: Place) -> bool:
        return bool(self._heard.get(_key(place.segment), 0) >> place.entry & 1)

    def known_segments(self) -> Callable[[Digest], bool]:
        """A predicate for the segments that need not be read. It is safe to call from another thread.

        The latest are read all the same, since a crash may split the heartbeats about one segment.
        """
        latest = set(islice(reversed(self._heard), _LATEST_SEGMENTS))
        return lambda segment: (key := _key(segment)) in self._heard and key not in latest

    def apply(self, note: Note) -> None:
        attempt = note.attempt
        if note.paid:
            self._pay(attempt, note.arm)
        if not note.counts:
            return
        if attempt.role and attempt.outcome in ("done", "unusable"):
            self.answered.add(Account(attempt.role, note.arm))
        if attempt.outcome == "unusable":
            self._add_unusable(attempt.episode, (attempt.code,))
        if attempt.outcome == "done":
            job = Job(attempt.episode, attempt.step + 1, attempt.place)
            self._advance(attempt.episode, Link(job, attempt.next) if attempt.next else None)
        elif note.last:
            self._give_up(attempt.episode)
        else:
            self.failures[attempt.episode] = self.failures.get(attempt.episode, 0) + 1

    @classmethod
    def summarise(cls, notes: Sequence[Note]) -> Summary:
        episodes = sorted({note.attempt.episode for note in notes if note.counts})
        tally = cls(episodes[-1] + 1 if episodes else 0)
        for note in notes:
            tally.apply(note)
        return Summary(
            finished=tuple(episode for episode in episodes if tally._states[episode] == _FINISHED),
            missing=tuple(episode for episode in episodes if tally._states[episode] == _MISSING),
            links=tuple(tally.links.values()),
            failures=tuple(tally.failures.items()),
            unusable=tally._unusable,
            paid={role: usage for (role, arm), usage in tally.paid.items() if not arm},
            paid_by_later_arms={arm: usage for (_, arm), usage in tally.paid.items() if arm},
            answered=tuple(role for role in ROLES if Account(role) in tally.answered),
            answered_later_arms=tuple(sorted(arm for _, arm in tally.answered if arm)),
            heard={f"{key:x}": f"{entries:x}" for key, entries in tally._heard.items()},
        )

    def merge(self, summary: Summary) -> None:
        for link in summary.links:
            self._advance(link.job.episode, link)
        for episode in summary.finished:
            self._advance(episode, None)
        for episode, failures in summary.failures:
            self.failures[episode] = self.failures.get(episode, 0) + failures
        for episode, codes in summary.unusable.items():
            self._add_unusable(episode, codes)
        for episode in summary.missing:
            self._give_up(episode)
        for role, usage in summary.paid.items():
            self._add(Account(role), usage)
        for arm, usage in summary.paid_by_later_arms.items():
            self._add(Account("actor", arm), usage)
        for key, entries in summary.heard.items():
            self._hear(int(key, 16), int(entries, 16))
        self.answered.update(map(Account, summary.answered))
        self.answered.update(Account("actor", arm) for arm in summary.answered_later_arms)

    def repair(self, repairs: int) -> None:
        if repairs > self.repairs:
            self._states = self._states.replace(bytes([_MISSING]), bytes([_OPEN]))
            self.repairs, self.missing = repairs, 0

    def _advance(self, episode: int, link: Link | None) -> None:
        self.failures.pop(episode, None)
        self._unusable.pop(episode, None)
        if link:
            self.links[episode] = link
        else:
            self.links.pop(episode, None)
            self._states[episode] = _FINISHED
            self.finished += 1

    def _add_unusable(self, episode: int, codes: tuple[str, ...]) -> None:
        self._unusable[episode] = self._unusable.get(episode, ()) + codes

    def _give_up(self, episode: int) -> None:
        self.failures.pop(episode, None)
        self._states[episode] = _MISSING
        self.missing += 1

    def _pay(self, attempt: Attempt, arm: int) -> None:
        if attempt.place:
            self._hear(_key(attempt.place.segment), 1 << attempt.place.entry)
        if attempt.billed == "yes" and attempt.role:
            self._add(Account(attempt.role, arm), Usage.of(attempt))

    def _hear(self, key: int, entries: int) -> None:
        self._heard[key] = self._heard.get(key, 0) | entries

    def _add(self, account: Account, usage: Usage) -> None:
        self.paid[account] = self.paid.get(account, Usage()).plus(usage)
