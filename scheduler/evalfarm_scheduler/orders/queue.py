"""The open jobs of one order. This is the only place where a job changes state."""

from __future__ import annotations

import heapq
from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import count

from evalfarm_core.episodes import PROBE_MAX_TOKENS, PROBE_SIZE
from evalfarm_core.model.jobs import PROBE, Job, Step
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Model, Role
from evalfarm_scheduler.open_jobs import TRANSITIONS, Call, JobState, OpenJob
from evalfarm_scheduler.pacing.calls import Demand
from evalfarm_scheduler.pacing.pools import Pool, Pools

_Line = OrderedDict[OpenJob, None]


@dataclass(eq=False)
class Lane:
    """An order's ready jobs for one role and pool."""

    role: Role | None
    pool: Pool
    model: Model | None
    arm: int
    later: _Line = field(default_factory=OrderedDict)
    """Jobs of episodes that are under way. They go first."""
    fresh: _Line = field(default_factory=OrderedDict)

    @property
    def head(self) -> OpenJob | None:
        return next(iter(self.later or self.fresh), None)

    def probe(self) -> OpenJob:
        demand = Demand(self.role, self.model, PROBE_SIZE, PROBE_MAX_TOKENS, is_probe=True)
        return OpenJob(Job(PROBE, self.arm, None), demand, self.pool)


class JobQueue:
    def __init__(self, order: Order, pools: Pools) -> None:
        self.jobs: dict[int, OpenJob] = {}
        self.calls: dict[int, Call] = {}
        """By episode, since an episode has at most one call in flight. Probes are only counted."""
        self.probes = 0
        self.lanes: dict[tuple[Role | None, str], Lane] = {}
        self._order = order
        self._pools = pools
        self._isolated: _Line = OrderedDict()
        self._parked: dict[OpenJob, float] = {}
        self._backing_off: dict[OpenJob, float] = {}
        self._timers: list[tuple[float, int, OpenJob]] = []
        self._ties = count()

    @property
    def in_flight(self) -> int:
        return len(self.calls) + self.probes

    @property
    def next_isolated(self) -> OpenJob | None:
        return next(iter(self._isolated), None)

    @property
    def parked(self) -> list[tuple[OpenJob, float]]:
        """Each parked job, and since when."""
        return list(self._parked.items())

    def lane(self, job: OpenJob) -> Lane:
        role = job.demand.role
        key = role, job.pool.name
        if key not in self.lanes:
            arm = self._order.slot(job.episode).arm if role == "actor" else 0
            self.lanes[key] = Lane(role, job.pool, job.demand.model, arm)
        return self.lanes[key]

    def waits_for_outage(self, lane: Lane) -> bool:
        return lane.pool.breaker.state == "open" and any(self.lane(job) is lane for job in self.jobs.values())

    def open(self, job: Job, step: Step) -> OpenJob:
        """The job stays unjournaled until it is released."""
        model = self._order.model(step.role, job.episode) if step.role else None
        demand = Demand(step.role, model, step.size, model.max_tokens if model else None)
        opened = self.jobs[job.episode] = OpenJob(job, demand, self._pools.of(model))
        return opened

    def release(self, job: OpenJob, *, first: bool = False) -> None:
        self._move(job, "ready")
        if job.episode in self.calls:
            self._move(job, "sent")
        else:
            line = self._line(job)
            line[job] = None
            line.move_to_end(job, last=not first)

    def call_started(self, call: Call) -> None:
        if call.episode == PROBE:
            self.probes += 1
            return
        self.calls[call.episode] = call
        if call.job and call.job.state not in ("unjournaled", "sent"):
            self._move(call.job, "sent")

    def call_ended(self, call: Call) -> OpenJob | None:
        """The job that waited for the call. It stays "sent" until the caller moves it on."""
        if call.episode == PROBE:
            self.probes -= 1
            return None
        del self.calls[call.episode]
        job = self.jobs.get(call.episode)
        return job if job and job.state == "sent" else None

    def back_off(self, job: OpenJob, until: float) -> None:
        self._move(job, "backing_off")
        self._backing_off[job] = until
        heapq.heappush(self._timers, (until, next(self._ties), job))

    def park(self, job: OpenJob, now: float) -> None:
        self._move(job, "parked")
        self._parked[job] = now

    def lose(self, job: OpenJob, *, with_worker: bool) -> None:
        self._move(job, "lost")
        job.losses += with_worker

    def close(self, episode: int) -> None:
        if job := self.jobs.pop(episode, None):
            self._move(job, "closed")

    def tick(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now:
            until, _, job = heapq.heappop(self._timers)
            if self._backing_off.get(job) == until:
                self.release(job)

    def _move(self, job: OpenJob, state: JobState) -> None:
        if state not in TRANSITIONS[job.state]:
            raise RuntimeError(f"A job cannot go from {job.state} to {state}.")
        if job.state == "ready":
            self._line(job).pop(job, None)
        elif job.state == "backing_off":
            del self._backing_off[job]
        elif job.state == "parked":
            del self._parked[job]
        job.state = state

    def _line(self, job: OpenJob) -> _Line:
        lane = self.lane(job)
        return self._isolated if job.is_isolated else lane.later if job.job.step else lane.fresh
