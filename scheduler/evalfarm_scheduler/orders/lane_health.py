"""Detects that every job of a lane fails although probes succeed, as when a model option is refused."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable

from evalfarm_core.model.jobs import Attempt, Place
from evalfarm_scheduler.pacing.calls import PacedCall

FAILING_JOBS = 5

_REST_SECONDS = 1.0
_MOST_IN_FLIGHT = 2
_ANSWERS_BETWEEN_REFUSALS = 2
_REFUSALS_REMEMBERED = 256


class LaneHealth:
    """While a lane is failing, its jobs leave slowly and their failures cost no attempts."""

    def __init__(self) -> None:
        self.is_failing = False
        self.since = self.failed_at = -math.inf
        self.code = ""
        self.example: Place | None = None
        """Where the latest failure is stored, with the provider's words."""
        self.is_singled_out = False
        """Its calls are refused for want of capacity while others are answered, so they show no limit."""
        self.outage_since = math.inf
        """Since when its jobs have waited for the endpoint to answer again."""
        self.latest_answered = -1
        """The highest serial among the calls of its jobs that were answered."""
        self._episodes: set[int] = set()
        """The episodes that have failed since the last answer."""
        self._refused: deque[PacedCall] = deque(maxlen=_REFUSALS_REMEMBERED)
        """The calls refused for want of capacity since the last answer."""
        self._rest_until = -math.inf

    def may_send(self, in_flight: int, now: float) -> bool:
        return not self.is_failing or (now >= self._rest_until and in_flight < _MOST_IN_FLIGHT)

    def note_outage(self, is_waiting: bool, now: float) -> None:
        self.outage_since = min(self.outage_since, now) if is_waiting else math.inf

    def sent(self, now: float) -> None:
        self._rest_until = now + _REST_SECONDS

    def answered(self, serial: int) -> None:
        self.latest_answered = max(self.latest_answered, serial)
        self.is_singled_out = False
        self._refused.clear()
        self.reset()

    def refused(self, call: PacedCall) -> None:
        self._refused.append(call)

    def single_out(self, answered: Iterable[int]) -> set[int]:
        """Once that is shown, the pool's serials of the refused calls. `answered` are the endpoint's."""
        if self.is_singled_out or len(self._refused) < FAILING_JOBS:
            return set()
        first, last = self._refused[0].serial, self._refused[-1].serial
        self.is_singled_out = sum(first < serial < last for serial in answered) >= _ANSWERS_BETWEEN_REFUSALS
        return {call.stamp.serial for call in self._refused if self.is_singled_out}

    def reset(self) -> None:
        self.is_failing = False
        self._episodes.clear()

    def failed(self, attempt: Attempt, in_flight: int, now: float) -> None:
        self._episodes.add(attempt.episode)
        self.code, self.example, self.failed_at = attempt.code, attempt.place, now
        # Failures come back sooner than answers do, so more are needed while calls are still in flight.
        if not self.is_failing and len(self._episodes) >= FAILING_JOBS + 2 * in_flight:
            self.is_failing, self.since = True, now
