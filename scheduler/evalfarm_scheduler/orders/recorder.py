"""Records what each attempt came to: in the tally at once, and in the journal in the background."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.model.orders import Order
from evalfarm_core.records import Digest
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.open_jobs import OpenJob
from evalfarm_scheduler.orders.budget import Budget
from evalfarm_scheduler.orders.journal import Journal, JournalEntry
from evalfarm_scheduler.orders.queue import JobQueue
from evalfarm_scheduler.orders.state import Note, OrderTally, arm_of
from evalfarm_scheduler.runtime.background import BackgroundTask

_SLOW_WRITE_SECONDS = 5.0


class Recorder:
    """The only writer of an order's tally and journal."""

    def __init__(
        self,
        context: Context,
        order: Order,
        journal: Journal,
        tally: OrderTally,
        queue: JobQueue,
        budget: Budget,
    ) -> None:
        self.counted = 0
        """How many attempts have counted, as results or as failures. It shows that the order progresses."""
        self._context = context
        self._order = order
        self._journal = journal
        self._tally = tally
        self._queue = queue
        self._budget = budget
        self._notes: list[Note] = []
        self._unjournaled: list[OpenJob] = []
        self._writing = BackgroundTask(context.executor)
        self._write_started = 0.0

    @property
    def is_idle(self) -> bool:
        """Everything that was recorded is durable."""
        return not (self._notes or self._writing.busy)

    def is_slow(self, now: float) -> bool:
        writing = self._writing
        return writing.failing or (writing.busy and now - self._write_started > _SLOW_WRITE_SECONDS)

    def result(self, attempt: Attempt, *, paid: bool = True) -> None:
        """Choose the attempt as its job's result. The next job is released once the choice is durable."""
        self._note(attempt, paid=paid)
        self._queue.close(attempt.episode)
        if link := self._tally.links.get(attempt.episode):
            self._unjournaled.append(self._queue.open(*link))

    def failure(self, attempt: Attempt, *, paid: bool = True, last: bool = False) -> None:
        """Count the attempt against its job. With `last`, the episode goes missing."""
        self._note(attempt, paid=paid, last=last)
        if last:
            self._queue.close(attempt.episode)

    def spend_only(self, attempt: Attempt) -> None:
        """Keep what the attempt cost and where it is stored, without counting it."""
        if attempt.place or attempt.billed == "yes":
            self._note(attempt, counts=False)

    def repair(self, repairs: int) -> None:
        """Reopen the missing episodes. An entry's repair precedes its notes, so call this when idle."""
        self._tally.repair(repairs)

    def poll(self, now: float) -> None:
        self._writing.poll(now)

    def flush(self, served: dict[str, str], now: float, *, sending: bool) -> None:
        if self._writing.busy:
            return
        books = self._budget.books(sending=sending, served=served)
        if self._notes or self._budget.differs(books):
            entry = JournalEntry(writer=self._context.new_id(), books=books, notes=tuple(self._notes))
            waiting, self._notes, self._unjournaled = self._unjournaled, [], []
            self._budget.writing(books)
            self._write_started = now
            self._writing.start(partial(self._journal.append, entry), partial(self._on_written, waiting))

    def seal(self, then: Callable[[Digest], None]) -> None:
        """Store the manifest. Call this when idle."""
        self._writing.start(partial(self._journal.seal, self._budget.spend()), then)

    def _note(self, attempt: Attempt, *, counts: bool = True, paid: bool = True, last: bool = False) -> None:
        note = Note(attempt=attempt, counts=counts, paid=paid, last=last, arm=arm_of(self._order, attempt))
        self._tally.apply(note)
        self._notes.append(note)
        self.counted += counts

    def _on_written(self, waiting: list[OpenJob], _: None) -> None:
        self._budget.written()
        for job in waiting:
            if job.state == "unjournaled":
                self._queue.release(job)
