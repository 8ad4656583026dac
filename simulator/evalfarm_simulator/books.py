"""The provider's own account of what it was asked, to compare with the usage that a client reports."""

from __future__ import annotations

import threading
import time
from collections import Counter
from typing import Any, Literal

Outcome = Literal["answered", "throttled", "failed"]
UNKNOWN_ROLE = "unknown"
_COLUMNS = (
    "answered",
    "throttled",
    "failed",
    "charged_tokens",
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "cache_write_tokens",
)


class Books:
    """Safe to read from any thread. Counts are by role: `answered["judge"]`, `answered.total()`.

    A call is recorded when it arrives, so it is paid for even if the caller dies before the reply.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.in_flight = 0
        self.reset()

    def reset(self) -> None:
        with self._lock:
            self._columns: dict[str, Counter[str]] = {name: Counter() for name in _COLUMNS}
            self.most_in_flight = self.in_flight
            self.first_at: float | None = None
            """When the first answered call arrived, in seconds since the epoch."""
            self.last_at: float | None = None

    @property
    def answered(self) -> Counter[str]:
        return self._column("answered")

    @property
    def throttled(self) -> Counter[str]:
        """Every 429."""
        return self._column("throttled")

    @property
    def failed(self) -> Counter[str]:
        """Every other error, and every dropped connection."""
        return self._column("failed")

    @property
    def charged_tokens(self) -> Counter[str]:
        """What answered calls counted against the token limit."""
        return self._column("charged_tokens")

    @property
    def input_tokens(self) -> Counter[str]:
        return self._column("input_tokens")

    @property
    def output_tokens(self) -> Counter[str]:
        return self._column("output_tokens")

    @property
    def cached_tokens(self) -> Counter[str]:
        return self._column("cached_tokens")

    @property
    def cache_write_tokens(self) -> Counter[str]:
        return self._column("cache_write_tokens")

    def snapshot(self) -> dict[str, Any]:
        """Everything at one instant, as `GET /books` gives it."""
        with self._lock:
            return {
                **{name: dict(column) for name, column in self._columns.items()},
                "first_at": self.first_at,
                "last_at": self.last_at,
                "in_flight": self.in_flight,
                "most_in_flight": self.most_in_flight,
            }

    def record(self, role: str, outcome: Outcome, **tokens: int) -> None:
        with self._lock:
            self._columns[outcome][role] += 1
            for name, count in tokens.items():
                self._columns[name][role] += count
            if outcome == "answered":
                self.last_at = time.time()
                self.first_at = self.first_at or self.last_at

    def call_started(self) -> None:
        with self._lock:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)

    def call_ended(self) -> None:
        with self._lock:
            self.in_flight -= 1

    def _column(self, name: str) -> Counter[str]:
        with self._lock:
            return self._columns[name].copy()
