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
from evalfarm_scheduler.open_jobs import TRANSITIONS, JobState, OpenJob, SentCall
from evalfarm_scheduler.pacing.calls import Demand
from evalfarm_scheduler.pacing.endpoints import Endpoint, Endpoints

_Line = OrderedDict[OpenJob, None]


@dataclass(eq=False)
class Lane:
    """An order's ready jobs for one role and endpoint."""

    role: Role | None
    endpoint: Endpoint
    model: Model | None
    arm: int
    in_flight: int = 0
    later: _Line = field(default_factory=OrderedDict)
    """Jobs of episodes that are under way. They go first."""
    fresh: _Line = field(default_factory=OrderedDict)

    @property
    def head(self) -> OpenJob | None:
        return next(iter(self.later or self.fresh), None)

    def probe(self) -> OpenJob:
        demand = Demand(self.role, self.model, PROBE_SIZE, PROBE_MAX_TOKENS, is_probe=True)
        return OpenJob(Job(PROBE, self.arm, None), demand, self.endpoint)


class JobQueue:
    def __init__(self, order: Order, endpoints: Endpoints) -> None:
        self.jobs: dict[int, OpenJob] = {}
        self.calls: dict[int, SentCall] = {}
        """By episode, since an episode has at most one call in flight. Probes are only counted."""
        self.probes = 0
        self.lanes: dict[tuple[Role | None, Endpoint], Lane] = {}
        self._order = order
        self._endpoints = endpoints
        self._isolated: _Line = OrderedDict()
        self._backing_off: dict[OpenJob, float] = {}
        self._timers: list[tuple[float, int, OpenJob]] = []
        self._ties = count()
        for number, (role, model) in enumerate(order.all_models()):
            self._lane(role, model, endpoints.of(model), number if role == "actor" else 0)

    @property
    def in_flight(self) -> int:
        return len(self.calls) + self.probes

    @property
    def next_isolated(self) -> OpenJob | None:
        return next(iter(self._isolated), None)

    @property
    def next_retry(self) -> float | None:
        return min(self._backing_off.values(), default=None)

    def lane(self, job: OpenJob) -> Lane:
        role = job.demand.role
        if lane := self.lanes.get((role, job.endpoint)):
            return lane
        arm = self._order.slot(job.episode).arm if role == "actor" else 0
        return self._lane(role, job.demand.model, job.endpoint, arm)

    def case_of(self, job: OpenJob) -> tuple[Role | None, int, int]:
        """The same for a role's jobs in every arm and repeat of one case."""
        slot = self._order.slot(job.episode)
        return job.demand.role, slot.part, slot.item

    def has_jobs(self, lane: Lane) -> bool:
        return bool(lane.head) or any(self.lane(job) is lane for job in self.jobs.values())

    def waits_for_outage(self, lane: Lane) -> bool:
        return lane.endpoint.breaker.state != "closed" and self.has_jobs(lane)

    def open(self, job: Job, step: Step) -> OpenJob:
        """The job stays unjournaled until it is released."""
        model = self._order.model(step.role, job.episode) if step.role else None
        demand = Demand(step.role, model, step.size, model.max_tokens if model else None, step.images)
        opened = self.jobs[job.episode] = OpenJob(job, demand, self._endpoints.of(model))
        # Its lane may be a new one, which must not appear while someone is going through the lanes.
        self.lane(opened)
        return opened

    def release(self, job: OpenJob, *, first: bool = False) -> None:
        self._move(job, "ready")
        if job.episode in self.calls:
            self._move(job, "sent")
        else:
            line = self._line(job)
            line[job] = None
            line.move_to_end(job, last=not first)

    def call_started(self, call: SentCall) -> None:
        if call.episode == PROBE:
            self.probes += 1
            return
        self.calls[call.episode] = call
        if call.job:
            self.lane(call.job).in_flight += 1
        if call.job and call.job.state not in ("unjournaled", "sent"):
            self._move(call.job, "sent")

    def call_ended(self, call: SentCall) -> OpenJob | None:
        """The job that waited for the call. It stays "sent" until the caller moves it on."""
        if call.episode == PROBE:
            self.probes -= 1
            return None
        del self.calls[call.episode]
        if call.job:
            self.lane(call.job).in_flight -= 1
        job = self.jobs.get(call.episode)
        return job if job and job.state == "sent" else None

    def back_off(self, job: OpenJob, until: float) -> None:
        self._move(job, "backing_off")
        self._backing_off[job] = until
        heapq.heappush(self._timers, (until, next(self._ties), job))

    def park(self, job: OpenJob) -> None:
        self._move(job, "parked")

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
        job.state = state

    def _lane(self, role: Role | None, model: Model | None, endpoint: Endpoint, arm: int) -> Lane:
        return self.lanes.setdefault((role, endpoint), Lane(role, endpoint, model, arm))

    def _line(self, job: OpenJob) -> _Line:
        lane = self.lane(job)
        return self._isolated if job.is_isolated else lane.later if job.job.step else lane.fresh
