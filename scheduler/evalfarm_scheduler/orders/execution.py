"""One loaded order. It passes each event to the part that owns the state concerned.

    JobQueue       open jobs, their states and the calls in flight
    Recorder       the tally and the journal
    RetryPolicy    failures that are not yet attributed, and when to try again
    Budget         spend and caps
    SlowStart      how many episodes may begin before the models have proved to work
    ServedModels   the model that has served each arm and the judge

A result need not come from a call that this scheduler sent: `receive` takes any stored attempt.
"""

from __future__ import annotations

from functools import partial
from itertools import islice
from typing import NamedTuple

from evalfarm_core.model.jobs import PROBE, Attempt
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import OrderName
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.open_jobs import LOSSES_BEFORE_ISOLATION, OpenJob, SentCall
from evalfarm_scheduler.orders.budget import Budget
from evalfarm_scheduler.orders.feeder import EpisodeFeeder
from evalfarm_scheduler.orders.journal import Journal, JournalBooks
from evalfarm_scheduler.orders.lost_calls import ResultSearch, WriteOffs
from evalfarm_scheduler.orders.queue import JobQueue, Lane
from evalfarm_scheduler.orders.recorder import Recorder
from evalfarm_scheduler.orders.retries import RetryPolicy
from evalfarm_scheduler.orders.served_models import ServedModels
from evalfarm_scheduler.orders.slow_start import SlowStart
from evalfarm_scheduler.orders.state import OrderTally
from evalfarm_scheduler.pacing.calls import Standing
from evalfarm_storage.store import Store

HOPELESS_EPISODES = 64

_NOT_RUN_AT_ONCE = 1000
_LOST_WORKER_SECONDS = 20.0
_FIRST_ROLES: dict[str, Role] = {
    "cases": "actor",
    "replies": "judge",
    "maintain": "maintainer",
    "propose": "proposer",
}


class Recovered(NamedTuple):
    order: Order
    journal: Journal
    tally: OrderTally
    books: JournalBooks


def recover(context: Context, name: OrderName) -> Recovered:
    """Waits for the store."""
    store = Store(context.backend, name.project)
    order = store.get(name.digest, Order)
    journal, tally = Journal(store, name), OrderTally(order.episodes)
    return Recovered(order, journal, tally, journal.replay(tally, context.read_many))


