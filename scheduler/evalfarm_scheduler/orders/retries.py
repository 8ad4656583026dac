"""Decides what each attempt means for its job: a result, an attempt used up, or a free retry."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

from evalfarm_core.model.jobs import PROBE, Attempt, Outcome
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.open_jobs import Call, OpenJob
from evalfarm_scheduler.orders.queue import JobQueue, Lane
from evalfarm_scheduler.orders.recorder import Recorder
from evalfarm_scheduler.orders.state import Tally
from evalfarm_scheduler.pacing.circuit_breaker import Charge

FAILING_JOBS = 5
"""With this many jobs failing and none of their role ever answered, the jobs are not to blame."""

_LONGEST_BACKOFF = 4.0
_RETURNED_SECONDS = 0.2
_FAILING_REST_SECONDS = 1.0
_PROBE_AFTER_SECONDS = 5.0


@dataclass
class LaneFailures:
    episodes: set[int] = field(default_factory=set)
    """Those that have failed in the lane, while its role has never been answered."""
    since: float = 0.0
    code: str = ""
    overloaded_at: float = -math.inf
    rest_until: float = 0.0

    @property
    def is_failing(self) -> bool:
        return len(self.episodes) >= FAILING_JOBS


@dataclass
class _JobFailures:
    faults: list[tuple[Charge, Attempt]] = field(default_factory=list)
    """Those that are neither journaled as attempts nor forgiven."""
    count: int = 0


class RetryPolicy:
    def __init__(self, context: Context, tally: Tally, queue: JobQueue, recorder: Recorder) -> None:
        self.lanes: defaultdict[Lane, LaneFailures] = defaultdict(LaneFailures)
        self._context = context
        self._tally = tally
        self._queue = queue
        self._recorder = recorder
        self._jobs: dict[int, _JobFailures] = {}

    def has_failed(self, job: OpenJob) -> bool:
        return job.episode in self._jobs

    def sent(self, lane: Lane, now: float) -> None:
        if self.lanes[lane].is_failing:
            self.lanes[lane].rest_until = now + _FAILING_REST_SECONDS

    def take(self, attempt: Attempt, call: Call | None, now: float) -> None:
        """`attempt` has not been heard before. `call` is the one in flight that it ends, if any."""
        job = self._queue.jobs.get(attempt.episode)
        if attempt.episode == PROBE or not self._tally.awaits(attempt):
            self._recorder.spend_only(attempt)
        elif attempt.outcome in ("done", "unusable", "impossible"):
            self._settle(attempt, job)
        else:
            self._recorder.spend_only(attempt)
            if call and job and job.state == "sent":
                self._retry(attempt, call, job, now)

    def give_up(self, job: OpenJob, outcome: Outcome, code: str) -> None:
        episode, step, after, _ = job.job
        self._record_faults(job)
        self._end(
            Attempt(episode=episode, step=step, after=after, role=job.demand.role, outcome=outcome, code=code)
        )

    def review_parked(self, now: float, *, may_probe: bool) -> None:
        for job, since in self._queue.parked:
            if self._decide(job, now) or not may_probe:
                continue
            if not job.pool.in_flight or now - since > _PROBE_AFTER_SECONDS:
                job.pool.breaker.check(job.pool.next_serial)

    def _settle(self, attempt: Attempt, job: OpenJob | None) -> None:
        if job:
            self._record_faults(job)
            if attempt.outcome != "impossible":
                self.lanes[self._queue.lane(job)].episodes.clear()
        if attempt.outcome == "done":
            self._jobs.pop(attempt.episode, None)
            self._recorder.result(attempt)
        elif attempt.outcome == "impossible" or self._attempts_left(attempt.episode) <= 1:
            self._end(attempt)
        else:
            self._recorder.failure(attempt)
            if job and job.state == "parked":
                self._queue.release(job)

    def _retry(self, attempt: Attempt, call: Call, job: OpenJob, now: float) -> None:
        if attempt.outcome == "returned":
            self._queue.back_off(job, now + _RETURNED_SECONDS)
        elif attempt.outcome in ("fault", "overloaded"):
            failures = self._jobs.setdefault(job.episode, _JobFailures())
            failures.count += 1
            if attempt.outcome == "overloaded":
                self.lanes[self._queue.lane(job)].overloaded_at = now
                self._back_off(job, now)
                return
            failures.faults.append((self._charge(attempt, call, job, now), attempt))
            if not self._decide(job, now):
                self._queue.park(job, now)
        else:
            self._queue.release(job, first=True)

    def _charge(self, attempt: Attempt, call: Call, job: OpenJob, now: float) -> Charge:
        if attempt.role is None:
            return Charge(0, "confirmed")
        lane = self._queue.lane(job)
        failures = self.lanes[lane]
        if attempt.role not in self._tally.answered:
            if not failures.is_failing:
                failures.since = now
            failures.episodes.add(attempt.episode)
            failures.code = attempt.code
        self.sent(lane, now)
        return job.pool.breaker.charge(call.paced.stamp.serial, job.pool.next_serial)

    def _decide(self, job: OpenJob, now: float) -> bool:
        """Retry a job that has had faults, or give it up. False if that must wait for a later call."""
        faults = self._jobs[job.episode].faults
        is_failing = self.lanes[self._queue.lane(job)].is_failing
        faults[:] = [fault for fault in faults if fault[0].state != "forgiven" and not is_failing]
        if not faults or len(faults) < self._attempts_left(job.episode):
            self._back_off(job, now)
            return True
        if any(charge.state == "open" for charge, _ in faults):
            return False
        _, last = faults.pop()
        self._record_faults(job)
        self._end(last, paid=False)
        return True

    def _record_faults(self, job: OpenJob) -> None:
        if failures := self._jobs.get(job.episode):
            for charge, attempt in failures.faults:
                if charge.state == "confirmed" and not self.lanes[self._queue.lane(job)].is_failing:
                    self._recorder.failure(attempt, paid=False)
            failures.faults.clear()

    def _back_off(self, job: OpenJob, now: float) -> None:
        seconds = min(_LONGEST_BACKOFF, 0.125 * 2.0 ** min(self._jobs[job.episode].count, 8))
        self._queue.back_off(job, now + seconds * self._context.random.uniform(0.75, 1))

    def _attempts_left(self, episode: int) -> int:
        return self._context.settings.run.max_attempts - self._tally.failures.get(episode, 0)

    def _end(self, attempt: Attempt, *, paid: bool = True) -> None:
        self._jobs.pop(attempt.episode, None)
        self._recorder.failure(attempt, paid=paid, last=True)
