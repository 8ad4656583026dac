"""Figures that are shown and decide nothing."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter, deque

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.protocol.fleet_status import LATENCY_BOUNDS

_SPAN_SECONDS = 10


class RecentRate:
    """How fast something has added up over the last ten seconds."""

    def __init__(self) -> None:
        self._seconds: deque[list[float]] = deque()

    def add(self, amount: float, now: float) -> None:
        self._forget(now)
        if not self._seconds or now - self._seconds[-1][0] >= 1:
            self._seconds.append([now, 0.0])
        self._seconds[-1][1] += amount

    def per_second(self, now: float) -> float:
        self._forget(now)
        if not self._seconds:
            return 0.0
        return math.fsum(amount for _, amount in self._seconds) / max(1.0, now - self._seconds[0][0])

    def _forget(self, now: float) -> None:
        while self._seconds and now - self._seconds[0][0] > _SPAN_SECONDS:
            self._seconds.popleft()


class Counts:
    """What one pool's attempts came to."""

    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.latency_counts = [0] * (len(LATENCY_BOUNDS) + 1)
        self.latency_seconds = self.cost = 0.0
        self.input_tokens = self.output_tokens = 0

    def add(self, attempt: Attempt, cost: float | None) -> None:
        self.outcomes[attempt.outcome] += 1
        if attempt.billed == "yes":
            self.latency_counts[bisect_left(LATENCY_BOUNDS, attempt.seconds)] += 1
            self.latency_seconds += attempt.seconds
            self.input_tokens += attempt.input_tokens
            self.output_tokens += attempt.output_tokens
            self.cost += cost or 0
