"""A pool: when its next call may leave, and what each reply teaches about it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from evalfarm_core.model.failure_codes import describe
from evalfarm_core.model.jobs import Attempt
from evalfarm_core.model.roles import Model
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.protocol.run_control import PoolUse
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.pacing.calls import Demand, Load, PacedCall, Stamp
from evalfarm_scheduler.pacing.circuit_breaker import CircuitBreaker
from evalfarm_scheduler.pacing.limits import Allowance
from evalfarm_scheduler.pacing.rate_estimator import SHORTEST_HOLD, ConcurrencyLimit, RateEstimator
from evalfarm_scheduler.pacing.shares import Shares
from evalfarm_scheduler.pacing.stats import Counts, RecentRate
from evalfarm_scheduler.pacing.token_bucket import TokenBucket

GATHER_SECONDS = 0.1
"""A pool at its limit rests this long, so that its calls leave in batches."""

# A stalled fleet starts all of this at once when it wakes, and the burst follows: together under a second.
_UNSTARTED_SECONDS = 0.5
_LEARNED_BURST_SECONDS = 0.2
_LONE_SECONDS = 10.0
_LONGEST_INHERITED_HOLD = 60.0


class Pool:
    """The one with no name carries the jobs that make no call, and holds none back."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.providers: set[str] = set()
        self.allowance = Allowance()
        self.breaker = CircuitBreaker()
        self.counts = Counts()
        self.in_flight = 0
        self.next_serial = 0
        self.shares = Shares()
        self._unstarted = 0.0
        """Seconds of allowance that have left and that no worker has listed yet."""
        self._estimator = RateEstimator()
        self._learned = TokenBucket(_LEARNED_BURST_SECONDS)
        self._concurrency = ConcurrencyLimit()
        self._refused = self._estimated_at = self._overloaded_at = 0
        self._held_until = self._rest_until = self._slowed = -math.inf
        self._was_told_to_wait = False
        self._tightest = "request"
        self._used = RecentRate()
        self._latency = 1.0
        self._call_seconds = 0.0

    def may_send(self, now: float) -> bool:
        """Whether anything may leave. `admits` has the last word on each call."""
        if now < self._held_until or now < self._rest_until or self._unstarted >= _UNSTARTED_SECONDS:
            return False
        if self.breaker.state != "closed":
            return self.breaker.trial is None and now >= self.breaker.retry_at
        return self.in_flight < self._most_in_flight

    def load(self, demand: Demand) -> Load:
        load = self.allowance.load(demand)
        learned = self._learned.seconds(1)
        return load._replace(seconds=learned) if learned > load.seconds else load

    def admits(self, load: Load, now: float) -> bool:
        if self._was_told_to_wait:
            # A burst after the wait would earn the next one, from a provider that saves up less than we do.
            self._was_told_to_wait = False
            self.allowance.forfeit_savings(now)
        wait, limit = max(self.allowance.wait(load, now), (self._learned.wait(1, now), "learned rate"))
        if wait > 0:
            self._tightest, self._rest_until = limit, now + min(1.0, max(wait, GATHER_SECONDS))
        return wait <= 0

    def send(self, demand: Demand, load: Load, now: float) -> PacedCall:
        self.allowance.take(load, now)
        self._learned.take(1, now)
        self._used.add(load.seconds, now)
        self._call_seconds = load.seconds
        self._unstarted += load.seconds
        stamp = self._stamp(now)
        self._estimator.sent(stamp)
        if self.breaker.state != "closed":
            self.breaker.trial = stamp.serial
        if self._estimator.is_shut:
            self._rest_until = now + 0.5
        return PacedCall(demand, load, stamp)

    def adopt(self, demand: Demand | None, now: float) -> PacedCall:
        """Count a call that is already running."""
        return PacedCall(demand, Load(), self._stamp(now))

    def started(self, call: PacedCall) -> None:
        """A worker has the call, or never will."""
        self._unstarted -= call.load.seconds

    def _stamp(self, now: float) -> Stamp:
        self.in_flight += 1
        self.next_serial += 1
        return Stamp(self.next_serial - 1, now, self.in_flight, self._refused)

    def hear(self, limits: Limits, now: float) -> None:
        self.allowance.announce(limits)
        if limits.retry_after:
            self._held_until = max(self._held_until, now + limits.retry_after)
            self._was_told_to_wait = True

    def ended(self, call: PacedCall, attempt: Attempt | None, now: float) -> None:
        """`attempt` is None if the call was lost."""
        self.in_flight -= 1
        self.breaker.ended(call.stamp.serial)
        if attempt is None or not self.name:
            return
        match attempt.outcome:
            case "done" | "unusable":
                self._answered(call, attempt, now)
            case "impossible" if call.is_probe:
                self.breaker.answered(call.stamp.serial, self.next_serial)
            case "throttled":
                self._throttled(call.stamp, now)
            case "fault" | "overloaded" | "unreachable":
                self._failed(call, attempt, now)
            case "returned":
                self._refused += 1
                if call.is_probe:
                    self._rest_until = now + SHORTEST_HOLD

    def try_again(self, now: float) -> None:
        """A run that starts or resumes may ask once, whatever the pool last said."""
        self.breaker.retry_at = 0.0
        if self._held_until - now > _LONGEST_INHERITED_HOLD:
            self._held_until = now

    def hold_left(self, now: float) -> float:
        """The seconds for which a refusal still holds every call back."""
        return max(0.0, self._held_until - now)

    def obstacle(self, now: float) -> str:
        """What a job that is ready waits for, if it is this pool."""
        if self.breaker.state == "open":
            return f"pool {self.name} to answer again: {describe(self.breaker.code, None).partition(';')[0]}"
        if self.breaker.state == "checking":
            return f"a check that pool {self.name} still answers"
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
            used=round(min(1.0, self._used.per_second(now)), 2) if learned or source != "none" else None,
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

    def _answered(self, call: PacedCall, attempt: Attempt, now: float) -> None:
        self.breaker.answered(call.stamp.serial, self.next_serial)
        self._concurrency.answered(call.stamp, self._refused)
        self._estimator.noise.answered()
        self._latency += 0.05 * (attempt.seconds - self._latency)
        if call.stamp.serial >= self._estimated_at:
            self._estimator.answered(call.stamp)
            self._learned.rate = self._estimator.rate
        if call.demand:
            self.allowance.correct(call.demand, call.load, attempt, now)

    def _throttled(self, stamp: Stamp, now: float) -> None:
        if self._estimator.noise.explains_refusal(now):
            self._concurrency.lift()
        # Calls that left before the last estimate were paced without it, so they have nothing to add.
        elif stamp.serial >= self._estimated_at:
            first, self._estimated_at = not self._estimated_at, self.next_serial
            if self._estimator.is_shut or not self._concurrency.explains(stamp, self._refused, first=first):
                self._slow_down(stamp, now)
        self._refused += 1

    def _slow_down(self, stamp: Stamp, now: float) -> None:
        requests = self.allowance.requests
        announced = 1 / self._call_seconds if self._call_seconds else requests and requests / 60
        lone, self._slowed = now - self._slowed > _LONE_SECONDS, now
        if lone and announced and self._learned.rate is None:
            # Under a known limit one refusal is more likely a hiccup that bunched our calls than a rival.
            hold = SHORTEST_HOLD
        else:
            hold = self._estimator.throttled(stamp, self._refused, announced)
        self._held_until = max(self._held_until, now + hold)
        self._learned.rate = self._estimator.rate

    def _failed(self, call: PacedCall, attempt: Attempt, now: float) -> None:
        certain = attempt.outcome == "unreachable" or call.is_probe
        code = "overloaded" if attempt.outcome == "overloaded" else attempt.code
        self.breaker.failed(call.stamp.serial, self.next_serial, code, now, certain=certain)
        if self.breaker.state == "open":
            self._concurrency.restart()
        elif attempt.outcome == "overloaded" and call.stamp.serial >= self._overloaded_at:
            self._overloaded_at = self.next_serial
            self._concurrency.overloaded(call.stamp)


class Pools:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pools: dict[str, Pool] = {}

    def __iter__(self) -> Iterator[Pool]:
        return (pool for pool in self._pools.values() if pool.name)

    def named(self, name: str) -> Pool:
        if name not in self._pools:
            self._pools[name] = Pool(name)
        return self._pools[name]

    def of(self, model: Model | None) -> Pool:
        pool = self.named(self._settings.pool_of(model) if model else "")
        if model and model.provider not in pool.providers:
            pool.providers.add(model.provider)
            self._configure(pool)
        return pool

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        for pool in self:
            self._configure(pool)

    def _configure(self, pool: Pool) -> None:
        providers = self._settings.providers.items()
        pool.allowance.configure(
            [provider for name, provider in providers if name in pool.providers or provider.pool == pool.name]
        )
