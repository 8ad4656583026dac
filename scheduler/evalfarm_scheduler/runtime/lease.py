"""Which scheduler leads. Each times the lease on its own clock, so clocks need not agree."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import Literal

from pydantic import ConfigDict

from evalfarm_core.errors import Damaged
from evalfarm_core.records import Stored
from evalfarm_scheduler.runtime.background import BackgroundTask, Executor
from evalfarm_scheduler.runtime.processes import Process, is_dead
from evalfarm_storage.store import Store

LEASE_REF = "scheduler"
RENEW_SECONDS = 1.0
VALID_SECONDS = 3.0
TAKEOVER_SECONDS = 4.0
_WATCH_SECONDS = 0.25
_log = logging.getLogger(__name__)


class Claim(Stored):
    # A release that could not read its successor's lease would take it for damaged, and lead beside it.
    model_config = ConfigDict(extra="ignore")

    format: Literal["lease/1"] = "lease/1"
    holder: str
    beat: int
    process: Process | None = None
    released: bool = False


class Lease:
    def __init__(
        self, farm: Store, executor: Executor, clock: Callable[[], float], name: str, process: Process | None
    ) -> None:
        self._farm = farm
        self._clock = clock
        self._name = name
        self._process = process
        self._task = BackgroundTask(executor)
        self._due = self._renewed = -math.inf
        self._releasing = False
        # Only the background task touches these two.
        self._watched: tuple[str, float] | None = None
        self._terms = 0
        self.term: int | None = None
        """None while another leads. It changes whenever another may have led in between."""
        self.released = False

    def valid(self, now: float) -> bool:
        """While this holds, no standby can have taken over."""
        return now - self._renewed < VALID_SECONDS

    def tick(self, now: float) -> None:
        self._task.poll(now)
        if self._task.busy or self.released:
            return
        if self._releasing:
            self._task.start(self._release, self._on_released)
        elif now >= self._due:
            self._task.start(self._claim, self._on_claimed)

    def release(self) -> None:
        self._releasing, self._renewed = True, -math.inf

    def _on_claimed(self, claimed: tuple[int, float] | None) -> None:
        if self._releasing:
            return
        term, self._renewed = claimed or (None, -math.inf)
        if term != self.term:
            _log.info("lease_taken" if claimed else "lease_lost")
        self.term = term
        self._due = self._renewed + RENEW_SECONDS if claimed else self._clock() + _WATCH_SECONDS

    def _on_released(self, _: None) -> None:
        self.term, self.released = None, True

    def _claim(self) -> tuple[int, float] | None:
        """The term and the time from which the lease counts, or None if another holds it."""
        try:
            held = self._farm.read_ref(LEASE_REF, Claim)
        except Damaged:
            # Its holder cannot renew it either, so it runs out like any other.
            if self._has_run_out("damaged"):
                self._farm.delete_ref(LEASE_REF)
                self._watched = None
            return None
        if held is None or held.value.holder != self._name:
            if held and not (held.value.released or self._is_abandoned(held.value, held.version)):
                return None
            self._terms += 1
        started = self._clock()
        claim = Claim(holder=self._name, beat=held.value.beat + 1 if held else 0, process=self._process)
        return (self._terms, started) if self._farm.swap_ref(LEASE_REF, held, claim) else None

    def _is_abandoned(self, claim: Claim, version: str) -> bool:
        return self._has_run_out(version) or is_dead(claim.process, seen_from=self._process)

    def _has_run_out(self, version: str) -> bool:
        if self._watched is None or self._watched[0] != version:
            self._watched = version, self._clock()
        return self._clock() - self._watched[1] >= TAKEOVER_SECONDS

    def _release(self) -> None:
        try:
            held = self._farm.read_ref(LEASE_REF, Claim) if self._terms else None
        except Damaged:
            return
        if held and held.value.holder == self._name:
            self._farm.swap_ref(LEASE_REF, held, held.value.model_copy(update={"released": True}))
