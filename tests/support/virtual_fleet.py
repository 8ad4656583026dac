"""A broker that loses, doubles and delays, and workers that store and report as real ones do."""

from collections import defaultdict, deque
from functools import partial

from evalfarm_core.errors import Unreachable
from evalfarm_core.model.episodes import PROBE_MAX_TOKENS, PROBE_SIZE
from evalfarm_core.model.jobs import PROBE, Attempt, Place, Step
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Entry, Execution, Failure, Judgment, Segment
from evalfarm_core.protocol.broker import HEARTBEAT_SECONDS, BatchStatus, Heartbeat
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store
from tests.support.virtual_provider import Answer, Ask

STORED = ("done", "unusable", "fault", "impossible", "blocked")
COMMIT_SECONDS = 0.05
BYTES_A_TOKEN = 4


class VirtualBroker:
    def __init__(self, timeline, random):
        self.timeline, self.random = timeline, random
        self.loss = self.doubling = 0.0
        self.delay = lambda: random.uniform(0.001, 0.02)
        self.up = True
        self.batches, self.reports = deque(), deque()
        self.workers = []
        self.sent = []

    def link(self):
        """One scheduler's connection."""
        return _Link(self)

    def go_down(self, seconds):
        """It comes back empty."""
        self.up = False
        self.batches.clear()
        self.reports.clear()
        self.timeline.after(seconds, lambda: setattr(self, "up", True))

    def post(self, queue, message):
        if self.up and self.random.random() >= self.loss:
            for _ in range(1 + (self.random.random() < self.doubling)):
                self.timeline.after(self.delay(), partial(self._arrive, queue, message))

    def hand_out(self):
        while self.batches and (free := [worker for worker in self.workers if worker.has_room]):
            self.random.choice(free).take(self.batches.popleft())

    def _arrive(self, queue, message):
        if self.up:
            queue.append(message)
            self.hand_out()


class _Link:
    def __init__(self, broker):
        self._broker = broker
        self._listening = False

    @property
    def connected(self):
        return self._broker.up

    def send(self, batch):
        self._broker.sent.append(batch)
        self._broker.post(self._broker.batches, batch)

    def listen(self, listening):
        self._listening = listening

    def receive(self):
        assert self._listening
        reports = self._broker.reports
        return [reports.popleft() for _ in range(len(reports))]


class PlainEpisodes:
    """What jobs come to: `turns` of the actor's, then a judgment. A test of the gate brings its own.

    `size` gives the bytes of each request after an episode's first.
    """

    def __init__(self, turns=1, size=lambda episode: 1000, judged=True):
        self.turns, self.size, self.judged = turns, size, judged

    def result(self, store, order, batch, job):
        """The body, and the step that follows."""
        if job.step >= self.turns or batch.role != "actor":
            return Judgment(kind="judgment", case_id=str(job.episode), marks=()), None
        role = "actor" if job.step + 1 < self.turns else "judge" if self.judged else None
        return Execution(kind="execution", conversations=()), Step(
            role, self.size(job.episode) if role else 0
        )

    def input_tokens(self, store, order, batch, job):
        return (self.size(job.episode) if job.step else 1000) // BYTES_A_TOKEN


