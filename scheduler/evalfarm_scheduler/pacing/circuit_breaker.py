"""Decides by evidence whether a failure is a job's own or its endpoint's.

A failure is the job's own if a call sent after it is answered. It is the endpoint's if a probe fails too,
since a probe holds nothing of any case. No status code or wording settles it.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Literal

FAILURES_IN_A_ROW = 6

_LONGEST_BACKOFF = 4.0
# How long a trial may go unanswered before the next one leaves. A real job may simply be slow.
_JOB_TRIAL_SECONDS = 2.0
_PROBE_TRIAL_SECONDS = 10.0
_REMEMBERED = 4096


@dataclass(slots=True)
class Charge:
    """One failure, and whether the job or the endpoint has turned out to be at fault."""

    serial: int
    """The serial of the call that failed."""
    decided_from: int
    """The serial of the first call sent after the failure. An answer to it or a later one blames the job."""
    is_throttle: bool = False
    fault: Literal["unknown", "job", "endpoint"] = "unknown"


class CircuitBreaker:
    """Calls are known by their serial numbers, which rise in the order of sending.

    closed: calls flow. checking: only a probe may leave, to see whether recent failures are an outage.
    open: one trial leaves at a time, with backoff, and no failure counts against a job.
    """

    def __init__(self) -> None:
        self.state: Literal["closed", "checking", "open"] = "closed"
        self.next_serial = 0
        self._closes_from = self._forgiven_below = 0
        self._trial: int | None = None
        self._trials = 0
        self._retry_at = 0.0
        self._undecided: deque[Charge] = deque()
        self._failed: set[int] = set()

    @property
    def wants_probe(self) -> bool:
        """Trials alternate between jobs, whose answers are useful, and probes, which no case can break."""
        return self.state == "checking" or (self.state == "open" and self._trials % 2 == 1)

    def may_send(self, now: float) -> bool:
        return self.state == "closed" or now >= self._retry_at

    def sent(self, now: float, *, is_probe: bool) -> int:
        self.next_serial += 1
        if self.state != "closed":
            self._trial, self._trials = self.next_serial - 1, self._trials + 1
            self._retry_at = now + (_PROBE_TRIAL_SECONDS if is_probe else _JOB_TRIAL_SECONDS)
        return self.next_serial - 1

    def ended(self, serial: int, now: float) -> None:
        if serial == self._trial:
            self._trial = None
            self._retry_at = now + min(_LONGEST_BACKOFF, 0.125 * 2.0 ** min(self._trials, 8))

    def try_now(self) -> None:
        self._retry_at = 0.0

    def answered(self, serial: int) -> None:
        while self._undecided and self._undecided[0].decided_from <= serial:
            if (charge := self._undecided.popleft()).fault == "unknown":
                charge.fault = "job"
        if self.state != "closed" and serial >= self._closes_from:
            if self.state == "open":
                self._forgiven_below = self.next_serial
            self.state, self._trial = "closed", None
            self._failed.clear()

    def charge(self, serial: int, *, is_throttle: bool) -> Charge:
        charge = Charge(serial, self.next_serial, is_throttle)
        if self.state == "open" or serial < self._forgiven_below:
            charge.fault = "endpoint"
        else:
            self._undecided.append(charge)
        return charge

    def excuse_earlier_throttles(self, serial: int) -> None:
        """A call with no earlier failure got a 429, so the limit is real and no job caused the others."""
        for charge in self._undecided:
            if charge.is_throttle and charge.serial < serial:
                charge.fault = "endpoint"
        self._undecided = deque(charge for charge in self._undecided if charge.fault == "unknown")

    def failed(self, serial: int, now: float, *, is_suspect: bool) -> None:
        """The retries of a job that always fails never hold other calls back."""
        if serial >= self._forgiven_below and self._completes_a_streak(serial) and not is_suspect:
            self.check(serial, now)

    def check(self, serial: int, now: float) -> None:
        """Hold calls back until a probe, or any call sent after this one, is answered."""
        if self.state == "closed" and serial >= self._forgiven_below:
            self.state, self._closes_from = "checking", serial + 1
            self._trials, self._retry_at = 0, now

    def open(self, serial: int, now: float) -> None:
        if self.state == "open" or serial < self._forgiven_below:
            return
        self.state, self._trials, self._retry_at = "open", 0, now + 0.25
        self._closes_from = self._forgiven_below = self.next_serial
        while self._undecided:
            self._undecided.popleft().fault = "endpoint"

    def _completes_a_streak(self, serial: int) -> bool:
        # Failures come back sooner than answers do, so a streak is counted in the order of sending.
        if len(self._failed) >= _REMEMBERED:
            self._failed.clear()
        self._failed.add(serial)
        first = last = serial
        while first - 1 in self._failed and last - first < FAILURES_IN_A_ROW:
            first -= 1
        while last + 1 in self._failed and last - first < FAILURES_IN_A_ROW:
            last += 1
        return last - first + 1 >= FAILURES_IN_A_ROW
