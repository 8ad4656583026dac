"""Decides what each attempt means for its job: a result, an attempt used up, or a free retry.

A failure costs an attempt only once the circuit breaker has found it to be the job's own. It is then
journaled, so neither a pause nor a new scheduler gives the attempt back.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from evalfarm_core.model.jobs import Attempt, Outcome
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.open_jobs import OpenJob, SentCall
from evalfarm_scheduler.orders import backoff
from evalfarm_scheduler.orders.lane_health import LaneHealth
from evalfarm_scheduler.orders.queue import JobQueue, Lane
from evalfarm_scheduler.orders.recorder import Recorder
from evalfarm_scheduler.orders.state import Account, OrderTally
from evalfarm_scheduler.pacing.calls import Standing, is_refused_request
from evalfarm_scheduler.pacing.circuit_breaker import Charge

FREE_REFUSALS = 3
"""A job's first refusals for want of capacity or credit cost nothing, since they are seldom about the job."""

_RETURNED_SECONDS = 0.2
_LONGEST_RETRY_AFTER = 30.0
_PROBE_AFTER_SECONDS = 5.0
_LONGEST_UNDECIDED_SECONDS = 15.0


@dataclass
class _History:
    """One job's failed calls."""

    attempts_allowed: int = 0
    undecided: deque[tuple[Charge, Attempt]] = field(default_factory=deque)
    latest: Charge | None = None
    failures: int = 0
    refusals: int = 0
    failed_at: float = 0.0
    retry_at: float = 0.0
    first_without_quota: int | None = None
    """The serial of its first call that was refused for want of quota."""


