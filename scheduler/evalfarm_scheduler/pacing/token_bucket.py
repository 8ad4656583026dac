"""Even pacing against one limit."""

from __future__ import annotations

BURST_SECONDS = 0.4
"""Enough to make up for a hiccup, and well under the one second over which providers may count."""

# A call this large leaves a provider's bucket no slack, so jitter alone would get the next one refused.
_LARGE_SECONDS = 0.6
_GUARD_SECONDS = 0.03
_LONGEST_DEBT_SECONDS = 60


class TokenBucket:
    """Its level is in seconds of allowance, so the rate may change at any time.

    A call larger than the burst leaves when the bucket is full, and puts it in debt.
    """

    def __init__(self, burst: float = BURST_SECONDS) -> None:
        self.rate: float | None = None
        """Units a second. None admits everything."""
        self._burst = burst
        self._level = burst
        self._seen = 0.0

    def seconds(self, amount: float) -> float:
        return amount / self.rate if self.rate else 0.0

    def wait(self, amount: float, now: float) -> float:
        """How long until that amount may leave."""
        if self.rate is None:
            return 0.0
        self._refill(now)
        return max(0.0, min(self.seconds(amount), self._burst) - self._level - 1e-9)

    def take(self, amount: float, now: float) -> None:
        seconds = self.seconds(amount)
        self._spend(seconds + (_GUARD_SECONDS if seconds > _LARGE_SECONDS else 0), now)

    def correct(self, amount: float, now: float) -> None:
        """Take what an estimate fell short by, or give back its excess."""
        self._spend(self.seconds(amount), now)

    def drop_burst(self, now: float) -> None:
        self._refill(now)
        self._level = min(0.0, self._level)

    def _spend(self, seconds: float, now: float) -> None:
        self._refill(now)
        self._level = max(-_LONGEST_DEBT_SECONDS, min(self._burst, self._level - seconds))

    def _refill(self, now: float) -> None:
        self._level = min(self._burst, self._level + max(0.0, now - self._seen))
        self._seen = now
