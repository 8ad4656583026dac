"""A rate-limited provider in virtual time, which keeps its own books."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from evalfarm_core.model.jobs import PROBE
from evalfarm_core.protocol.broker import Limits


class Ask(NamedTuple):
    run: str
    episode: int
    step: int
    role: str
    model: str
    input_tokens: int
    max_tokens: int | None
    address: str = ""


class Answer(NamedTuple):
    outcome: str
    code: str = ""
    billed: str = "no"
    seconds: float = 0.005
    limits: Limits | None = None
    output_tokens: int = 0
    words: str = ""


class Served(NamedTuple):
    time: float
    ask: Ask
    answer: Answer


SERVER_ERROR = Answer("fault", "server_error")
NO_CONNECTION = Answer("unreachable", "no_connection")
OVERLOADED = Answer("overloaded", "overloaded")
FILTERED = Answer("done", "request_filtered", "yes")


def throttled(retry_after=None):
    return Answer("throttled", "rate_limited", limits=retry_after and Limits(retry_after=retry_after))


@dataclass
class _Meter:
    level: float = math.inf
    seen: float = 0.0
    window: int = -1


@dataclass
class VirtualProvider:
    """Limits are for each model and minute."""

    timeline: object
    random: object
    requests: float | None = None
    tokens: float | None = None
    output_tokens: float | None = None
    max_in_flight: float = math.inf
    burst_seconds: float = 1.0
    fixed_window: bool = False
    rejections_count: bool = False
    headers: bool = True
    latency: float = 0.5
    probe_latency: float | None = None
    """Unset, a probe takes as long as any call."""
    served_name: object = lambda ask: ask.model
    reply_tokens: int = 100
    rule: object = lambda ask: None
    """May give an `Answer` in place of the usual one."""
    log: list = field(default_factory=list)

    def __post_init__(self):
        self._meters = defaultdict(_Meter)
        self._in_flight = Counter()

    def call(self, ask):
        answer = self._refusal(ask) or self.rule(ask) or self._reply(ask)
        self.log.append(Served(self.timeline.now, ask, answer))
        return answer

    def served(self, *outcomes, role=None, run=None, since=0):
        return [
            each
            for each in self.log
            if each.answer.outcome in outcomes
            and role in (None, each.ask.role)
            and run in (None, each.ask.run)
            and each.time >= since
        ]

    @property
    def billed(self):
        return sum(each.answer.billed == "yes" for each in self.log)

    @property
    def probes(self):
        return [each for each in self.log if each.ask.episode == PROBE]

    @property
    def billed_jobs(self):
        return sum(each.answer.billed == "yes" and each.ask.episode != PROBE for each in self.log)

    @property
    def throttled_share(self):
        return len(self.served("throttled")) / len(self.log)

    def _costs(self, ask):
        costs = {
            "requests": 1,
            "tokens": max(ask.input_tokens, ask.max_tokens or 0),
            "output_tokens": self._written(ask),
        }
        return {unit: cost for unit, cost in costs.items() if getattr(self, unit)}

    def _written(self, ask):
        return min(self.reply_tokens, ask.max_tokens or math.inf)

    def _refusal(self, ask):
        if self._in_flight[ask.model] >= self.max_in_flight:
            return throttled()
        costs = self._costs(ask)
        wait = max((self._wait(ask.model, unit, cost) for unit, cost in costs.items()), default=0)
        for unit, cost in costs.items():
            if not wait or (self.rejections_count and unit == "requests"):
                self._meters[ask.model, unit].level -= cost
        return Answer("throttled", "rate_limited", limits=self._limits(math.ceil(wait))) if wait else None

    def _wait(self, model, unit, cost):
        meter, limit, now = self._meters[model, unit], getattr(self, unit), self.timeline.now
        if self.fixed_window:
            if meter.window != now // 60:
                meter.window, meter.level = now // 60, limit
            return 0 if meter.level >= cost else 60 - now % 60
        size = max(1, limit / 60 * self.burst_seconds)
        meter.level, meter.seen = min(size, meter.level + (now - meter.seen) * limit / 60), now
        return max(0, (min(cost, size) - meter.level) * 60 / limit)

    def _limits(self, retry_after=None):
        if not self.headers or not (self.requests or self.tokens or self.output_tokens):
            return None
        return Limits(
            requests=self.requests,
            tokens=self.tokens,
            output_tokens=self.output_tokens,
            retry_after=retry_after,
        )

    def _reply(self, ask):
        latency = (self.probe_latency if ask.episode == PROBE else None) or self.latency
        seconds = latency * self.random.lognormvariate(-0.125, 0.5)
        if self.max_in_flight < math.inf:
            self._in_flight[ask.model] += 1
            self.timeline.after(seconds, lambda: self._in_flight.subtract([ask.model]))
        return Answer("done", "", "yes", seconds, self._limits(), self._written(ask))
