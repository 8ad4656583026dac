"""What each attempt means for its job: a result, a try used up, or nothing at all."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from random import Random

from evalfarm_core.model.jobs import PROBE, Attempt, Outcome
from evalfarm_core.model.roles import Role
from evalfarm_scheduler.orders.queue import Backlog, Lane
from evalfarm_scheduler.orders.state import Note, Tally
from evalfarm_scheduler.pacing.circuit_breaker import Charge
from evalfarm_scheduler.work import Call, Ticket

FAILING_JOBS = 5
"""With this many jobs failing and none of their role ever answered, the jobs are not to blame."""
HOPELESS_EPISODES = 64

_LONGEST_BACKOFF = 4.0
_RETURNED_SECONDS = 0.2
_FAILING_REST_SECONDS = 1.0
_WITNESS_SECONDS = 5.0
_NOT_RUN_AT_ONCE = 1000


def is_failing(lane: Lane) -> bool:
    return len(lane.failing) >= FAILING_JOBS


class Attempts:
    def __init__(
        self, tally: Tally, backlog: Backlog, random: Random, max_attempts: Callable[[], int]
    ) -> None:
        self.notes: list[Note] = []
        """Applied to the tally, and not yet handed to the journal."""
        self.unjournaled: list[Ticket] = []
        """The jobs that wait for those notes."""
        self.parked: dict[Ticket, float] = {}
        self.counted = 0
        self._tally = tally
        self._backlog = backlog
        self._random = random
        self._max_attempts = max_attempts

    def take(self, attempt: Attempt, call: Call | None, now: float) -> None:
        """`attempt` has not been heard before. `call` is the one in flight that it ends, if any."""
        ticket = self._backlog.tickets.get(attempt.episode)
        if attempt.episode == PROBE or not self._tally.awaits(attempt):
            self._set_aside(attempt)
        elif attempt.outcome == "done":
            self._choose(attempt, ticket)
        elif attempt.outcome in ("unusable", "impossible"):
            self._fail(attempt, ticket)
        else:
            self._set_aside(attempt)
            if call and ticket:
                self._retry(attempt, call, ticket, now)

    def give_up(self, ticket: Ticket, outcome: Outcome, code: str) -> None:
        episode, step, after = ticket.job
        role = ticket.step.role
        self._settle_faults(ticket)
        self._end(Attempt(episode=episode, step=step, after=after, role=role, outcome=outcome, code=code))

    def give_up_if_hopeless(self, first_role: Role) -> bool:
        """Whether no more episodes should be begun, since all so far have gone missing."""
        if self._tally.finished or self._tally.missing < HOPELESS_EPISODES:
            return False
        # Those under way may yet succeed, and then the rest deserve their turn.
        if not self._backlog.tickets and not self._backlog.out and not self.notes:
            for episode in islice(self._backlog.unbegun_episodes(), _NOT_RUN_AT_ONCE):
                if link := self._tally.links.get(episode):
                    self.give_up(self._backlog.issue(*link), "impossible", "not_run")
                else:
                    self._end(
                        Attempt(
                            episode=episode, step=0, role=first_role, outcome="impossible", code="not_run"
                        )
                    )
        return True

    def review_parked(self, now: float, *, may_probe: bool) -> None:
        for ticket, since in list(self.parked.items()):
            if not self._backlog.is_current(ticket) or ticket.state != "parked" or self._decide(ticket, now):
                del self.parked[ticket]
            elif may_probe and (not ticket.pool.in_flight or now - since > _WITNESS_SECONDS):
                ticket.pool.health.suspect(ticket.pool.mark)

    def _choose(self, attempt: Attempt, ticket: Ticket | None) -> None:
        if ticket:
            self._settle_faults(ticket)
            self._backlog.lane(ticket).failing.clear()
        self._note(Note(attempt=attempt))
        if link := self._tally.links.get(attempt.episode):
            following = self._backlog.issue(*link)
            following.state = "unjournaled"
            self.unjournaled.append(following)
        else:
            self._backlog.tickets.pop(attempt.episode, None)

    def _fail(self, attempt: Attempt, ticket: Ticket | None) -> None:
        if ticket:
            self._settle_faults(ticket)
            if attempt.outcome == "unusable":
                self._backlog.lane(ticket).failing.clear()
        if attempt.outcome == "impossible" or self._used(attempt.episode) + 1 >= self._max_attempts():
            self._end(attempt)
        else:
            self._note(Note(attempt=attempt))
            if ticket and ticket.state == "parked":
                self._backlog.release(ticket)

    def _retry(self, attempt: Attempt, call: Call, ticket: Ticket, now: float) -> None:
        match attempt.outcome:
            case "fault":
                ticket.setbacks += 1
                ticket.faults += ((self._charge(attempt, call, ticket, now), attempt),)
                if not self._decide(ticket, now):
                    ticket.state, self.parked[ticket] = "parked", now
            case "overloaded":
                self._backlog.lane(ticket).overloaded_at = now
                ticket.setbacks += 1
                self._back_off(ticket, now)
            case "returned":
                self._backlog.cool(ticket, now + _RETURNED_SECONDS)
            case _:
                self._backlog.release(ticket, first=True)

    def _charge(self, attempt: Attempt, call: Call, ticket: Ticket, now: float) -> Charge:
        if attempt.role is None:
            return Charge(0, "confirmed")
        lane = self._backlog.lane(ticket)
        if attempt.role not in self._tally.answered:
            if not is_failing(lane):
                lane.failing_since = now
            lane.failing.add(attempt.episode)
            lane.failing_code = attempt.code
        if is_failing(lane):
            lane.rest_until = now + _FAILING_REST_SECONDS
        return ticket.pool.health.charge(call.stamp.serial, ticket.pool.mark)

    def _decide(self, ticket: Ticket, now: float) -> bool:
        """Send a job that has had faults again, or give it up. False if that must wait for a witness."""
        if is_failing(self._backlog.lane(ticket)):
            ticket.faults = ()
        ticket.faults = tuple(fault for fault in ticket.faults if fault[0].state != "forgiven")
        if not ticket.faults or self._used(ticket.job.episode) + len(ticket.faults) < self._max_attempts():
            self._back_off(ticket, now)
            return True
        if any(charge.state == "open" for charge, _ in ticket.faults):
            return False
        ticket.faults, (_, last) = ticket.faults[:-1], ticket.faults[-1]
        self._settle_faults(ticket)
        self._end(last, paid=False)
        return True

    def _settle_faults(self, ticket: Ticket) -> None:
        faults, ticket.faults = ticket.faults, ()
        for charge, attempt in faults:
            if charge.state == "confirmed" and not is_failing(self._backlog.lane(ticket)):
                self._note(Note(attempt=attempt, paid=False))

    def _back_off(self, ticket: Ticket, now: float) -> None:
        pause = min(_LONGEST_BACKOFF, 0.125 * 2.0 ** min(ticket.setbacks, 8))
        self._backlog.cool(ticket, now + pause * self._random.uniform(0.75, 1))

    def _used(self, episode: int) -> int:
        return self._tally.failures.get(episode, 0)

    def _end(self, attempt: Attempt, *, paid: bool = True) -> None:
        self._note(Note(attempt=attempt, paid=paid, last=True))
        self._backlog.tickets.pop(attempt.episode, None)

    def _set_aside(self, attempt: Attempt) -> None:
        if attempt.place or attempt.billed == "yes":
            self._note(Note(attempt=attempt, counts=False))

    def _note(self, note: Note) -> None:
        self._tally.apply(note)
        self.notes.append(note)
        self.counted += note.counts
