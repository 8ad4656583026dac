"""An order's open jobs. Episodes are begun a few at a time, so memory does not grow with the order."""

from __future__ import annotations

import heapq
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from evalfarm_core.episodes import PROBE_MAX_TOKENS, PROBE_SIZE, first_steps
from evalfarm_core.model.jobs import PROBE, Job, Step
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Model, Role
from evalfarm_scheduler.orders.state import Tally
from evalfarm_scheduler.pacing.pools import Pool, Pools
from evalfarm_scheduler.runtime.background import Errand, Executor
from evalfarm_scheduler.work import Call, Ticket
from evalfarm_storage.store import Store

MOST_WAITING = 256
"""Episodes that are begun and have no call in flight: how far the actor may run ahead of the judge."""

_FRESH = 64
_EXPANDED_AHEAD = 512
_OPENING_EPISODES = (8, 48)
_OPENING_SECONDS = 2.0


@dataclass(eq=False)
class Lane:
    """An order's jobs for one role and pool."""

    role: Role | None
    pool: Pool
    model: Model | None
    later: deque[Ticket] = field(default_factory=deque)
    fresh: deque[Ticket] = field(default_factory=deque)
    failing: set[int] = field(default_factory=set)
    """Episodes that have had a fault here, while the role has never been answered."""
    failing_since: float = 0.0
    failing_code: str = ""
    overloaded_at: float = -math.inf
    rest_until: float = 0.0


class Backlog:
    def __init__(self, order: Order, tally: Tally, pools: Pools, store: Store, executor: Executor) -> None:
        self.tickets: dict[int, Ticket] = {}
        self.out: dict[int, Call] = {}
        """By episode, since an episode has at most one call in flight."""
        self.lanes: dict[tuple[Role | None, str], Lane] = {}
        self.suspects: deque[Ticket] = deque()
        """Jobs that may be what kills workers."""
        self.expanding = Errand(executor)
        self._order = order
        self._tally = tally
        self._pools = pools
        self._store = store
        self._cooling: list[tuple[float, int, Ticket]] = []
        self._ties = count()
        self._cursor = self._expanded_to = 0
        self._expanded: deque[tuple[range, list[Step]]] = deque()
        self._reopened: deque[int] = deque()

    @property
    def unbegun(self) -> int:
        return self._tally.episodes - self._tally.finished - self._tally.missing - len(self.tickets)

    def rewind(self) -> None:
        """Go over the open episodes from the first. `expanding` must not be busy."""
        self._cursor = self._expanded_to = 0
        self._expanded.clear()
        self._reopened = deque(episode for episode in self._tally.links if self._tally.is_open(episode))

    def issue(self, job: Job, step: Step) -> Ticket:
        """It takes the place of the episode's last ticket, and is not yet in a queue."""
        model = self._order.model(step.role, job.episode) if step.role else None
        ticket = Ticket(job, step, model, model.max_tokens if model else None, self._pools.of(model))
        self.tickets[job.episode] = ticket
        return ticket

    def probe(self, lane: Lane) -> Ticket:
        step = Step(lane.role, PROBE_SIZE)
        return Ticket(Job(PROBE, 0, None), step, lane.model, PROBE_MAX_TOKENS, lane.pool)

    def is_current(self, ticket: Ticket) -> bool:
        return self.tickets.get(ticket.job.episode) is ticket

    def lane(self, ticket: Ticket) -> Lane:
        key = ticket.step.role, ticket.pool.name
        if key not in self.lanes:
            self.lanes[key] = Lane(ticket.step.role, ticket.pool, ticket.model)
        return self.lanes[key]

    def release(self, ticket: Ticket, *, first: bool = False) -> None:
        ticket.state = "ready"
        lane = self.lane(ticket)
        queue = self.suspects if ticket.goes_alone else lane.later if ticket.job.step else lane.fresh
        (queue.appendleft if first else queue.append)(ticket)

    def cool(self, ticket: Ticket, until: float) -> None:
        ticket.state = "cooling"
        heapq.heappush(self._cooling, (until, next(self._ties), ticket))

    def head(self, lane: Lane) -> Ticket | None:
        """The lane's next job. It stays there until its state changes."""
        return self._first(lane.later) or self._first(lane.fresh)

    def suspect(self) -> Ticket | None:
        return self._first(self.suspects)

    def waits_for_outage(self, lane: Lane) -> bool:
        return lane.pool.health.state == "down" and any(
            ticket.pool is lane.pool and ticket.step.role == lane.role for ticket in self.tickets.values()
        )

    def tick(self, now: float) -> None:
        self.expanding.poll(now)
        while self._cooling and self._cooling[0][0] <= now:
            if (ticket := heapq.heappop(self._cooling)[2]).state == "cooling":
                self.release(ticket)

    def top_up(self) -> None:
        """Begin as many episodes as there is room for."""
        room = MOST_WAITING - len(self.tickets) + len(self.out)
        while self._reopened and room > 0:
            episode = self._reopened.popleft()
            if self._tally.is_open(episode) and episode not in self.tickets:
                self.release(self.issue(*self._tally.links[episode]))
                room -= 1
        room = min(room, _FRESH - sum(len(lane.fresh) for lane in self.lanes.values()), self._opening_room())
        if any(map(self.waits_for_outage, self.lanes.values())):
            return
        while room > 0 and (ticket := self._begin()):
            self.release(ticket)
            room -= 1
        self._expand()

    def unbegun_episodes(self) -> Iterator[int]:
        while (episode := self._tally.next_open(self._cursor)) is not None:
            self._cursor = episode + 1
            if episode not in self.tickets:
                yield episode

    def _first(self, queue: deque[Ticket]) -> Ticket | None:
        while queue:
            ticket = queue[0]
            if ticket.state == "ready" and self.is_current(ticket):
                if ticket.job.episode not in self.out:
                    return ticket
                ticket.state = "out"
            queue.popleft()
        return None

    def _opening_room(self) -> int:
        """Until one episode has been through every role, a wrong key or model must cost only a few calls."""
        if self._tally.finished:
            return MOST_WAITING
        fewest, most = _OPENING_EPISODES
        first = next(iter(self.tickets.values()), None)
        seconds = first.pool.load(first).seconds if first else 0
        allowed = min(most, max(fewest, int(_OPENING_SECONDS / seconds))) if seconds else fewest
        return allowed - sum(not ticket.setbacks for ticket in self.tickets.values())

    def _begin(self) -> Ticket | None:
        while (episode := self._tally.next_open(self._cursor)) is not None:
            while self._expanded and episode >= self._expanded[0][0].stop:
                self._expanded.popleft()
            if episode in self.tickets or episode in self._tally.links:
                self._cursor = episode + 1
                continue
            if not self._expanded:
                self._cursor = episode
                return None
            episodes, steps = self._expanded[0]
            self._cursor = episode + 1
            return self.issue(Job(episode, 0, None), steps[episode - episodes.start])
        self._cursor = self._tally.episodes
        return None

    def _expand(self) -> None:
        if self.expanding.busy or self._expanded_to - self._cursor >= _EXPANDED_AHEAD:
            return
        episode = self._tally.next_open(max(self._cursor, self._expanded_to))
        if episode is not None:
            part = self._order.slot(episode).part
            work = partial(first_steps, self._order, part, self._store.get)
            self.expanding.start(work, partial(self._on_expanded, self._order.episodes_of(part)))

    def _on_expanded(self, episodes: range, steps: list[Step]) -> None:
        self._expanded.append((episodes, steps))
        self._expanded_to = episodes.stop