class VirtualWorker:
    def __init__(self, broker, backend, provider, episodes, *, max_in_flight=256, skew=0.0):
        self.name = f"worker-{broker.random.getrandbits(32):08x}"
        self.alive, self.frozen = True, False
        self.max_in_flight, self.held, self.most_held = max_in_flight, 0, 0
        self.dies_of = lambda batch, job: False
        self._broker, self._backend, self._provider, self._episodes = broker, backend, provider, episodes
        self._timeline, self._skew = broker.timeline, skew
        self._orders, self._live, self._seen = {}, {}, set()
        self._unstored = defaultdict(list)
        self._sequence, self._report_due, self._commit_due = 0, False, False
        broker.workers.append(self)
        self._timeline.every(0.9 * HEARTBEAT_SECONDS, self._report, until=lambda: not self.alive)

    @property
    def has_room(self):
        return self.alive and not self.frozen and self.held < self.max_in_flight

    def kill(self):
        self.alive = False

    def take(self, batch):
        if batch.id in self._seen:
            return
        self._seen.add(batch.id)
        self._live[batch.id] = {
            "batch": batch,
            "running": [job.episode for job in batch.jobs],
            "attempts": [],
        }
        self.held += len(batch.jobs)
        self.most_held = max(self.most_held, self.held)
        for job in batch.jobs:
            if self.dies_of(batch, job):
                self._timeline.after(0.1, self.kill)
            else:
                self._start(batch, job)
        self._report_soon()

    def _clock(self):
        return self._timeline.wall_clock() + self._skew

    def _start(self, batch, job):
        store, tokens, result = Store(self._backend, batch.order.project), 0, (None, None)
        try:
            if batch.order not in self._orders:
                self._orders[batch.order] = store.get(batch.order.digest, Order)
            order = self._orders[batch.order]
            if job.episode != PROBE:
                result = self._episodes.result(store, order, batch, job)
        except Unreachable:
            order = None
        if order is None or self._clock() > batch.expires:
            answer = Answer("returned", "expired")
        elif batch.role is None:
            answer = Answer("done")
        else:
            model = order.model(batch.role, max(0, job.episode))
            tokens, cap = PROBE_SIZE // BYTES_A_TOKEN, PROBE_MAX_TOKENS
            if job.episode != PROBE:
                tokens, cap = self._episodes.input_tokens(store, order, batch, job), model.max_tokens
            ask = Ask(batch.order.run, job.episode, job.step, batch.role, model.name, tokens, cap)
            answer = self._provider.call(ask)
        self._timeline.after(answer.seconds, partial(self._finish, batch, job, answer, tokens, result))

    def _finish(self, batch, job, answer, tokens, result):
        body, following = result if answer.outcome == "done" else (Failure(kind="failure", detail=""), None)
        attempt = Attempt(
            episode=job.episode,
            step=job.step,
            role=batch.role,
            outcome=answer.outcome,
            code=answer.code,
            billed=answer.billed,
            input_tokens=tokens if answer.billed == "yes" else 0,
            output_tokens=answer.output_tokens,
            seconds=answer.seconds,
            after=job.after,
            next=following,
        )
        if answer.outcome in STORED and job.episode != PROBE:
            self._unstored[batch.order, body.kind].append((batch, Entry(attempt=attempt, body=body), answer))
            self._commit_soon()
        else:
            self._tell(batch, attempt, answer)

    def _commit_soon(self):
        if not self._commit_due:
            self._commit_due = True
            self._timeline.after(COMMIT_SECONDS, self._commit)

    def _commit(self):
        self._commit_due = False
        if not self.alive:
            return
        for (name, kind), waiting in list(self._unstored.items()):
            nonce = f"{self._broker.random.getrandbits(64):016x}"
            segment = Segment(order=name.digest, nonce=nonce, entries=tuple(entry for _, entry, _ in waiting))
            try:
                digest = Segments(Store(self._backend, name.project), name.run, name.number).put(segment)
            except Unreachable:
                self._commit_soon()
                return
            del self._unstored[name, kind]
            for index, (batch, entry, answer) in enumerate(waiting):
                self._tell(batch, entry.attempt.model_copy(update={"place": Place(digest, index)}), answer)

    def _tell(self, batch, attempt, answer):
        live = self._live[batch.id]
        live["running"].remove(attempt.episode)
        live["attempts"].append(attempt)
        if answer.limits and not (live.get("limits") and live["limits"].retry_after):
            live["limits"] = answer.limits
        self.held -= 1
        self._report_soon()

    def _report_soon(self):
        if not self._report_due:
            self._report_due = True
            self._timeline.after(0.02, self._report)

    def _report(self):
        self._report_due = False
        if not self.alive or self.frozen or not self._broker.up:
            return
        batches = []
        for name, live in list(self._live.items()):
            batch, attempts, live["attempts"] = live["batch"], live["attempts"], []
            batches.append(
                BatchStatus(
                    id=name,
                    order=batch.order,
                    role=batch.role,
                    pool=batch.pool,
                    running=tuple(live["running"]),
                    attempts=tuple(attempts),
                    limits=live.pop("limits", None),
                )
            )
            if not live["running"]:
                del self._live[name]
        self._sequence += 1
        report = Heartbeat(
            worker=self.name,
            sequence=self._sequence,
            clock=self._clock(),
            max_in_flight=self.max_in_flight,
            batches=tuple(batches),
        )
        self._broker.post(self._broker.reports, report)
        self._broker.hand_out()
