"""A broker that loses, doubles and delays messages, and the real worker's logic in virtual time."""

import asyncio
from collections import deque
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

from evalfarm_core.episodes import PROBE_SIZE
from evalfarm_core.model.jobs import PROBE, Step
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Execution, Judgment
from evalfarm_core.prompts.requests import PROBE_REQUEST
from evalfarm_core.protocol.broker import HEARTBEAT_SECONDS
from evalfarm_worker.jobs.protocol import Result
from evalfarm_worker.outcomes import Bill, NoResult
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.runner import JobRunner
from evalfarm_worker.runtime.held_jobs import HeldJobs
from tests.support.virtual_loop import VirtualLoop
from tests.support.virtual_provider import Ask

STORE_SECONDS = 0.005
BYTES_A_TOKEN = 4

_running = ContextVar("the batch and job that a task works on")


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
    """Episodes with no text, for tests of the scheduler: `turns` of the actor's, then a judgment.

    `size` gives the bytes of each request after an episode's first.
    """

    def __init__(self, turns=1, size=lambda episode: 1000, judged=True):
        self.turns, self.size, self.judged = turns, size, judged

    async def load(self, name, role, job, inputs):
        order = await inputs.get(name, name.digest, Order)
        call = role and Call(order.model(role, job.episode), PROBE_REQUEST)
        if job.step >= self.turns or role != "actor":
            return _PlainWork(call, Result(Judgment(kind="judgment", case_id=str(job.episode), marks=())))
        role = "actor" if job.step + 1 < self.turns else "judge" if self.judged else None
        following = Step(role, self.size(job.episode) if role else 0)
        return _PlainWork(call, Result(Execution(kind="execution", conversations=()), following))

    def reply(self, batch, job, call, served):
        return Reply("")

    def input_tokens(self, job):
        return (self.size(job.episode) if job.step else 1000) // BYTES_A_TOKEN


class _PlainWork(NamedTuple):
    call: Call | None
    result: Result
    is_slow: bool = False

    def prepare(self):
        return self.call

    def finish(self, reply, scrubber):
        return self.result


class VirtualWorker(JobRunner):
    """The real worker, less its threads and sockets: it stands in for the consumer, reporter and client.

    `episodes` loads each job and writes the models' replies; `provider` decides how each call ends.
    """

    http = None
    """For batch APIs."""

    def __init__(self, broker, backend, provider, episodes, *, max_in_flight=256, skew=0.0):
        timeline = self._timeline = broker.timeline
        self.name = f"worker-{broker.random.getrandbits(32):08x}"
        self.frozen = False
        self.max_in_flight, self.held, self.most_held = max_in_flight, 0, 0
        self.dies_of = lambda batch, job: False
        self._broker, self._provider, self._episodes = broker, provider, episodes
        self._loop, self._heartbeat_due = VirtualLoop(timeline, STORE_SECONDS), False

        def wall_clock():
            return timeline.wall_clock() + skew

        super().__init__(
            backend,
            HeldJobs(self.name, max_in_flight, clock=timeline.clock, wall_clock=wall_clock),
            client=self,
            max_in_flight=max_in_flight,
            store_threads=None,
            check_threads=None,
            wall_clock=wall_clock,
            nonce=lambda: f"{broker.random.getrandbits(64):016x}",
            load=episodes.load,
        )
        broker.workers.append(self)
        timeline.every(0.9 * HEARTBEAT_SECONDS, self._send_heartbeat, until=lambda: not self.alive)

    @property
    def alive(self):
        return not self._loop.dead

    @property
    def has_room(self):
        return self.alive and not self.frozen and self._held.has_room

    def kill(self):
        self._loop.dead = True

    def take(self, batch):
        if self._held.take(batch):
            self.held += len(batch.jobs)
            self.most_held = max(self.most_held, self.held)
            self._loop.start(self.run_batch(batch, settings=None))
            self._heartbeat_soon()

    async def run_job(self, batch, job, settings):
        if self.dies_of(batch, job):
            await asyncio.sleep(0.1)
            self.kill()
            await self._loop.create_future()
        _running.set((batch, job))
        outcome = await super().run_job(batch, job, settings)
        self.held -= 1
        self._heartbeat_soon()
        return outcome

    async def call(self, call, role, settings, receipt):
        """As `ModelClient.call`."""
        batch, job = _running.get()
        tokens = PROBE_SIZE // BYTES_A_TOKEN if job.episode == PROBE else self._episodes.input_tokens(job)
        model = call.model
        ask = Ask(
            batch.order.run, job.episode, job.step, role, model.name, tokens, model.max_tokens, model.base_url
        )
        answer, served = self.ask(batch, ask), self._provider.served_name(ask)
        await asyncio.sleep(answer.seconds)
        receipt.bill = Bill(answer.billed, tokens if answer.billed == "yes" else 0, answer.output_tokens)
        receipt.seconds, receipt.limits = answer.seconds, answer.limits
        if answer.outcome != "done":
            raise NoResult(answer.outcome, answer.code, answer.words, receipt.bill)
        receipt.served = model.canonical(served)
        if answer.code:
            receipt.doubt = NoResult("impossible", answer.code, answer.words)
            if role != "actor":
                raise receipt.doubt
            return Reply("", "filtered")
        return Reply("OK") if job.episode == PROBE else self._episodes.reply(batch, job, call, served)

    def ask(self, batch, ask):
        return self._provider.call(ask)

    def _heartbeat_soon(self):
        if not self._heartbeat_due:
            self._heartbeat_due = True
            self._timeline.after(0.02, self._send_heartbeat)

    def _send_heartbeat(self):
        self._heartbeat_due = False
        if self.alive and not self.frozen and self._broker.up:
            self._broker.post(self._broker.reports, self._held.heartbeat())
            self._broker.hand_out()
