"""A pool: when its limits let the next call leave, and what each reply shows about those limits."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Container
from copy import deepcopy

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.protocol.run_control import PoolUse
from evalfarm_scheduler.pacing.calls import Demand, Load, PacedCall, Stamp
from evalfarm_scheduler.pacing.concurrency import ConcurrencyLimit
from evalfarm_scheduler.pacing.limits import Allowance
from evalfarm_scheduler.pacing.rate_estimator import SHORTEST_HOLD, RateEstimator
from evalfarm_scheduler.pacing.shares import Shares
from evalfarm_scheduler.pacing.stats import Counts, Utilisation
from evalfarm_scheduler.pacing.token_bucket import TokenBucket

GATHER_SECONDS = 0.1
"""A pool at its limit rests this long, so that its calls leave in batches."""
ADMITTED_SECONDS = 1.0
"""A 429 comes back quickly. A call that has run this long was admitted, however long its reply takes."""

# The most allowance that may wait for a worker. Stalled workers start it all at once when they wake, and
# with the bucket's own burst that must stay under the one second over which providers may count.
_UNSTARTED_SECONDS = 0.5
_LEARNED_BURST_SECONDS = 0.2
_FIRST_CALLS_SECONDS = 0.08
_LONE_SECONDS = 10.0
_LONGEST_INHERITED_HOLD = 60.0
_RETRACTABLE = 32


class Pool:
    """The pool with an empty name is for jobs that make no call, and has no limits."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.allowance = Allowance()
        self.counts = Counts()
        self.shares = Shares()
        self.in_flight = 0
        self._next_serial = self._refused = self._estimated_at = self._overloaded_at = 0
        self._unstarted = 0.0
        """Seconds of allowance that have left and that no worker has listed yet."""
        self._unproven: dict[int, tuple[Stamp, float]] = {}
        """Calls that have started and may still be refused, and when each counts as admitted."""
        self._estimator = RateEstimator()
        self._concurrency = ConcurrencyLimit()
        self._before_refusals: deque[tuple[int, RateEstimator, ConcurrencyLimit]] = deque(maxlen=_RETRACTABLE)
        self._retracted: set[int] = set()
        self._learned = TokenBucket(_LEARNED_BURST_SECONDS)
        self._held_until = self._rest_until = self._slowed = -math.inf
        self._got_retry_after = self._serves_in_parallel = self._has_admitted = False
        self._tightest = "request"
        self._used = Utilisation()
        self._latency = 1.0
        self._call_seconds = 0.0

    @property
    def has_refused(self) -> bool:
        return self._estimated_at > 0

    def may_send(self, now: float) -> bool:
        """Whether anything may leave. Each call must also pass `admits`."""
        return self.may_probe(now) and self.in_flight < self._most_in_flight

    def may_probe(self, now: float, *, despite_hold: bool = False) -> bool:
        """A probe need not wait behind slow calls for a concurrency limit that is only our own guess."""
        if now < self._rest_until or self._unstarted >= _UNSTARTED_SECONDS:
            return False
        return (despite_hold or now >= self._held_until) and self.in_flight < self.allowance.max_in_flight

    def load(self, demand: Demand) -> Load:
        load = self.allowance.load(demand)
        learned = self._learned.seconds(1)
        return load._replace(seconds=learned) if learned > load.seconds else load

    def admits(self, load: Load, now: float) -> bool:
        if self._got_retry_after and now >= self._held_until:
            # If the provider allows a smaller burst than ours, a burst now would get another 429.
            self._got_retry_after = False
            self.allowance.drop_burst(now)
        wait, limit = max(self.allowance.wait(load, now), (self._learned.wait(1, now), "learned rate"))
        if wait > 0:
            self._tightest, self._rest_until = limit, now + min(1.0, max(wait, GATHER_SECONDS))
        return wait <= 0

    def send(self, load: Load, now: float) -> Stamp:
        self.allowance.take(load, now)
        self._learned.take(1, now)
        self._used.add(load.seconds, now)
        self._call_seconds = load.seconds
        self._unstarted += load.seconds
        stamp = self.stamp(now)
        self._estimator.sent(stamp)
        if self._estimator.refuses_all:
            self._rest_until = now + 0.5
        elif self.name and not (load.seconds or self._has_admitted or self.has_refused):
            # Nothing is known of this provider yet. A low limit would refuse most of a first burst.
            self._rest_until = now + _FIRST_CALLS_SECONDS
        return stamp

    def stamp(self, now: float) -> Stamp:
        self.in_flight += 1
        self._next_serial += 1
        return Stamp(self._next_serial - 1, now, self.in_flight, self._refused)

    def started(self, call: PacedCall, now: float) -> None:
        """A worker has the call, or never will."""
        self._unstarted -= call.load.seconds
        if self.name:
            self._unproven[call.stamp.serial] = call.stamp, now + ADMITTED_SECONDS

    def tick(self, now: float) -> None:
        if not self._estimator.refuses_all:
            self._concurrency.test_bound(self.in_flight, now)
        while self._unproven and (first := next(iter(self._unproven.values())))[1] <= now:
            del self._unproven[first[0].serial]
            self._admitted(first[0])
            # A server that queues its calls refuses none, so its silence says nothing of its capacity.
            if self._serves_in_parallel:
                self._concurrency.still_running(first[0])

    def ended(self, call: PacedCall, attempt: Attempt | None, now: float) -> None:
        """`attempt` is None if the call was lost."""
        self.in_flight -= 1
        was_unproven = self._unproven.pop(call.stamp.serial, None) is not None
        if attempt is None or not self.name:
            return
        if attempt.outcome in ("done", "unusable"):
            if was_unproven:
                self._admitted(call.stamp)
            self._answered(call, attempt, now)
        elif attempt.outcome in ("throttled", "returned"):
            # A job that is refused while others are answered says nothing about the limit.
            if attempt.outcome == "throttled" and (call.standing != "suspect" or self._estimator.refuses_all):
                self._throttled(call.stamp, now)
            self._refused += 1
        elif call.standing != "suspect" and (attempt.outcome == "overloaded" or attempt.code == "timeout"):
            self._overloaded(call.stamp)

    def retract(self, serials: Container[int]) -> None:
        """These calls' 429s have proved to be their job's own. Forget what was learned from them."""
        taught = {serial for serial, _, _ in self._before_refusals}
        self._retracted = {serial for serial in taught if serial in serials or serial in self._retracted}
        while self._before_refusals and self._before_refusals[-1][0] in self._retracted:
            _, self._estimator, self._concurrency = self._before_refusals.pop()
            self._learned.rate, self._slowed = self._estimator.rate, -math.inf

    def hold(self, seconds: float, now: float) -> None:
        self._held_until = max(self._held_until, now + seconds)
        self._got_retry_after = True

    def lift_hold(self, now: float) -> None:
        self._held_until = min(self._held_until, now)

    def hold_left(self, now: float) -> float:
        """The seconds for which a refusal still holds every call back."""
        return max(0.0, self._held_until - now)

    def try_again(self, now: float) -> None:
        if self.hold_left(now) > _LONGEST_INHERITED_HOLD:
            self.lift_hold(now)

    def outage_ended(self) -> None:
        """A server that has just come back is not met with all the calls that waited for it."""
        if not self.in_flight:
            self._concurrency.restart()

    def obstacle(self, now: float) -> str:
        """What a job that is ready waits for, if it is this pool."""
        if now < self._held_until:
            return f"pool {self.name}, which refused a call: {math.ceil(self.hold_left(now)):,} s to wait"
        if self.in_flight >= self._most_in_flight:
            return f"replies from pool {self.name}, which has as many calls in flight as it may"
        if now < self._rest_until + GATHER_SECONDS:
            return f"the {self._tightest} limit of pool {self.name}"
        return ""

    def use(self, now: float) -> PoolUse:
        requests, source = self.allowance.requests, self.allowance.source
        learned = self._learned.rate and self._learned.rate * 60
        by_learning = bool(learned and learned < (requests or math.inf))
        return PoolUse(
            name=self.name,
            requests_per_minute=round(learned, 1) if learned and by_learning else requests,
            tokens_per_minute=self.allowance.tokens,
            source="learned" if by_learning else source,
            used=round(self._used.share(now), 2) if learned or source != "none" else None,
            in_flight=self.in_flight,
        )

    def admissible(self, backlog: int) -> int:
        """How many calls could be in flight if workers were plenty."""
        by_rate = math.ceil(self._latency / self._call_seconds) if self._call_seconds else math.inf
        return int(min(backlog + self.in_flight, by_rate, self._most_in_flight))

    @property
    def _most_in_flight(self) -> float:
        if not self.name:
            return math.inf
        known = self._learned.rate or self.allowance.requests or self.allowance.tokens
        return min(self.allowance.max_in_flight, self._concurrency.size(limit_known=bool(known)))

    def _admitted(self, stamp: Stamp) -> None:
        self._has_admitted = True
        self._concurrency.was_not_refused(stamp, self._refused)
        if stamp.serial >= self._estimated_at:
            self._estimator.admitted(stamp)
            self._learned.rate = self._estimator.rate

    def _answered(self, call: PacedCall, attempt: Attempt, now: float) -> None:
        if call.is_probe:
            self._serves_in_parallel |= self.in_flight >= call.stamp.concurrency - 1 > 0
            if self._serves_in_parallel:
                self._concurrency.overtaken(self.in_flight)
            return
        self._concurrency.answered(call.stamp)
        self._latency += 0.05 * (attempt.seconds - self._latency)
        if call.demand:
            self.allowance.correct(call.demand, call.load, attempt, now)

    def _overloaded(self, stamp: Stamp) -> None:
        if stamp.serial >= self._overloaded_at:
            self._overloaded_at = self._next_serial
            self._concurrency.overloaded(stamp)

    def _throttled(self, stamp: Stamp, now: float) -> None:
        if self._estimator.noise.explains_refusal(stamp.serial, self._refused, now):
            self._concurrency.lift()
        # Calls that left before the last estimate were paced without it, so they have nothing to add.
        elif stamp.serial >= self._estimated_at:
            self._before_refusals.append((stamp.serial, *deepcopy((self._estimator, self._concurrency))))
            self._estimated_at = self._next_serial
            if self._estimator.refuses_all or not self._concurrency.explains(
                stamp, self._refused, is_rate_on_trial=self._estimator.is_on_trial
            ):
                self._slow_down(stamp, now)
            elif self._concurrency.is_certain:
                self._estimator.was_not_the_cause()

    def _slow_down(self, stamp: Stamp, now: float) -> None:
        requests = self.allowance.requests
        announced = 1 / self._call_seconds if self._call_seconds else requests and requests / 60
        lone, self._slowed = now - self._slowed > _LONE_SECONDS, now
        if lone and announced and self._learned.rate is None:
            # Under a known limit, one 429 more likely means bunched calls than another user of the key.
            hold = SHORTEST_HOLD
        else:
            hold = self._estimator.throttled(stamp, self._refused, announced)
        self._held_until = max(self._held_until, now + hold)
        self._learned.rate = self._estimator.rate
