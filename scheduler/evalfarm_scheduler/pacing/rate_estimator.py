"""Finding a limit that nobody has announced, from which calls are refused."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from evalfarm_scheduler.pacing.calls import Stamp
from evalfarm_scheduler.pacing.noise import RateEstimate, RefusalNoise

SHORTEST_HOLD = 0.25
_SLOWEST = 1 / 60
_MEMORY_SECONDS = 10.0
_SHORTEST_CYCLE = 4
_LONGEST_CYCLE = 200
_LONGEST_CYCLE_SECONDS = 90.0
_FORGET_AT = 8.0
_STEEPEST_RISE = 0.25
_LONGEST_HOLD = 5.0


class _Mark(NamedTuple):
    time: float
    admitted: int
    idle: float = 0


class RateEstimator:
    """A provider has nothing left whenever it refuses, so what it admits between two refusals is its rate.

    After a refusal the rate starts just under that measure and rises: slowly past it, then faster.
    The rise is counted in calls, not seconds, so refusals are as rare at a slow pool as at a fast one.
    """

    def __init__(self) -> None:
        self.noise = RefusalNoise()
        self._measured: float | None = None
        self._cycle = float(_SHORTEST_CYCLE)
        self._answers = 0
        self._seconds = 0.0
        self._refusals: deque[_Mark] = deque()
        self._sends: deque[_Mark] = deque()
        self._admitted_at_last = -1
        self._refusals_in_a_row = 0
        self._was_raised = self._allows_bursts = False
        """An estimate raised above the average and refused at once shows that bursts are allowed."""
        self._last_sent: Stamp | None = None
        self._idle = 0.0
        """Seconds in which there was nothing to send. They are left out of every measurement."""

    @property
    def rate(self) -> float | None:
        """Calls a second, or None if there is no sign of a limit."""
        return None if self._measured is None else self._measured * self._factor

    @property
    def refuses_all(self) -> bool:
        """Nothing has been admitted lately, so calls should leave one at a time."""
        return self._refusals_in_a_row > 0

    @property
    def is_on_trial(self) -> bool:
        """The rate has just risen past the last measure, which is when a limit on it would show."""
        return self._measured is not None and 0.9 < self._cycles < 2.5

    @property
    def _cycles(self) -> float:
        """How far the rise has got. Time counts too, so that a quiet pool does not keep an old estimate."""
        return max(self._answers / self._cycle, self._seconds / _LONGEST_CYCLE_SECONDS)

    @property
    def _factor(self) -> float:
        cycles = self._cycles
        # A refusal takes time to be heard, and a steep rise would send many more meanwhile.
        steepest = 0.92 * math.exp(min(10.0, _STEEPEST_RISE * self._seconds))
        return min(steepest, 0.92 + 0.1 * cycles + 0.04 * cycles**3)

    @property
    def _latest_rate(self) -> float:
        first, last = self._sends[-min(4, len(self._sends))], self._sends[-1]
        return (last.admitted - first.admitted) / max(0.25, last.time - first.time)

    def sent(self, stamp: Stamp) -> None:
        last, self._last_sent = self._last_sent, stamp
        if last and last.refused == stamp.refused and (rate := self.rate):
            gap = stamp.sent - last.sent
            self._idle += gap - 1 / rate if gap > 2 / rate + 0.5 else 0
        if not self._sends or stamp.sent - self._sends[-1].time >= 0.25:
            self._sends.append(_Mark(stamp.sent, stamp.serial - stamp.refused))
            while stamp.sent - self._sends[0].time > _MEMORY_SECONDS:
                self._sends.popleft()

    def admitted(self, stamp: Stamp) -> None:
        """For a call that left after the last estimate."""
        self._answers += 1
        if self._refusals:
            self._seconds = max(self._seconds, stamp.sent - self._refusals[-1].time)
        self._refusals_in_a_row = 0
        if self._measured is not None and self._factor > _FORGET_AT:
            self._measured = None
            self._refusals.clear()

    def throttled(self, stamp: Stamp, refused: int, announced: float | None) -> float:
        """Learn from a call that left after the last estimate, and say how long to hold the pool."""
        mark = _Mark(stamp.sent, stamp.serial - refused, self._idle)
        last, self._admitted_at_last = self._admitted_at_last, mark.admitted
        if lower := self.noise.end_trial():
            self._measured, self._cycle, self._answers, self._seconds = lower, _LONGEST_CYCLE / 2, 0, 0.0
        if self._measured is not None and mark.admitted <= last:
            # A window has closed. That says nothing new about the rate until it opens again.
            self._refusals_in_a_row += 1
            return min(_LONGEST_HOLD, SHORTEST_HOLD * 2.0 ** min(self._refusals_in_a_row, 8))
        self._refusals_in_a_row = 0
        self._measured = max(
            _SLOWEST, self._measure(mark) if self._refusals else self._guess(mark, announced)
        )
        estimate = RateEstimate(self._measured, stamp.serial, refused)
        if higher := self.noise.rate_to_try(estimate, stamp.sent):
            self._measured, self._cycle = higher, _SHORTEST_CYCLE
        self._refusals.append(mark)
        self._answers, self._seconds = 0, 0.0
        return min(_LONGEST_HOLD, max(SHORTEST_HOLD, 0.7 / self._measured))

    def was_not_the_cause(self) -> None:
        """The refusals were for too many connections, so the rate may rise quickly."""
        self._answers = round(self._answers * _SHORTEST_CYCLE / self._cycle)
        self._cycle = _SHORTEST_CYCLE

    def _guess(self, mark: _Mark, announced: float | None) -> float:
        """The first refusal ends a burst of unknown depth, so it gives only an upper bound."""
        first = self._sends[0] if self._sends else mark
        lately = max(1, mark.admitted - first.admitted) / max(1.0, mark.time - first.time)
        guess = announced or 0.7 * max(1.0, lately)
        self._cycle = max(_SHORTEST_CYCLE, guess)
        return guess

    def _measure(self, mark: _Mark) -> float:
        while len(self._refusals) > 1 and mark.time - self._refusals[0].time > _MEMORY_SECONDS:
            self._refusals.popleft()
        first, rate = self._refusals[0], self.rate or math.inf
        measured = (mark.admitted - first.admitted) / max(
            0.1, mark.time - first.time - mark.idle + first.idle
        )
        cycles = self._cycles
        self._allows_bursts |= self._was_raised and cycles < 0.4
        # A provider that allows no bursts admits less, on average, than the rate it has just taken.
        taken = rate if self.is_on_trial else min(rate, self._latest_rate)
        least = 0.88 * taken if cycles > 0.9 and not self._allows_bursts else 0
        self._was_raised, measured = least > 1.15 * measured, max(measured, least)
        if cycles > 0.9:
            self._cycle = min(4 * self._cycle, max(_LONGEST_CYCLE, 6 * measured))
        elif cycles < 0.4:
            self._cycle = max(_SHORTEST_CYCLE, self._cycle / 2)
        # A pool that was idle for part of the time measures low, so no one estimate may cut too deep.
        return min(rate, max(measured, rate / (3 + 2 * cycles)))
