"""Recognises 429s that continue however far the rate is cut, so that they stop lowering it."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

_USELESS_CUTS = 4
_HIGHEST_SHARE = 0.4
_BELIEF_SECONDS = 120.0


class RateEstimate(NamedTuple):
    """A rate that a refusal led to, with the pool's counts of calls sent and refused at the time."""

    rate: float
    sent: int
    refused: int


class RefusalNoise:
    def __init__(self) -> None:
        self._estimates: deque[RateEstimate] = deque(maxlen=24)
        self._share = self._tolerated = 0.0
        self._until = -math.inf

    def answered(self) -> None:
        self._share -= self._share / 50

    def explains_refusal(self, now: float) -> bool:
        self._share += (1 - self._share) / 50
        if self._share > self._tolerated or now >= self._until:
            # If refusals rose with the rate, there is a limit after all.
            self._tolerated = 0.0
        return self._tolerated > 0

    def rate_before(self, estimate: RateEstimate, now: float) -> float | None:
        """The rate to go back to, if this estimate shows that the cuts before it did not help."""
        self._estimates.append(estimate)
        if len(self._estimates) <= _USELESS_CUTS:
            return None
        peak, recent = max(self._estimates), self._estimates[-_USELESS_CUTS]
        share = (estimate.refused - recent.refused) / max(1, estimate.sent - recent.sent)
        # A limit that has really fallen refuses most calls until the rate is under it, and then stays put.
        if peak.rate < 3 * estimate.rate or recent.rate < 1.3 * estimate.rate or share > _HIGHEST_SHARE:
            return None
        self._estimates.clear()
        self._share, self._tolerated, self._until = share, 1.3 * share + 0.15, now + _BELIEF_SECONDS
        return peak.rate
