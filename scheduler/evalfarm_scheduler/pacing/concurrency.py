"""How many calls of a pool may be in flight, where no setting says."""

from __future__ import annotations

import math

from evalfarm_scheduler.pacing.calls import Stamp

_FIRST_WINDOW = 8
_MOST_UNANSWERED = 128
_TEST_SECONDS = 1.5
_LONGEST_PATIENCE = 16


class ConcurrencyLimit:
    """A window that grows from a slow start, and a bound for servers that count connections.

    With slow replies a limit on the rate also refuses calls at the highest concurrency yet seen. So a new
    bound is tested within seconds, and trusted only once calls have been refused at it again.
    """

    def __init__(self) -> None:
        self._window = float(_FIRST_WINDOW)
        self._bound = math.inf
        self._most = 0
        """The highest concurrency at which a call was admitted."""
        self._was_refused = self._is_confirmed = False
        self._refused_at = self._repeats = self._answers = 0
        self._step = self._patience = 1
        """Each refusal at a trusted bound doubles the wait before a higher one is tried."""
        self._test_due = 0.0

    @property
    def is_certain(self) -> bool:
        """Three refusals in a row came at one concurrency, and no call was ever admitted well above it."""
        return self._repeats >= 2

    def size(self, *, limit_known: bool) -> float:
        return self._bound if limit_known else min(self._window, self._bound)

    def was_not_refused(self, stamp: Stamp, refused: int) -> None:
        if refused == stamp.refused:
            self._most = max(self._most, stamp.concurrency)

    def overtaken(self, in_flight: int) -> None:
        """A probe was answered while all of these calls were running, so the server does not queue them."""
        self._window = max(self._window, min(_MOST_UNANSWERED, 2 * in_flight))

    def still_running(self, stamp: Stamp) -> None:
        if 2 * stamp.concurrency >= self._window and self._window < _MOST_UNANSWERED:
            self._window += 1

    def answered(self, stamp: Stamp) -> None:
        if 2 * stamp.concurrency >= self._window:
            self._window += 1
        if stamp.concurrency >= self._bound:
            self._answers += 1
            # Once one rise has been admitted, the server has changed, and the next need not wait as long.
            if self._answers >= (40 + self._bound) * (self._patience if self._step == 1 else 1):
                self._raise_bound()

    def test_bound(self, in_flight: int, now: float) -> None:
        if min(in_flight, self._most) >= self._bound and not self._is_confirmed and now >= self._test_due:
            self._test_due = now + _TEST_SECONDS
            self._raise_bound()

    def explains(self, stamp: Stamp, refused: int, *, is_rate_on_trial: bool) -> bool:
        """Lower the bound if a 429 came near the highest concurrency that has succeeded."""
        others = stamp.concurrency - 1 - (refused - stamp.refused)
        if not self._was_refused:
            self._was_refused, self._most, self._refused_at = True, max(self._most, others), others
            return False
        if others < max(1, 0.8 * self._most):
            self.lift()
            return False
        # A rising rate also raises concurrency, so the bound explains a refusal only once it was in force.
        was_full = stamp.concurrency >= 0.8 * self._bound
        is_again = was_full and 0 <= others - self._refused_at <= 1
        self._repeats = self._repeats + 1 if others == self._refused_at >= max(3, self._most - 1) else 0
        self._is_confirmed = self.is_certain or (is_again and (self._is_confirmed or not is_rate_on_trial))
        self._patience = min(_LONGEST_PATIENCE, 2 * self._patience) if self._is_confirmed else 1
        self._bound, self._refused_at = max(1, min(others, self._bound - 1)), others
        self._step, self._answers, self._test_due = 1, 0, stamp.sent + _TEST_SECONDS
        return self._is_confirmed

    def lift(self) -> None:
        self._bound, self._is_confirmed, self._repeats = math.inf, False, 0

    def overloaded(self, stamp: Stamp) -> None:
        self._window = min(self._window, max(2.0, 0.7 * stamp.concurrency))

    def restart(self) -> None:
        self._window = min(self._window, _FIRST_WINDOW)

    def _raise_bound(self) -> None:
        self._bound, self._step, self._answers = self._bound + self._step, 2 * self._step, 0
