"""One order under way: its calls as they leave and land, and the notes that make their results durable."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from evalfarm_core.errors import Damaged
from evalfarm_core.model.jobs import Attempt, Place
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.records import Digest
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders.budget import Budget
from evalfarm_scheduler.orders.journal import Books, Journal, JournalEntry
from evalfarm_scheduler.orders.queue import Backlog
from evalfarm_scheduler.orders.retries import Attempts
from evalfarm_scheduler.orders.state import Tally
from evalfarm_scheduler.runtime.background import Errand
from evalfarm_scheduler.work import LOSSES_BEFORE_ALONE, Call, Ticket
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store

_FIRST_ROLES: dict[str, Role] = {
    "cases": "actor",
    "replies": "judge",
    "maintain": "maintainer",
    "propose": "proposer",
}
_SLOW_WRITE_SECONDS = 5.0
_WRITTEN_OFF_KEPT = 10_000


class Recovered(NamedTuple):
    order: Order
    journal: Journal
    tally: Tally
    books: Books


def recover(context: Context, name: OrderName) -> Recovered:
    """Waits for the store."""
    store = Store(context.backend, name.project)
    order = store.get(name.digest, Order)
    journal, tally = Journal(store, name), Tally(order.episodes)
    return Recovered(order, journal, tally, journal.replay(tally, context.read_many))


class OrderWork:
    def __init__(self, context: Context, name: OrderName, recovered: Recovered) -> None:
        self.name = name
        self.order, self.journal, self.tally, books = recovered
        self.first_role = _FIRST_ROLES[self.order.kind]
        store = Store(context.backend, name.project)
        self.backlog = Backlog(self.order, self.tally, context.pools, store, context.executor)
        self.budget = Budget(
            self.tally, books, (role for role, _ in self.order.all_models()), context.settings
        )
        self.attempts = Attempts(
            self.tally, self.backlog, context.random, lambda: context.settings.run.max_attempts
        )
        self.writing = Errand(context.executor)
        self.searching = Errand(context.executor)
        self.probes = 0
        self.served: dict[str, float] = {}
        """How much of each pool it has had: see `dispatch`."""
        self.has_searched = False
        self.wants_search = False
        self._context = context
        self._segments = Segments(store, name.run, name.number)
        self._write_started = 0.0
        self._lost: list[Ticket] = []
        self._written_off: dict[int, list[Call]] = {}
        self.backlog.rewind()

    @property
    def in_flight(self) -> int:
        return len(self.backlog.out) + self.probes

    @property
    def is_quiet(self) -> bool:
        """Nothing is in flight, and all that was heard is durable."""
        busy = self.in_flight or self.attempts.notes or self.writing.busy
        return not (busy or self.searching.busy or self.wants_search)

    def store_is_slow(self, now: float) -> bool:
        return self.writing.failing or (self.writing.busy and now - self._write_started > _SLOW_WRITE_SECONDS)

    def poll(self, now: float) -> None:
        self.writing.poll(now)
        self.searching.poll(now)
        self.backlog.tick(now)
        if self.wants_search and not self.searching.busy:
            lost, self._lost, self.wants_search = self._lost, [], False
            search = partial(self._unreported, self.tally.known_segments())
            self.searching.start(search, partial(self._on_searched, lost, now))

    def write(self, now: float, *, sending: bool) -> None:
        if self.writing.busy:
            return
        books = self.budget.books(sending=sending)
        if self.attempts.notes or self.budget.differs(books):
            entry = JournalEntry(writer=self._context.new_id(), books=books, notes=tuple(self.attempts.notes))
            waiting, self.attempts.notes, self.attempts.unjournaled = self.attempts.unjournaled, [], []
            self.budget.writing(books)
            self._write_started = now
            self.writing.start(partial(self.journal.append, entry), partial(self._on_written, waiting))

    def depart(self, call: Call) -> None:
        self.budget.reserve(call)
        if call.episode < 0:
            self.probes += 1
        else:
            self.backlog.out[call.episode] = call

    def adopt(self, call: Call) -> None:
        self._take_back_batch(call.episode, call.batch)
        self.depart(call)

    def hear(self, attempt: Attempt, batch: str, call: Call | None, now: float) -> bool:
        """Whether the attempt is news. `call` is the one in flight that it ends, if any."""
        if call:
            self._land(call)
        if attempt.place and self.tally.has_heard(attempt.place):
            news = False
        else:
            source = call or self._take_back_batch(attempt.episode, batch)
            if news := bool(source or attempt.place):
                self._take(attempt, call, source, now)
        ticket = self.backlog.tickets.get(attempt.episode)
        if call and ticket and ticket.state == "out":
            self.backlog.release(ticket, first=True)
        return news

    def lose(self, call: Call, *, with_worker: bool) -> None:
        self._land(call)
        self._write_off(call)
        ticket = self.backlog.tickets.get(call.episode)
        if ticket and ticket.state in ("out", "ready"):
            ticket.state = "lost"
            ticket.losses += with_worker and ticket is call.ticket
            self._lost.append(ticket)
        self.wants_search = True

    def _land(self, call: Call) -> None:
        self.budget.release(call)
        if call.episode < 0:
            self.probes -= 1
        else:
            del self.backlog.out[call.episode]

    def _take(self, attempt: Attempt, call: Call | None, source: Call | None, now: float) -> None:
        if attempt.billed == "unknown":
            self.budget.doubt(attempt.role, source.worst_cost if source else self.budget.dearest)
        if source and source.ticket and not call and attempt.outcome in ("done", "unusable"):
            # Though its report went astray, it shows that the pool answers.
            source.ticket.pool.health.answered(source.stamp.serial, source.ticket.pool.mark)
        self.attempts.take(attempt, call, now)

    def _write_off(self, call: Call) -> None:
        """It may have been billed, unless its attempt turns up."""
        if not call.accounted:
            self._written_off.setdefault(call.episode, []).append(call)
            self.budget.doubt(call.role, call.worst_cost)
        if len(self._written_off) > _WRITTEN_OFF_KEPT:
            del self._written_off[next(iter(self._written_off))]

    def _take_back_batch(self, episode: int, batch: str) -> Call | None:
        return self._take_back(episode, lambda call: call.batch == batch)

    def _take_back_job(self, attempt: Attempt) -> Call | None:
        """The store does not say which batch an attempt came from."""
        return self._take_back(
            attempt.episode,
            lambda call: (
                call.role == attempt.role and (not call.ticket or call.ticket.job.step == attempt.step)
            ),
        )

    def _take_back(self, episode: int, matches: Callable[[Call], bool]) -> Call | None:
        calls = self._written_off.get(episode, [])
        if call := next(filter(matches, calls), None):
            calls.remove(call)
            self.budget.doubt(call.role, -call.worst_cost, -1)
        return call

    def _on_written(self, waiting: list[Ticket], _: None) -> None:
        self.budget.written()
        for ticket in waiting:
            if ticket.state == "unjournaled":
                self.backlog.release(ticket)

    def _unreported(self, is_known: Callable[[Digest], bool]) -> list[Attempt]:
        """Waits for the store."""
        unknown = [digest for digest in self._segments.digests() if not is_known(digest)]
        return [attempt for found in self._context.read_many(self._attempts_in, unknown) for attempt in found]

    def _attempts_in(self, digest: Digest) -> list[Attempt]:
        try:
            segment = self._segments.get(digest)
        except Damaged:
            # Nothing rests on it, so its jobs are simply done again.
            return []
        return [
            entry.attempt.model_copy(update={"place": Place(digest, index)})
            for index, entry in enumerate(segment.entries if segment.order == self.name.digest else ())
        ]

    def _on_searched(self, lost: list[Ticket], now: float, found: list[Attempt], /) -> None:
        # A failure is asked again only if it has no result beside it, so results go first.
        for attempt in sorted(found, key=lambda attempt: (attempt.step, attempt.outcome != "done")):
            if attempt.place and not self.tally.has_heard(attempt.place):
                source = self.backlog.out.get(attempt.episode)
                if source and self.tally.awaits(attempt) and not self._written_off.get(attempt.episode):
                    source.accounted = True
                self._take(attempt, None, source or self._take_back_job(attempt), now)
        for ticket in lost:
            if ticket.state == "lost" and self.backlog.is_current(ticket):
                if ticket.losses > LOSSES_BEFORE_ALONE:
                    self.attempts.give_up(ticket, "fault", "worker_lost")
                else:
                    self.backlog.release(ticket, first=True)
        if not self.has_searched:
            self.has_searched = True
            self.budget.reconcile()
