"""A pool: when its next call may leave, and what each reply teaches about it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from evalfarm_core.model.failure_codes import describe
from evalfarm_core.model.jobs import PROBE, Attempt
from evalfarm_core.model.roles import Model
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.protocol.run_control import PoolUse
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.pacing.circuit_breaker import Health
from evalfarm_scheduler.pacing.limits import Allowance
from evalfarm_scheduler.pacing.rate_estimator import SHORTEST_HOLD, RateLearner, Window
from evalfarm_scheduler.pacing.stats import Counts, Pace
from evalfarm_scheduler.pacing.token_bucket import Bucket
from evalfarm_scheduler.work import Call, Load, Stamp, Ticket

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
        self.health = Health()
        self.counts = Counts()
        self.in_flight = 0
        self.mark = 0
        """The serial number of the next call."""
        self.turn = 0.0
        """How much service the order that was last served had had: see `dispatch`."""
        self.unstarted = 0.0
        """Seconds of allowance that have left and that no worker has named yet."""
        self._learner = RateLearner()
        self._learned = Bucket(_LEARNED_BURST_SECONDS)
        self._window = Window()
        self._refused = self._lesson_mark = self._overload_mark = 0
        self._held_until = self._rest_until = self._slowed = -math.inf
        self._was_told_to_wait = False
        self._tightest = "request"
        self._used = Pace()
        self._latency = 1.0
        self._call_seconds = 0.0

    def is_open(self, now: float) -> bool:
        """Whether anything may leave. `admits` has the last word on each call."""
        if now < self._held_until or now < self._rest_until or self.unstarted >= _UNSTARTED_SECONDS:
            return False
        if self.health.state != "up":
            return self.health.trial is None and now >= self.health.retry_at
        return self.in_flight < self._most_in_flight

    def load(self, ticket: Ticket) -> Load:
        load = self.allowance.load(ticket)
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

    def depart(self, load: Load, now: float) -> Stamp:
        self.allowance.take(load, now)
        self._learned.take(1, now)
        self._used.add(load.seconds, now)
        self._call_seconds = load.seconds
        self.unstarted += load.seconds
        stamp = self.stamp(now)
        self._learner.sent(stamp)
        if self.health.state != "up":
            self.health.trial = stamp.serial
        if self._learner.is_shut:
            self._rest_until = now + 0.5
        return stamp

    def stamp(self, now: float) -> Stamp:
        self.in_flight += 1
        self.mark += 1
        return Stamp(self.mark - 1, now, self.in_flight, self._refused)

    def hear(self, limits: Limits, now: float) -> None:
        self.allowance.announce(limits)
        if limits.retry_after:
            self._held_until = max(self._held_until, now + limits.retry_after)
            self._was_told_to_wait = True

    def land(self, call: Call, attempt: Attempt | None, now: float) -> None:
        """`attempt` is None if the call was lost."""
        self.in_flight -= 1
        self.health.landed(call.stamp.serial)
        if attempt is None or not self.name:
            return
        match attempt.outcome:
            case "done" | "unusable":
                self._answered(call, attempt, now)
            case "impossible" if call.episode == PROBE:
                self.health.answered(call.stamp.serial, self.mark)
            case "throttled":
                self._throttled(call.stamp, now)
            case "fault" | "overloaded" | "unreachable":
                self._failed(call, attempt, now)
            case "returned":
                self._refused += 1
                if call.episode == PROBE:
                    self._rest_until = now + SHORTEST_HOLD

    def try_again(self, now: float) -> None:
        """A run that starts or resumes may ask once, whatever the pool last said."""
        self.health.retry_at = 0.0
        if self._held_until - now > _LONGEST_INHERITED_HOLD:
            self._held_until = now

    def hold_left(self, now: float) -> float:
        """The seconds for which a refusal still holds every call back."""
        return max(0.0, self._held_until - now)

    def obstacle(self, now: float) -> str:
        """What a job that is ready waits for, if it is this pool."""
        if self.health.state == "down":
            return f"pool {self.name} to answer again: {describe(self.health.code, None).partition(';')[0]}"
        if self.health.state == "suspect":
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
        return min(self.allowance.max_in_flight, self._window.size(limit_known=bool(known)))

    def _answered(self, call: Call, attempt: Attempt, now: float) -> None:
        self.health.answered(call.stamp.serial, self.mark)
        self._window.answered(call.stamp, self._refused)
        self._learner.noise.answered()
        self._latency += 0.05 * (attempt.seconds - self._latency)
        if call.stamp.serial >= self._lesson_mark:
            self._learner.answered(call.stamp)
            self._learned.rate = self._learner.rate
        if call.ticket:
            self.allowance.correct(call.ticket, call.load, attempt, now)

    def _throttled(self, stamp: Stamp, now: float) -> None:
        if self._learner.noise.explains_refusal(now):
            self._window.lift()
        # Calls that left before the last lesson were paced without it, so they have nothing to add.
        elif stamp.serial >= self._lesson_mark:
            first, self._lesson_mark = not self._lesson_mark, self.mark
            if self._learner.is_shut or not self._window.explains(stamp, self._refused, first=first):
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
            hold = self._learner.throttled(stamp, self._refused, announced)
        self._held_until = max(self._held_until, now + hold)
        self._learned.rate = self._learner.rate

    def _failed(self, call: Call, attempt: Attempt, now: float) -> None:
        certain = attempt.outcome == "unreachable" or call.episode == PROBE
        code = "overloaded" if attempt.outcome == "overloaded" else attempt.code
        self.health.failed(call.stamp.serial, self.mark, code, now, certain=certain)
        if self.health.state == "down":
            self._window.restart()
        elif attempt.outcome == "overloaded" and call.stamp.serial >= self._overload_mark:
            self._overload_mark = self.mark
            self._window.overloaded(call.stamp)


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
