"""How many attempts a failing job gets, and how long it waits between them."""

from __future__ import annotations

import math

_FIRST_SECONDS = 0.5
_USUAL_ATTEMPTS = 5
_MOST_ATTEMPTS = 20
_LONGEST_FREE_SECONDS = 4.0
_PARTIAL_OUTAGE = 0.12
_CHANCE_OF_FALSE_BLAME = 1e-6


def attempts_allowed(max_attempts: int, flakiness: float) -> int:
    """While many other jobs fail and then succeed, a few failures in a row prove nothing about one job."""
    if flakiness < _PARTIAL_OUTAGE:
        return max_attempts
    return max(max_attempts, min(_MOST_ATTEMPTS, math.ceil(math.log(_CHANCE_OF_FALSE_BLAME, flakiness))))


def seconds_after(failures: int, attempts: int, retry_seconds: float) -> float:
    """Exponential backoff that puts the last of five or more attempts `retry_seconds` after the first."""
    growth = math.pow(1 + retry_seconds / _FIRST_SECONDS, 1 / (max(attempts, _USUAL_ATTEMPTS) - 1))
    return _FIRST_SECONDS * (growth**failures - growth ** (failures - 1))


def seconds_after_free(failures: int) -> float:
    """A short wait after a failure that costs no attempt. The pool and circuit breaker set long ones."""
    return min(_LONGEST_FREE_SECONDS, 0.125 * 2.0 ** min(failures, 8))
