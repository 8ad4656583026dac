"""Recognises 429s that continue however far the rate is cut, so that they stop lowering it."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

_ESTIMATES = 5
_UNSETTLED_CALLS = 100
_HIGHEST_SHARE = 0.4
_TRIAL_FACTOR = 8
_SLOWEST_TRIAL = 4.0
_TRIAL_CALLS = 20
_MOST_EXCESS_IN_TRIAL, _MOST_EXCESS_LATER = 2.0, 6.0
_BELIEF_SECONDS = 120.0


class RateEstimate(NamedTuple):
    """A rate that a refusal led to, with the pool's counts of calls sent and refused at the time."""

    rate: float
    sent: int
    refused: int


class RefusalNoise:
    """Under a real limit, refusals soon become rare. If they stay frequent, a much higher rate is tried.

    A limit refuses nearly all of those calls, which a CUSUM test sees within a few. Noise refuses the same
    share as before, and is then ignored for a while.
    """

    def __init__(self) -> None:
        self._estimates: deque[RateEstimate] = deque(maxlen=_ESTIMATES)
        self._before_trial: RateEstimate | None = None
        self._tolerated = self._excess = 0.0
        self._sent = self._refused = 0
        self._until = -math.inf
        self._confirmed_rate = math.inf
        """The limit that a trial found to be real. No other trial is due until the rate is well below it."""

    @property
    def _is_in_trial(self) -> bool:
        return self._before_trial is not None and self._sent - self._before_trial.sent <= _TRIAL_CALLS

    def rate_to_try(self, estimate: RateEstimate, now: float) -> float | None:
        """None unless this estimate suggests that the cuts before it did not help."""
        self._estimates.append(estimate)
        first = self._estimates[0]
        sent = estimate.sent - first.sent
        if len(self._estimates) < _ESTIMATES or sent > _UNSETTLED_CALLS:
            return None
        share = (estimate.refused - first.refused) / sent
        # A limit that has really fallen refuses most calls until the rate is under it.
        if share > _HIGHEST_SHARE or estimate.rate > self._confirmed_rate / 2:
            return None
        rate = max(max(self._estimates).rate, _TRIAL_FACTOR * estimate.rate, _SLOWEST_TRIAL)
        self._estimates.clear()
        self._before_trial, self._excess = estimate, 0.0
        self._tolerated, self._until = 1.3 * share + 0.15, now + _BELIEF_SECONDS
        return rate

    def explains_refusal(self, sent: int, refused: int, now: float) -> bool:
        excess = refused - self._refused - self._tolerated * (sent - self._sent)
        self._excess, self._sent, self._refused = max(0.0, self._excess + excess), sent, refused
        if self._excess > (_MOST_EXCESS_IN_TRIAL if self._is_in_trial else _MOST_EXCESS_LATER):
            self._until = -math.inf
        return now < self._until

    def end_trial(self) -> float | None:
        """The rate to go back to, if the provider refused a trial from its start."""
        before, self._before_trial = self._before_trial if self._is_in_trial else None, None
        if before is None:
            return None
        self._confirmed_rate = before.rate
        return before.rate
