"""The scheduler as a state machine. Clocks, randomness, threads and the broker all come from outside."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from random import Random

from evalfarm_core.protocol.broker import HEARTBEAT_SECONDS
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.context import Broker, Context
from evalfarm_scheduler.leader import Leader
from evalfarm_scheduler.pacing.endpoints import Endpoints
from evalfarm_scheduler.runtime.background import Executor, ReadMany
from evalfarm_scheduler.runtime.lease import Lease
from evalfarm_scheduler.runtime.processes import Process
from evalfarm_storage.backend import Backend
from evalfarm_storage.store import FARM, Store

LISTEN_SECONDS = 2.4 * HEARTBEAT_SECONDS
DRAIN_SECONDS = 10.0
_RELEASE_SECONDS = 2.0
_SETTINGS_SECONDS = 0.5
_log = logging.getLogger(__name__)


class Scheduler:
    """Call `tick` when a heartbeat arrives or a background task ends, and every few hundredths of a second.

    `random` also names the scheduler and its batches, so no two schedulers may share a seed.
    `lease_executor` keeps the lease from waiting behind other work. `listen_seconds` is 0 where workers
    die with the scheduler. `process` lets a successor on the same machine see that this one has ended.
    """

    def __init__(
        self,
        *,
        backend: Backend,
        broker: Broker,
        settings: Callable[[], Settings],
        executor: Executor,
        clock: Callable[[], float],
        wall_clock: Callable[[], float],
        random: Random,
        only: tuple[str, str] | None = None,
        lease_executor: Executor | None = None,
        read_many: ReadMany = map,
        listen_seconds: float = LISTEN_SECONDS,
        process: Process | None = None,
    ) -> None:
        self._broker = broker
        self._read_settings = settings
        self._settings = settings()
        self._clock = clock
        self._only = only
        name = f"{random.getrandbits(64):016x}"
        self._lease = Lease(Store(backend, FARM), lease_executor or executor, clock, name, process)
        self._new_context: Callable[[], Context] = lambda: Context(
            backend=backend,
            broker=broker,
            executor=executor,
            read_many=read_many,
            random=random,
            wall_clock=wall_clock,
            settings=self._settings,
            listen_seconds=listen_seconds,
            endpoints=Endpoints(self._settings),
        )
        self._leader: Leader | None = None
        self._term: int | None = None
        self._settings_due = 0.0
        self._drain_until: float | None = None
        self._release_until = math.inf

    @property
    def leading(self) -> bool:
        return self._lease.valid(self._clock())

    @property
    def busy(self) -> bool:
        return bool(self._leader and (self._leader.runners or self._leader.batches.runners))

    @property
    def stopped(self) -> bool:
        return self._lease.released or self._clock() >= self._release_until

    def stop(self) -> None:
        """Send nothing more. Go on ticking until `stopped`, so that what is in flight is journaled."""
        if self._drain_until is None:
            self._drain_until = self._clock() + DRAIN_SECONDS

    def forget(self) -> None:
        """Start again from the store, as a successor would."""
        self._leader = None

    def tick(self) -> None:
        now = self._clock()
        self._lease.tick(now, busy=self.busy)
        if self._lease.term != self._term:
            self._term, self._leader = self._lease.term, None
        leading = self._lease.valid(now)
        self._broker.listen(leading)
        if leading:
            self._leader = self._leader or Leader(self._new_context(), self._only, now)
            self._refresh_settings(self._leader.context, now)
            self._leader.tick(now, stopping=self._drain_until is not None, idle=self._lease.idle)
        if self._drain_until is None or self._release_until < math.inf:
            return
        if not self.busy or now >= self._drain_until:
            self._release_until = now + _RELEASE_SECONDS
            self._broker.listen(False)
            self._lease.release()
            self._lease.tick(now)

    def _refresh_settings(self, context: Context, now: float) -> None:
        if now < self._settings_due:
            return
        self._settings_due = now + _SETTINGS_SECONDS
        try:
            self._settings = self._read_settings()
        except Exception as error:
            # Someone may be half-way through an edit.
            _log.debug("settings_unreadable", extra={"error": type(error).__name__})
        if self._settings != context.settings:
            context.settings = self._settings
            context.endpoints.configure(self._settings)
