"""An endpoint is one model at one address. Health belongs to it, while limits belong to its pool."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.model.roles import Model
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.pacing.calls import Demand, Load, PacedCall, Standing, is_refused_request
from evalfarm_scheduler.pacing.circuit_breaker import CircuitBreaker
from evalfarm_scheduler.pacing.pools import Pool
from evalfarm_scheduler.pacing.stats import Flakiness

_PROBE_GAP_SECONDS = 0.5
_SILENT_PROBE_SECONDS = 10.0
# A retry-after of an hour may concern one job only, so a longer hold than this is checked with a probe.
_LONGEST_UNCHECKED_HOLD = 15.0
_HOLD_CHECK_DELAY = 1.0
_ANSWERS_REMEMBERED = 64


class Endpoint:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.breaker = CircuitBreaker()
        self.flakiness = Flakiness()
        self.in_flight = 0
        self.answered_at = self.failed_at = -math.inf
        """When the latest call to be answered, and the latest to fail, were sent."""
        self.answered_jobs: deque[int] = deque(maxlen=_ANSWERS_REMEMBERED)
        """The serials of the latest calls, probes aside, that were answered."""
        self.failure: Attempt | None = None
        """The latest failure that no job can have caused, until a call is answered."""
        self.failure_sent = -math.inf
        self._probe_due = -math.inf
        self._hold_check: float | None = None
        self._holds_trusted_until = -math.inf

    @property
    def doubts_hold(self) -> bool:
        return self._hold_check is not None

    def may_send(self, now: float) -> bool:
        return self.breaker.may_send(now) and not self.breaker.wants_probe and self.pool.may_send(now)

    def needs_probe(self, now: float) -> bool:
        """Whether any order with work for this endpoint should send one."""
        return self.breaker.wants_probe or (self._hold_check is not None and now >= self._hold_check)

    def may_probe(self, now: float) -> bool:
        due = now >= self._probe_due or self.breaker.state != "closed"
        return due and self.breaker.may_send(now) and self.pool.may_probe(now, despite_hold=self.doubts_hold)

    def send(self, demand: Demand, standing: Standing, load: Load, now: float) -> PacedCall:
        self.in_flight += 1
        if demand.is_probe:
            self._probe_due = now + _SILENT_PROBE_SECONDS
        serial = self.breaker.sent(now, is_probe=demand.is_probe)
        return PacedCall(demand, standing, load, self.pool.send(load, now), serial)

    def adopt(self, demand: Demand | None, now: float) -> PacedCall:
        """Count a call that is already running. It may be old, so its answer decides no failure."""
        self.in_flight += 1
        return PacedCall(demand, "retry", Load(), self.pool.stamp(now), -1)

    def hold(self, seconds: float, now: float) -> None:
        """Obey a `retry-after`."""
        is_new = not self.pool.hold_left(now)
        if is_new and seconds > _LONGEST_UNCHECKED_HOLD and now >= self._holds_trusted_until:
            self._hold_check, self._holds_trusted_until = now + _HOLD_CHECK_DELAY, now + seconds
        self.pool.hold(seconds, now)

    def ended(self, call: PacedCall, attempt: Attempt | None, now: float) -> None:
        """`attempt` is None if the call was lost."""
        self.in_flight -= 1
        self.breaker.ended(call.serial, now)
        self.pool.ended(call, attempt, now)
        if call.is_probe:
            self._probe_due = now + _PROBE_GAP_SECONDS
        if attempt is None or attempt.outcome == "returned" or not self.pool.name:
            return
        if attempt.is_answer:
            self.answered(call)
        elif (attempt.outcome != "impossible" or is_refused_request(attempt)) and call.standing != "opening":
            self._failed(call, attempt, now)
        if call.is_probe and self._hold_check is not None and call.stamp.sent >= self._hold_check:
            self._hold_check = None
            if attempt.outcome == "done":
                self.pool.lift_hold(now)

    def answered(self, call: PacedCall) -> None:
        was_open = self.breaker.state == "open"
        self.breaker.answered(call.serial)
        if not call.is_probe:
            self.answered_jobs.append(call.serial)
        if self.breaker.state == "closed":
            self.answered_at, self.failure = max(self.answered_at, call.stamp.sent), None
            if was_open:
                self.pool.outage_ended()

    def try_again(self, now: float) -> None:
        """A run that starts or resumes may send one call at once, despite any backoff or long hold."""
        self.breaker.try_now()
        self.pool.try_again(now)

    def _failed(self, call: PacedCall, attempt: Attempt, now: float) -> None:
        is_certain = call.is_probe or attempt.outcome == "unreachable"
        self.failed_at = max(self.failed_at, call.stamp.sent)
        if is_certain:
            self.failure, self.failure_sent = attempt, call.stamp.sent
        if attempt.outcome == "throttled":
            if call.standing == "first":
                self.breaker.excuse_earlier_throttles(call.serial)
        elif is_certain:
            self.breaker.open(call.serial, now)
        elif attempt.outcome == "blocked" and call.standing != "suspect":
            # A refused key or an unknown model is seldom one job's fault, so it is checked at once.
            self.breaker.check(call.serial, now)
        else:
            self.breaker.failed(call.serial, now, is_suspect=call.standing == "suspect")


class Endpoints:
    """All the endpoints and pools that the leader has met."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pools: dict[str, Pool] = {}
        self._providers: dict[str, set[str]] = {}
        self._endpoints: dict[tuple[str, ...], Endpoint] = {}

    @property
    def pools(self) -> Iterator[Pool]:
        return (pool for pool in self._pools.values() if pool.name)

    def pool(self, name: str) -> Pool:
        if name not in self._pools:
            self._pools[name], self._providers[name] = Pool(name), set()
        return self._pools[name]

    def of(self, model: Model | None) -> Endpoint:
        """Jobs that make no call have an endpoint too, in the pool with no name."""
        key = (self._settings.pool_of(model), model.provider, model.base_url, model.name) if model else ("",)
        if key not in self._endpoints:
            pool = self.pool(key[0])
            self._endpoints[key] = Endpoint(pool)
            if model:
                self._providers[pool.name].add(model.provider)
                self._configure(pool)
        return self._endpoints[key]

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        for pool in self.pools:
            self._configure(pool)

    def _configure(self, pool: Pool) -> None:
        names, providers = self._providers[pool.name], self._settings.providers.items()
        pool.allowance.configure(
            [each for name, each in providers if name in names or each.pool == pool.name]
        )