class RetryPolicy:
    def __init__(self, context: Context, tally: OrderTally, queue: JobQueue, recorder: Recorder) -> None:
        self.lanes: defaultdict[Lane, LaneHealth] = defaultdict(LaneHealth)
        self.backing_off_until = -math.inf
        """When the last retry of a job that is at fault is due. The run has not stalled before then."""
        self.out_of_quota: Lane | None = None
        """A lane whose probes pass, while no quota is left for a real call."""
        self._context = context
        self._tally = tally
        self._queue = queue
        self._recorder = recorder
        self._has_untried = True
        self._histories: dict[OpenJob, _History] = {}
        self._undecided: dict[OpenJob, _History] = {}
        self._failed_cases: dict[Hashable, Charge] = {}
        """What fails in one arm or repeat of a case is likely to fail in the others."""
        self._throttled_calls: defaultdict[Hashable, set[int]] = defaultdict(set)
        """By case, since its last answer."""

    def has_failed(self, job: OpenJob) -> bool:
        return job in self._histories

    def standing(self, job: OpenJob) -> Standing:
        history = self._histories.get(job)
        in_case = self._failed_cases.get(self._queue.case_of(job)) if self._failed_cases else None
        charges = history.latest if history else None, in_case
        if self._used(job) or any(charge and charge.fault != "endpoint" for charge in charges):
            return "suspect"
        if self.lanes[self._queue.lane(job)].is_singled_out:
            return "suspect"
        return "retry" if history else "first"

    def needs_deciding_call(self, lane: Lane, now: float) -> bool:
        """Whether a failure in the lane is undecided, and no other call is likely to decide it."""
        health = self.lanes[lane]
        if health.is_failing:
            return lane.endpoint.answered_at <= max(health.since, now - _LONGEST_UNDECIDED_SECONDS)
        for job, history in self._undecided.items():
            charge, waited = history.undecided[-1][0], now - history.failed_at
            is_urgent = job.state == "parked" or charge.is_throttle
            if self._queue.lane(job) is lane and (is_urgent or waited >= _PROBE_AFTER_SECONDS):
                endpoint = lane.endpoint
                is_out = endpoint.in_flight and endpoint.breaker.next_serial > charge.decided_from
                is_coming = is_out or (lane.head and not self.has_failed(lane.head))
                if waited >= _LONGEST_UNDECIDED_SECONDS or not is_coming:
                    return True
        return False

    def resumed(self) -> None:
        """An answer after a pause cannot show whose fault the failures before it were."""
        self.out_of_quota = None
        for history in self._undecided.values():
            for charge, _ in history.undecided:
                charge.fault = "endpoint"
        # A job that has used no attempt was waiting for the provider, which the resume is meant to try.
        for job in self._histories:
            if job.state == "backing_off" and not self._used(job):
                self._queue.release(job)

    def take(self, attempt: Attempt, call: SentCall | None, retry_after: float, now: float) -> None:
        """`attempt` is at its episode's present job. `call` is the one in flight that it ends, if any."""
        job = self._queue.jobs.get(attempt.episode)
        is_awaited = job is not None and call is not None and job.state == "sent"
        # A refusal needs confirming. One that is only found in the store cannot be, so its job goes again.
        if attempt.outcome in ("done", "unusable", "impossible") and not is_refused_request(attempt):
            self._settle(attempt, job, call)
            return
        self._recorder.spend_only(attempt)
        if not (is_awaited and call and job):
            return
        if attempt.outcome == "returned":
            self._queue.back_off(job, now + _RETURNED_SECONDS)
        elif attempt.outcome == "unreachable":
            self._queue.release(job)
        else:
            self._failed(attempt, call, job, min(retry_after, _LONGEST_RETRY_AFTER), now)

    def give_up(self, job: OpenJob, outcome: Outcome, code: str) -> None:
        self._forget(job)
        role, (episode, step, after) = job.demand.role, job.job[:3]
        attempt = Attempt(episode=episode, step=step, after=after, role=role, outcome=outcome, code=code)
        self._recorder.failure(attempt, last=True)

    def review(self, now: float, *, unbegun: int) -> None:
        """Act on the failures that have been decided since the last call."""
        self._has_untried = unbegun > 0 or len(self._queue.jobs) > len(self._histories)
        for lane in self._queue.lanes.values():
            health = self.lanes[lane]
            health.note_outage(self._queue.waits_for_outage(lane), now)
            if not lane.in_flight and (calls := health.single_out(lane.endpoint.answered_jobs)):
                lane.endpoint.pool.retract(calls)
                lane.endpoint.pool.lift_hold(now)
            if self._only_failures_remain(lane) or lane.endpoint.breaker.state == "open":
                health.reset()
        for job, history in list(self._undecided.items()):
            self._decide(job, history, now)

    def _settle(self, attempt: Attempt, job: OpenJob | None, call: SentCall | None) -> None:
        history = self._histories.get(job) if job else None
        if job and attempt.outcome != "impossible":
            self.lanes[self._queue.lane(job)].answered(call.paced.serial if call else -1)
            if self._failed_cases:
                self._failed_cases.pop(case := self._queue.case_of(job), None)
                self._throttled_calls.pop(case, None)
            recovered = bool(history and history.latest and history.latest.fault != "endpoint")
            job.endpoint.flakiness.count_result(after_failure=recovered)
        allowed = max(self._context.settings.run.max_attempts, history.attempts_allowed if history else 0)
        if attempt.outcome == "unusable" and self._tally.failures.get(attempt.episode, 0) + 1 < allowed:
            self._recorder.failure(attempt)
            if job and job.state == "parked":
                self._queue.release(job)
            return
        if job:
            self._forget(job)
        if attempt.outcome == "done":
            self._recorder.result(attempt)
        else:
            self._recorder.failure(attempt, last=True)

    def _failed(self, attempt: Attempt, call: SentCall, job: OpenJob, retry_after: float, now: float) -> None:
        history, lane = self._histories.setdefault(job, _History()), self._queue.lane(job)
        if history.latest and history.latest.fault == "endpoint":
            history.refusals = 0
        is_throttle = attempt.outcome == "throttled"
        charge = job.endpoint.breaker.charge(call.paced.serial, is_throttle=is_throttle)
        if attempt.role is None:
            charge.fault = "job"
        history.latest, history.failed_at, history.failures = charge, now, history.failures + 1
        case = self._queue.case_of(job)
        earlier, self._failed_cases[case] = self._failed_cases.get(case), charge
        if is_throttle:
            self._throttled_calls[case].add(call.paced.stamp.serial)
            if earlier and earlier.is_throttle and earlier.fault == "job":
                # Its neighbours should not crawl until the case has used up its free refusals.
                job.endpoint.pool.retract(self._throttled_calls[case])
        if attempt.code == "quota_exhausted" and charge.fault != "endpoint":
            # Credit may be left for a probe alone, so only a real job's answer shows that there is some.
            if history.first_without_quota is None:
                history.first_without_quota = charge.serial
            elif self.lanes[lane].latest_answered < history.first_without_quota:
                self.out_of_quota, charge = lane, Charge(0, 0, fault="endpoint")
        is_refusal = is_throttle or attempt.code in ("overloaded", "quota_exhausted")
        history.refusals += is_refusal
        if is_throttle or attempt.code == "overloaded":
            self.lanes[lane].refused(call.paced)
        if charge.fault != "endpoint" and attempt.role and not (is_throttle or is_refused_request(attempt)):
            self._count_in_lane(lane, attempt, now)
        free_refusals = 1 if retry_after > _PROBE_AFTER_SECONDS else FREE_REFUSALS
        if charge.fault == "endpoint" or (is_refusal and history.refusals <= free_refusals):
            seconds: float | None = backoff.seconds_after_free(history.failures)
        else:
            history.undecided.append((charge, attempt))
            self._undecided[job] = history
            seconds = None if is_refused_request(attempt) else self._backoff_seconds(job, history)
        if seconds is None:
            self._queue.park(job)
        else:
            history.retry_at = now + max(retry_after, seconds * self._context.random.uniform(0.9, 1.1))
            self._queue.back_off(job, history.retry_at)

    def _count_in_lane(self, lane: Lane, attempt: Attempt, now: float) -> None:
        if not self._only_failures_remain(lane):
            self.lanes[lane].failed(attempt, lane.in_flight, now)

    def _only_failures_remain(self, lane: Lane) -> bool:
        """Once every other job has been answered, the jobs that keep failing say nothing about the lane."""
        has_answered = lane.role is not None and Account(lane.role, lane.arm) in self._tally.answered
        return has_answered and not self._has_untried

    def _backoff_seconds(self, job: OpenJob, history: _History) -> float | None:
        """None if the job has no attempt left, should its undecided failures prove to be its own."""
        failures, allowed = self._used(job) + len(history.undecided), self._attempts_allowed(job, history)
        if failures >= allowed:
            return None
        return backoff.seconds_after(failures, allowed, self._context.settings.run.retry_seconds)

    def _decide(self, job: OpenJob, history: _History, now: float) -> None:
        lane = self._queue.lane(job)
        health, was_excused = self.lanes[lane], False
        while history.undecided and (health.is_failing or history.undecided[0][0].fault != "unknown"):
            charge, attempt = history.undecided.popleft()
            if charge.is_throttle and charge.fault != "endpoint":
                self._count_in_lane(lane, attempt, now)
            if charge.fault == "endpoint" or health.is_failing:
                was_excused = True
                continue
            if attempt.is_doubtful:
                self._failed_cases.pop(self._queue.case_of(job), None)
                self._forget(job)
                self._recorder.result(attempt, paid=False)
                return
            if charge.is_throttle:
                job.endpoint.pool.retract(self._throttled_calls[self._queue.case_of(job)])
            has_none_left = self._used(job) + 1 >= self._attempts_allowed(job, history)
            is_last = job.state == "parked" and (has_none_left or is_refused_request(attempt))
            self._recorder.failure(attempt, paid=False, last=is_last)
            self.backing_off_until = max(self.backing_off_until, history.retry_at)
            if is_last:
                self._forget(job)
                return
        if not history.undecided:
            del self._undecided[job]
            if job.state == "parked" or (was_excused and job.state == "backing_off"):
                self._queue.release(job)

    def _attempts_allowed(self, job: OpenJob, history: _History) -> int:
        """It never falls, so that the attempts of one job always span the whole backoff."""
        allowed = backoff.attempts_allowed(
            self._context.settings.run.max_attempts, job.endpoint.flakiness.share
        )
        history.attempts_allowed = max(history.attempts_allowed, allowed)
        return history.attempts_allowed

    def _used(self, job: OpenJob) -> int:
        return self._tally.failures.get(job.episode, 0)

    def _forget(self, job: OpenJob) -> None:
        self._histories.pop(job, None)
        self._undecided.pop(job, None)
