"""Running statistics: rates and counts for progress and metrics, and how flaky an endpoint is."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter, deque

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.protocol.fleet_status import LATENCY_BOUNDS

_SPAN_SECONDS = 10
_FEWEST_SAMPLES = 10


class RecentRate:
    """How fast a count has risen: over the last ten seconds, or the last ten rises if they took longer."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque()

    def observe(self, count: int, now: float) -> None:
        samples = self._samples
        if samples and count == samples[-1][1]:
            return
        if len(samples) > 1 and now - samples[-2][0] < 1:
            samples.pop()
        samples.append((now, count))
        while len(samples) > _FEWEST_SAMPLES and now - samples[0][0] > _SPAN_SECONDS:
            samples.popleft()

    def per_second(self, now: float) -> float:
        if len(self._samples) < 2:
            return 0.0
        (start, first), (end, last) = self._samples[0], self._samples[-1]
        # Waiting as long as usual for the next rise is no slowdown.
        usual_gap = (end - start) / (len(self._samples) - 1)
        return (last - first) / max(1.0, end - start, now - start - usual_gap)


class Utilisation:
    """The share of a limit that was used lately. A call that takes 12 s of it counts for those 12 s."""

    def __init__(self) -> None:
        self._owed = self._busy = self._elapsed = 0.0
        self._updated: float | None = None

    def add(self, seconds: float, now: float) -> None:
        self._advance(now)
        self._owed += seconds

    def share(self, now: float) -> float:
        if self._updated is not None:
            self._advance(now)
        return self._busy / self._elapsed if self._elapsed else 0.0

    def _advance(self, now: float) -> None:
        passed = 0.0 if self._updated is None else now - self._updated
        busy = min(passed, self._owed)
        for seconds, is_busy in ((busy, True), (passed - busy, False)):
            kept = math.exp(-2 * seconds / _SPAN_SECONDS)
            self._busy = self._busy * kept + is_busy * (1 - kept)
            self._elapsed = self._elapsed * kept + 1 - kept
        self._owed, self._updated = self._owed - busy, now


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


class Flakiness:
    """How often jobs fail and then succeed. Jobs that always fail are not counted."""

    _DECAY = 0.98

    def __init__(self) -> None:
        self._results = self._recoveries = 0.0

    @property
    def share(self) -> float:
        """Of recent results, those that came only after a failure."""
        return self._recoveries / (self._results + 5) if self._recoveries >= 2 else 0.0

    def count_result(self, *, after_failure: bool) -> None:
        self._results = self._DECAY * self._results + 1
        self._recoveries = self._DECAY * self._recoveries + after_failure
