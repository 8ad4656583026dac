"""Which scheduler leads. Each times the lease on its own clock, so clocks need not agree.

On a store that bills each request, the lease is idle while no run is open. Its holder then only checks for
new runs, and seldom renews it. It sends no job before it has renewed the lease as an active one.
"""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from pydantic import ConfigDict

from evalfarm_core.errors import Damaged
from evalfarm_core.records import Stored
from evalfarm_scheduler.runtime.background import BackgroundTask, Executor
from evalfarm_scheduler.runtime.processes import Process, is_dead
from evalfarm_storage.changes import IDLE_POLL_SECONDS, FolderWatcher, is_metered
from evalfarm_storage.open_runs import OPEN_FOLDER
from evalfarm_storage.store import Store

LEASE_REF = "scheduler"
RENEW_SECONDS = 1.0
VALID_SECONDS = 3.0
TAKEOVER_SECONDS = 4.0
IDLE_RENEW_SECONDS = 15.0
IDLE_TAKEOVER_SECONDS = 45.0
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


class _Checked(NamedTuple):
    term: int | None
    """None if another scheduler holds the lease."""
    at: float
    idle: bool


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
        # Only the background task touches these four.
        self._watched: tuple[object, float] | None = None
        self._terms = 0
        self._open_runs = FolderWatcher(farm.backend, OPEN_FOLDER, clock)
        self._claimed_at = -math.inf
        self.idle = False
        """While this holds, no job may be sent."""
        self.term: int | None = None
        """None while another leads. It changes whenever another may have led in between."""
        self.released = False

    def valid(self, now: float) -> bool:
        """While this holds, no standby can have taken over."""
        return now - self._renewed < VALID_SECONDS

    def tick(self, now: float, *, busy: bool = False) -> None:
        """`busy` says that an order is under way, which can outlast its run's place among the open ones."""
        self._task.poll(now)
        if self._task.busy or self.released:
            return
        if self._releasing:
            self._task.start(self._release, self._on_released)
        elif now >= self._due:
            self._task.start(partial(self._check, busy), self._on_checked)

    def release(self) -> None:
        self._releasing, self._renewed = True, -math.inf

    def _on_checked(self, checked: _Checked) -> None:
        if self._releasing:
            return
        leads = checked.term is not None
        if checked.term != self.term:
            _log.info("lease_taken" if leads else "lease_lost")
        self.term, self.idle = checked.term, checked.idle
        self._renewed = checked.at if leads else -math.inf
        if checked.idle:
            self._due = checked.at + IDLE_POLL_SECONDS
        else:
            self._due = checked.at + RENEW_SECONDS if leads else self._clock() + _WATCH_SECONDS

    def _on_released(self, _: None) -> None:
        self.term, self.released = None, True

    def _check(self, busy: bool) -> _Checked:
        started = self._clock()
        idle = is_metered(self._farm.backend) and not busy and not self._open_runs.names()
        # After a gap in its checks, a holder may have missed a run, and with it a takeover.
        missed = self.term is not None and not self.valid(started)
        if idle and self.idle and not missed and started - self._claimed_at < IDLE_RENEW_SECONDS:
            return _Checked(self.term, started, idle)
        checked = self._claim(idle)
        self._claimed_at = started
        return checked

    def _claim(self, idle: bool) -> _Checked:
        lost = _Checked(None, self._clock(), idle)
        try:
            held = self._farm.read_ref(LEASE_REF, Claim)
        except Damaged:
            # Its holder cannot renew it either, so it runs out like any other.
            if self._has_run_out("damaged", idle):
                self._farm.delete_ref(LEASE_REF)
                self._watched = None
            return lost
        if held is None or held.value.holder != self._name:
            if held and not (held.value.released or self._is_abandoned(held.value, held.version, idle)):
                return lost
            self._terms += 1
        started = self._clock()
        claim = Claim(holder=self._name, beat=held.value.beat + 1 if held else 0, process=self._process)
        return _Checked(self._terms, started, idle) if self._farm.swap_ref(LEASE_REF, held, claim) else lost

    def _is_abandoned(self, claim: Claim, version: str, idle: bool) -> bool:
        return self._has_run_out(version, idle) or is_dead(claim.process, seen_from=self._process)

    def _has_run_out(self, version: str, idle: bool) -> bool:
        """When a run opens the count starts again, which gives an idle holder time to wake."""
        if self._watched is None or self._watched[0] != (version, idle):
            self._watched = (version, idle), self._clock()
        return self._clock() - self._watched[1] >= (IDLE_TAKEOVER_SECONDS if idle else TAKEOVER_SECONDS)

    def _release(self) -> None:
        try:
            held = self._farm.read_ref(LEASE_REF, Claim) if self._terms else None
        except Damaged:
            return
        if held and held.value.holder == self._name:
            self._farm.swap_ref(LEASE_REF, held, held.value.model_copy(update={"released": True}))
