"""One order's submissions: takes in their results, and plans the next ones. Every method waits for the store.

The journal and the submissions' refs are all of its durable state. After any error it is thrown away and
loaded again, so no method needs to be safe to repeat.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from random import Random

from evalfarm_core.episodes import PROBE_MAX_TOKENS, PROBE_SIZE, first_steps
from evalfarm_core.model.jobs import PROBE, Attempt, Job, Place, Step
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import PauseReason
from evalfarm_core.protocol.submissions import JobList, Submission
from evalfarm_core.records import Digest
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_scheduler.batches.lanes import MAX_REQUESTS, BatchLane
from evalfarm_scheduler.batches.results import CollectedBatch
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders.budget import Budget
from evalfarm_scheduler.orders.execution import recover
from evalfarm_scheduler.orders.journal import Fenced, JournalEntry
from evalfarm_scheduler.orders.served_models import ServedModels
from evalfarm_scheduler.orders.state import Note
from evalfarm_scheduler.pacing.calls import Demand
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store
from evalfarm_storage.submissions import Submissions

MAX_OPEN = 48
PILOT_EPISODES = 100
"""An order of more than one full batch sends this many through every role first, to try the settings."""

_MAX_PARTIAL = 4
"""A lane with this many batches open waits until it can fill one, which bounds the number of batches."""
_NOTES_AN_ENTRY = 1000
_DEFAULT_POLL_SECONDS: float = ProviderSettings.model_fields["batch_poll_seconds"].default


@dataclass
class _Draft:
    lane: BatchLane
    room: float
    jobs: list[Job] = field(default_factory=list)
    size: int = 0
    worst_cost: float = 0

    def fits(self, step: Step) -> bool:
        return len(self.jobs) < MAX_REQUESTS and self.size + step.size <= self.room


class BatchWork:
    def __init__(self, context: Context, name: OrderName, random: Random, served: dict[str, str]) -> None:
        """`served` holds the model names that the run's earlier orders saw."""
        self.order, self.journal, self.tally, books = recover(context, name)
        self.budget = Budget(self.order, self.tally, books, lambda: context.settings)
        self.served = ServedModels(self.order, served | books.served)
        self.open: dict[int, Submission] = {}
        """The submissions that are not closed, by number."""
        self.lanes: list[BatchLane] = []
        self.refusal: PauseReason | None = None
        """Why the caps kept a job out of the latest plan."""
        self._context, self._random = context, random
        self._store = Store(context.backend, name.project)
        self._segments = Segments(self._store, name.run, name.number)
        self._submissions = Submissions(context.backend, name)
        self._pending: dict[int, tuple[Submission, list[int]]] = {}
        """The submissions whose results are not in the journal, each with its episodes."""
        self._held = bytearray(self.order.episodes)
        self._lane_of: dict[tuple[Role | None, int], BatchLane] = {}
        self._count = self._submissions.count()
        for number, held in enumerate(context.read_many(self._submissions.read, range(self._count))):
            if held:
                self._restore(number, held.value)

    @property
    def pending(self) -> list[Submission]:
        return [submission for submission, _ in self._pending.values()]

    def lane(self, role: Role | None, episode: int) -> BatchLane:
        key = role, self.order.slot(episode).arm if role == "actor" else 0
        if key not in self._lane_of:
            model = self.order.model(role, episode) if role else None
            same = [lane for lane in self.lanes if (lane.role, lane.model) == (role, model)]
            if not same:
                self.lanes.append(BatchLane(role, model))
            self._lane_of[key] = same[0] if same else self.lanes[-1]
        return self._lane_of[key]

    def poll_seconds(self, lane: BatchLane) -> float:
        provider = self._context.settings.providers.get(lane.model.provider) if lane.model else None
        return provider.batch_poll_seconds if provider else _DEFAULT_POLL_SECONDS

    def refresh(self, numbers: Iterable[int], now: float) -> bool:
        """Read these submissions again, and journal all results that are in. True if there were any."""
        for number in self.open.keys() & set(numbers):
            if (held := self._submissions.read(number)) is None:
                raise Fenced
            self.open[number] = held.value
            if number in self._pending:
                self._pending[number] = held.value, self._pending[number][1]
            if held.value.state == "closed":
                del self.open[number]
        ready = [number for number, (submission, _) in self._pending.items() if submission.has_results]
        for number in ready:
            self._take_results(number, now)
        return bool(ready)

    def repair(self, repairs: int) -> None:
        if repairs > self.tally.repairs:
            self.tally.repair(repairs)
            self._journal([])

    def plan(self, now: float) -> None:
        """Put as many of the jobs that are ready into new submissions as the limits and caps allow."""
        self.refusal = None
        drafts: dict[BatchLane, _Draft | None] = {}
        for job, step in chain(self._later_jobs(), self._first_jobs()):
            lane = self.lane(step.role, job.episode)
            draft = drafts[lane] if lane in drafts else self._new_draft(lane, step, now)
            if draft and draft.jobs and not draft.fits(step):
                self._submit(draft)
                draft = self._new_draft(lane, step, now)
            drafts[lane] = draft
            if self.refusal or len(self.open) >= MAX_OPEN or (draft is None and job.step == 0):
                break
            if draft:
                self._add(draft, job, step)
        for draft in filter(None, drafts.values()):
            has_work = any(job.episode != PROBE for job in draft.jobs)
            if has_work and len(self.open) < MAX_OPEN and len(self._pending_in(draft.lane)) < _MAX_PARTIAL:
                self._submit(draft)
            else:
                self._reserve(draft.lane.role, -len(draft.jobs), -draft.worst_cost)
        if not self._pending and not self.tally.finished and self.tally.missing >= PILOT_EPISODES:
            self._abandon_the_rest()

    def seal(self) -> Digest:
        return self.journal.seal(self.budget.spend())

    def _restore(self, number: int, submission: Submission) -> None:
        self.lane(submission.role, submission.episode).adapted |= submission.adapted
        if submission.state != "closed":
            self.open[number] = submission
        if not submission.has_results or not all(map(self._is_journaled, submission.segments)):
            self._reserve(submission.role, submission.calls, submission.worst_cost)
            self._hold(number, submission, self._submissions.jobs(submission).jobs)

    def _is_journaled(self, segment: Digest) -> bool:
        """A segment goes into one journal entry, so its first attempt stands for all."""
        return self.tally.has_heard(Place(segment, 0))

    def _hold(self, number: int, submission: Submission, jobs: Iterable[Job]) -> None:
        episodes = [job.episode for job in jobs if job.episode != PROBE]
        self._pending[number] = submission, episodes
        for episode in episodes:
            self._held[episode] = True

    def _reserve(self, role: Role | None, calls: int, cost: float) -> None:
        if role:
            self.budget.hold(calls, cost)

    def _take_results(self, number: int, now: float) -> None:
        submission, episodes = self._pending.pop(number)
        lane = self.lane(submission.role, submission.episode)
        self._reserve(submission.role, -submission.calls, -submission.worst_cost)
        batch = CollectedBatch(
            submission, lane, self.order, self.tally, self.served, self._context.settings.run
        )
        for digest in submission.segments:
            if self._is_journaled(digest):
                batch.counted = True
            else:
                self._journal([batch.note(attempt) for attempt in self._read(submission, digest)])
        for episode in episodes:
            self._held[episode] = False
        if 0 < submission.sent < submission.calls:
            # Images are far larger than their steps say. Batches that fit can be open side by side.
            lane.batch_size = min(lane.batch_size, submission.size * submission.sent / submission.calls)
        adapted = bool(submission.adapted.items() - lane.adapted.items())
        lane.adapted |= submission.adapted
        lane.wants_probe = batch.failed is not None or (lane.wants_probe and not submission.sent)
        if batch.counted or adapted:
            lane.succeeded()
            lane.rest_until = now + batch.backoff_seconds
        elif submission.failure or submission.sent:
            queued = sum(each.size for each in self._pending_in(lane))
            lane.failed(submission, batch.problem, queued, self.poll_seconds(lane), now)

    def _read(self, submission: Submission, segment: Digest) -> Iterator[Attempt]:
        """The segment's attempts. Those that may have been billed are charged to the caps."""
        for index, entry in enumerate(self._segments.get(segment).entries):
            if entry.attempt.billed == "unknown":
                self.budget.add_unsure(entry.attempt.role, submission.worst_cost / submission.calls)
            yield entry.attempt.model_copy(update={"place": Place(segment, index)})

    def _journal(self, notes: list[Note]) -> None:
        # The submissions say what is in flight, so a successor needs no ceiling.
        books = self.budget.books(sending=False, served=self.served.names).model_copy(update={"ceiling": 0})
        self.journal.append(JournalEntry(writer=self._new_id(), books=books, notes=tuple(notes)))

    def _later_jobs(self) -> Iterator[tuple[Job, Step]]:
        """In the order of their episodes, in which a worker can read their inputs once each."""
        for episode in sorted(self.tally.links):
            if self.tally.is_open(episode) and not self._held[episode]:
                yield self.tally.links[episode]

    def _first_jobs(self) -> Iterator[tuple[Job, Step]]:
        piloting = self.order.episodes > MAX_REQUESTS and not self.tally.finished
        part, steps = -1, list[Step]()
        for episode in self._unbegun(PILOT_EPISODES if piloting else self.order.episodes):
            if part < 0 or episode not in self.order.episodes_of(part):
                part = self.order.slot(episode).part
                steps = first_steps(self.order, part, self._store.get)
            yield Job(episode, 0, None), steps[episode - self.order.episodes_of(part).start]

    def _unbegun(self, end: int) -> Iterator[int]:
        tally = self.tally
        return (
            each
            for each in range(end)
            if tally.is_open(each) and not (self._held[each] or each in tally.links)
        )

    def _abandon_the_rest(self) -> None:
        """Every episode of the pilot has gone missing, so the others would too."""
        if self.order.episodes <= MAX_REQUESTS or any(map(self.tally.is_open, range(PILOT_EPISODES))):
            return
        rest = self._unbegun(self.order.episodes)
        while episodes := list(islice(rest, _NOTES_AN_ENTRY)):
            attempts = (
                Attempt(episode=each, step=0, role=None, outcome="impossible", code="not_run")
                for each in episodes
            )
            notes = [Note(attempt=attempt, last=True) for attempt in attempts]
            for note in notes:
                self.tally.apply(note)
            self._journal(notes)

    def _pending_in(self, lane: BatchLane) -> list[Submission]:
        return [each for each in self.pending if self.lane(each.role, each.episode) is lane]

    def _new_draft(self, lane: BatchLane, step: Step, now: float) -> _Draft | None:
        """None if the lane must wait. With nothing open, one job may always go, whatever its size."""
        others = self._pending_in(lane)
        room = min(lane.batch_size, lane.queue_size - sum(each.size for each in others))
        if now < lane.rest_until or (others and room < min(step.size, lane.batch_size)):
            return None
        return _Draft(lane, room)

    def _add(self, draft: _Draft, job: Job, step: Step) -> None:
        lane = draft.lane
        if lane.wants_probe and lane.role and not draft.jobs and job.episode != PROBE:
            arm = self.order.slot(job.episode).arm if lane.role == "actor" else 0
            self._add(draft, Job(PROBE, arm, None), Step(lane.role, PROBE_SIZE))
        max_tokens = (
            PROBE_MAX_TOKENS if job.episode == PROBE else lane.model.max_tokens if lane.model else None
        )
        demand = Demand(lane.role, lane.model, step.most_tokens, max_tokens)
        worst_cost = self.budget.worst_cost(demand)
        self.refusal = self.refusal or self.budget.refusal(demand, worst_cost)
        if self.refusal is None:
            self._reserve(lane.role, 1, worst_cost or 0)
            draft.jobs.append(self.tally.to_send(job))
            draft.size += step.size
            draft.worst_cost += worst_cost or 0

    def _submit(self, draft: _Draft) -> None:
        self._submissions.mark_open()
        submission = Submission(
            token=self._new_id(),
            role=draft.lane.role,
            episode=draft.jobs[-1].episode,
            jobs=self._submissions.put_jobs(JobList(jobs=tuple(draft.jobs))),
            calls=len(draft.jobs),
            size=draft.size,
            worst_cost=draft.worst_cost,
            adapted=draft.lane.adapted,
        )
        if not self._submissions.swap(self._count, None, submission):
            raise Fenced
        self.open[self._count] = submission
        self._hold(self._count, submission, draft.jobs)
        self._count += 1

    def _new_id(self) -> str:
        return f"{self._random.getrandbits(64):016x}"