class OrderExecution:
    def __init__(
        self, context: Context, name: OrderName, recovered: Recovered, served: dict[str, str]
    ) -> None:
        """`served` holds the model names that the run's earlier orders saw."""
        self.name = name
        self.order, journal, self.tally, books = recovered
        self.first_role = _FIRST_ROLES[self.order.kind]
        self.was_started = journal.length > 0
        self.has_searched = False
        """Whether the store has been searched for what an earlier scheduler's calls left there."""
        store = Store(context.backend, name.project)
        self.queue = JobQueue(self.order, context.endpoints)
        self.feeder = EpisodeFeeder(self.order, self.tally, self.queue, store, context.executor)
        self.budget = Budget(self.order, self.tally, books, lambda: context.settings)
        self.recorder = Recorder(context, self.order, journal, self.tally, self.queue, self.budget)
        self.retries = RetryPolicy(context, self.tally, self.queue, self.recorder)
        self.search = ResultSearch(context, name, self.tally)
        self.served = ServedModels(self.order, served | books.served)
        self._context = context
        self._slow_start = SlowStart(self.tally, self.queue, self.retries)
        self._write_offs = WriteOffs(self.budget)
        self._found_in_store: set[SentCall] = set()

    @property
    def is_quiet(self) -> bool:
        """Nothing is in flight, and all that was heard is durable."""
        return not (self.queue.in_flight or self.search.busy) and self.recorder.is_idle

    @property
    def is_hopeless(self) -> bool:
        """Many episodes have ended, and every one of them is missing."""
        return not self.tally.finished and self.tally.missing >= HOPELESS_EPISODES

    def waits_for_store(self, now: float) -> bool:
        return self.recorder.is_slow(now) or self.search.failing or self.feeder.reading.failing

    def poll(self, now: float) -> None:
        self.recorder.poll(now)
        self.search.poll(now, partial(self._on_searched, now))
        self.feeder.reading.poll(now)
        self.retries.review(now, unbegun=self.feeder.unbegun)
        self.queue.tick(now)
        first = next(iter(self.queue.calls.values()), None)
        self._slow_start.tick(
            now, is_waiting_for_replies=bool(first and self._context.fleet.has_started(first))
        )

    def resumed(self, now: float) -> None:
        self.served.resumed()
        self.retries.resumed()
        for lane in self.queue.lanes.values():
            lane.endpoint.try_again(now)

    def probe_wanted(self, lane: Lane, now: float) -> Standing | None:
        """The standing of the probe that the lane should send now, if any."""
        if (lane.endpoint.needs_probe(now) and self.queue.has_jobs(lane)) or self.retries.needs_deciding_call(
            lane, now
        ):
            return "first"
        # A run capped at exactly the calls that it needs must finish, so it sends no optional probe.
        is_worth_it = self.budget.caps.max_calls is None and self.feeder.unbegun > 0
        return "opening" if is_worth_it and self._slow_start.wants_probe(lane, now) else None

    def top_up(self, now: float) -> None:
        if not self.is_hopeless:
            is_down = any(map(self.queue.waits_for_outage, self.queue.lanes.values()))
            self.feeder.top_up(0 if is_down else self._slow_start.room(now))

    def skip_if_hopeless(self) -> None:
        # If an episode that is under way succeeds, the order is not hopeless after all.
        if not self.is_hopeless or self.queue.jobs or self.queue.calls or not self.recorder.is_idle:
            return
        for episode in islice(self.feeder.skip_unbegun(), _NOT_RUN_AT_ONCE):
            if link := self.tally.links.get(episode):
                self.retries.give_up(self.queue.open(*link), "impossible", "not_run")
            else:
                skipped = Attempt(
                    episode=episode, step=0, role=self.first_role, outcome="impossible", code="not_run"
                )
                self.recorder.failure(skipped, last=True)

    def repair(self, repairs: int) -> bool:
        """Give the missing episodes fresh attempts, from their last results. False if that must wait."""
        if not self.recorder.is_idle or self.feeder.reading.busy:
            return False
        self.recorder.repair(repairs)
        self.feeder.rewind()
        return True

    def call_sent(self, call: SentCall) -> None:
        self.budget.reserve(call)
        self.queue.call_started(call)
        if call.job and call.paced.standing == "opening":
            self._slow_start.probe_sent(self.queue.lane(call.job), call.paced.stamp.sent)

    def call_adopted(self, call: SentCall) -> None:
        """A worker is running a call that an earlier scheduler sent, or that was written off too soon."""
        self._write_offs.take_by_batch(call.episode, call.batch)
        self.call_sent(call)

    def call_lost(self, call: SentCall, *, with_worker: bool) -> None:
        if call not in self._found_in_store:
            self._write_offs.add(call)
        if call.job and call.episode == PROBE:
            self._slow_start.probe_ended(self.queue.lane(call.job), None)
        if job := self._end(call):
            self.queue.lose(job, with_worker=with_worker and job is call.job)
        self.search.request(job)

    def receive(
        self, attempt: Attempt, batch: str, call: SentCall | None, now: float, retry_after: float = 0
    ) -> bool:
        """False if the attempt was known already. `call` is the one in flight that it ends, if any."""
        job = self._end(call) if call else None
        if call and call.job and call.episode == PROBE:
            self._slow_start.probe_ended(self.queue.lane(call.job), attempt)
        elif attempt.outcome == "done":
            self._slow_start.replied()
        if attempt.place and self.tally.has_heard(attempt.place):
            is_new = False
        else:
            source = call or self._write_offs.take_by_batch(attempt.episode, batch)
            if is_new := bool(source or attempt.place):
                self._take(attempt, call, source, now, retry_after)
        if job and job.state == "sent":
            self.queue.release(job, first=True)
        return is_new

    def _end(self, call: SentCall) -> OpenJob | None:
        self.budget.release(call)
        self._found_in_store.discard(call)
        return self.queue.call_ended(call)

    def _take(
        self,
        attempt: Attempt,
        call: SentCall | None,
        source: SentCall | None,
        now: float,
        retry_after: float = 0,
    ) -> None:
        if attempt.billed == "unknown":
            self.budget.add_unsure(attempt.role, source.worst_cost if source else self.budget.dearest)
        if source and source.job and not call and attempt.is_answer:
            # Although its heartbeat was lost, it shows that the provider answers.
            source.job.endpoint.answered(source.paced)
        if self.tally.awaits(attempt) and self.served.accepts(attempt):
            self.retries.take(attempt, call, retry_after, now)
        else:
            self.recorder.spend_only(attempt)

    def _on_searched(self, now: float, lost: list[OpenJob], found: list[Attempt], /) -> None:
        # Results go first, so that a failure is not retried when a result lies beside it.
        for attempt in sorted(found, key=lambda attempt: (attempt.step, attempt.outcome != "done")):
            if attempt.place and not self.tally.has_heard(attempt.place):
                source = self.queue.calls.get(attempt.episode)
                if source and self.tally.awaits(attempt) and attempt.episode not in self._write_offs:
                    self._found_in_store.add(source)
                self._take(attempt, None, source or self._write_offs.take_by_job(attempt), now)
        for job in lost:
            if job.state == "lost" and job.losses > LOSSES_BEFORE_ISOLATION:
                self.retries.give_up(job, "fault", "worker_lost")
            elif job.state == "lost" and job.losses == 1 and self.feeder.unbegun:
                # The worker may only be frozen. While there is other work, waiting for it costs nothing.
                self.queue.back_off(job, now + _LOST_WORKER_SECONDS)
            elif job.state == "lost":
                self.queue.release(job, first=True)
        if not self.has_searched:
            self.has_searched = True
            self.budget.reconcile()
