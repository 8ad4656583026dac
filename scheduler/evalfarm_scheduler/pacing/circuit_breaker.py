"""Telling a pool that is down from jobs that fail. Only the second costs attempts."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Literal

FAULTS_IN_A_ROW = 6
_LONGEST_BACKOFF = 4.0
_REMEMBERED = 4096


@dataclass(slots=True)
class Charge:
    """A fault counts only once a call that left after it has been answered."""

    next_serial: int
    state: Literal["open", "confirmed", "forgiven"] = "open"


class CircuitBreaker:
    """Calls are known by their serial numbers. `next_serial` is that of the next call to leave."""

    def __init__(self) -> None:
        self.state: Literal["closed", "checking", "open"] = "closed"
        self.opened_at = 0.0
        self.code = ""
        self.retry_at = 0.0
        self.trial: int | None = None
        """The one call that is out to see whether the pool answers."""
        self._changed_at = 0
        self._forgiven_below = 0
        self._trials = 0
        self._charges: deque[Charge] = deque()
        self._faulted: set[int] = set()

    @property
    def wants_probe(self) -> bool:
        """Real jobs try a pool that is down, since their answers are not wasted. But they may be at fault."""
        return self.state == "checking" or (self.state == "open" and self._trials % 4 == 3)

    def check(self, next_serial: int) -> None:
        if self.state == "closed":
            self.state, self._changed_at = "checking", next_serial

    def answered(self, serial: int, next_serial: int) -> None:
        while self._charges and self._charges[0].next_serial <= serial:
            self._charges.popleft().state = "confirmed"
        if self.state != "closed" and serial >= self._changed_at:
            if self.state == "open":
                self._forgiven_below = next_serial
            self.state, self.trial, self._trials, self.retry_at = "closed", None, 0, 0.0
            self._faulted.clear()

    def charge(self, serial: int, next_serial: int) -> Charge:
        if self.state == "open" or serial < self._forgiven_below:
            return Charge(next_serial, "forgiven")
        self._charges.append(charge := Charge(next_serial))
        return charge

    def failed(self, serial: int, next_serial: int, code: str, now: float, *, certain: bool) -> None:
        """`certain`: no job can be to blame, as when a probe fails or there is no connection."""
        if self.state == "open":
            if serial >= self._changed_at:
                self._back_off(code, now)
        elif serial >= self._forgiven_below:
            if certain:
                self._open(next_serial, code, now)
            elif self._ends_a_row(serial):
                if code == "overloaded":
                    self._open(next_serial, code, now)
                else:
                    self.check(next_serial)

    def ended(self, serial: int) -> None:
        if serial == self.trial:
            self.trial = None

    def _ends_a_row(self, serial: int) -> bool:
        # Faults come back sooner than answers do, so a row is counted in the order of sending.
        if len(self._faulted) >= _REMEMBERED:
            self._faulted.clear()
        self._faulted.add(serial)
        first = last = serial
        while first - 1 in self._faulted and last - first < FAULTS_IN_A_ROW:
            first -= 1
        while last + 1 in self._faulted and last - first < FAULTS_IN_A_ROW:
            last += 1
        return last - first + 1 >= FAULTS_IN_A_ROW

    def _open(self, next_serial: int, code: str, now: float) -> None:
        self.state, self.opened_at, self._changed_at, self._forgiven_below = (
            "open",
            now,
            next_serial,
            next_serial,
        )
        self._trials = -1
        self._back_off(code, now)
        while self._charges:
            self._charges.popleft().state = "forgiven"

    def _back_off(self, code: str, now: float) -> None:
        self._trials += 1
        self.code, self.retry_at = code, now + min(_LONGEST_BACKOFF, 0.25 * 2.0 ** min(self._trials, 8))
