"""Detects that every job of a lane fails although probes succeed, as when a model option is refused."""

from __future__ import annotations

import math

FAILING_JOBS = 5

_REST_SECONDS = 1.0
_MOST_IN_FLIGHT = 2


class LaneHealth:
    """While a lane is failing, its jobs leave slowly and their failures cost no attempts."""

    def __init__(self) -> None:
        self.is_failing = False
        self.since = self.failed_at = -math.inf
        self.code = ""
        self.outage_since = math.inf
        """Since when its jobs have waited for the endpoint to answer again."""
        self.latest_answered = -1
        """The highest serial among the calls of its jobs that were answered."""
        self._episodes: set[int] = set()
        """The episodes that have failed since the last answer."""
        self._rest_until = -math.inf

    def may_send(self, in_flight: int, now: float) -> bool:
        return not self.is_failing or (now >= self._rest_until and in_flight < _MOST_IN_FLIGHT)

    def note_outage(self, is_waiting: bool, now: float) -> None:
        self.outage_since = min(self.outage_since, now) if is_waiting else math.inf

    def sent(self, now: float) -> None:
        self._rest_until = now + _REST_SECONDS

    def answered(self, serial: int) -> None:
        self.latest_answered = max(self.latest_answered, serial)
        self.reset()

    def reset(self) -> None:
        self.is_failing = False
        self._episodes.clear()

    def failed(self, episode: int, code: str, in_flight: int, now: float) -> None:
        self._episodes.add(episode)
        self.code, self.failed_at = code, now
        # Failures come back sooner than answers do, so more are needed while calls are still in flight.
        if not self.is_failing and len(self._episodes) >= FAILING_JOBS + 2 * in_flight:
            self.is_failing, self.since = True, now
