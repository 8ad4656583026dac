"""An order's lifecycle in the scheduler: loaded, executed, paused or sealed, and dropped."""

from __future__ import annotations

import logging
from functools import partial

from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import PauseReason, Progress, RunControl
from evalfarm_core.records import Digest
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders import pause_reasons
from evalfarm_scheduler.orders.execution import OrderExecution, Recovered, recover
from evalfarm_scheduler.orders.journal import Fenced
from evalfarm_scheduler.orders.progress import ProgressWriter
from evalfarm_scheduler.orders.waiting import waiting_for
from evalfarm_scheduler.pacing.stats import RecentRate
from evalfarm_scheduler.runtime.background import BackgroundTask
from evalfarm_storage.store import Store

_UNHEARD_SECONDS = 3.0
_log = logging.getLogger(__name__)


class OrderRunner:
    def __init__(self, context: Context, name: OrderName, now: float, *, inherited: bool) -> None:
        """`inherited`: an earlier scheduler may have sent calls for it even if its journal is empty."""
        self.name = name
        self.work: OrderExecution | None = None
        self.pause_reason: PauseReason | None = None
        self.epoch = -1
        self._resumed = now
        self._timers_from = now
        """The last resume, or the end of a wait that was the farm's own. Timeouts count from here."""
        self.sending = False
        self._context = context
        self._inherited = inherited
        self._wanted = False
        self._control: RunControl | None = None
        self._progress = ProgressWriter(Store(context.backend, name.project), name, context.executor)
        self._loading = BackgroundTask(context.executor)
        self._loaded = self._progressed = self._had_workers = now
        self._counted = 0
        self._finish_rate = RecentRate()
        self._manifest: Digest | None = None
        self._sealed = False

    @property
    def is_over(self) -> bool:
        """The run no longer wants it, and its final progress is stored."""
        quiet = self.work.is_quiet if self.work else not self._loading.busy
        return not self._wanted and quiet and self._progress.is_final

    def direct(self, control: RunControl | None, now: float) -> None:
        """`control` is None when the run no longer asks for this order."""
        self._wanted = control is not None
        if control is None:
            self.sending = False
            return
        self._control = control
        if control.epoch > self.epoch:
            self.epoch, self._timers_from, self.pause_reason, self._sealed = control.epoch, now, None, False
            self._resumed = now
            self._try_again(now)

    def pause(self, reason: PauseReason) -> None:
        self.sending = False
        if self.pause_reason is None and self._wanted:
            self.pause_reason = reason
            _log.warning("run_halted", extra={"run": self.name.run, "code": reason.code})

    def restart_timers(self, now: float) -> None:
        self._timers_from = now

    def tick(self, now: float) -> bool:
        """False if what was known of the order has been dropped, so that its batches must be too."""
        try:
            if self._loading.busy:
                self._loaded = self._timers_from = now
                self._loading.poll(now)
                self._try_again(now)
            if self.work:
                self._advance(self.work, now)
            elif self._wanted and not (self._loading.busy or self.pause_reason):
                self._loading.start(self._load, partial(self._on_loaded, self.epoch))
        except Exception as error:
            self.drop(error)
            return False
        return True

    def drop(self, error: Exception) -> None:
        """Discard this order's state in memory after an error, so that the other orders can go on."""
        self.work = self._manifest = None
        self.sending = self._sealed = False
        self._inherited = True
        if isinstance(error, Fenced):
            _log.warning("journal_fenced", extra={"run": self.name.run})
        else:
            self.pause(pause_reasons.order_failed(error, self.name, self._context.settings))

    def publish(self, now: float) -> None:
        work = self.work
        final = not self._wanted and (work is None or work.is_quiet)
        headline = self.epoch, self.pause_reason, self._manifest if self._sealed else None, final
        if work is None and self.pause_reason is None:
            self._progress.skip(now, final=final)
        elif self._progress.is_due(headline, now):
            self._progress.write(self._current_progress(now), headline, now, final=final)

    def _load(self) -> tuple[Progress | None, dict[str, str], Recovered]:
        return self._progress.read(), self._progress.served_before(), recover(self._context, self.name)

    def _on_loaded(self, epoch: int, loaded: tuple[Progress | None, dict[str, str], Recovered]) -> None:
        before, served, recovered = loaded
        self.work = OrderExecution(self._context, self.name, recovered, served)
        self._counted = 0
        # The gate may be about to pause the run for it.
        if before and before.halt and before.epoch == epoch == self.epoch:
            self.pause(before.halt)

    def _try_again(self, now: float) -> None:
        if self.work:
            self.work.resumed(now)

    def _advance(self, work: OrderExecution, now: float) -> None:
        if not (work.has_searched or work.search.busy) and self._has_heard_workers(work, now):
            work.search.request()
        work.poll(now)
        repairing = self._apply_control(work, now)
        active = self._wanted and self.pause_reason is None and not work.tally.is_complete
        self.sending = active and work.has_searched and not repairing and not work.recorder.is_slow(now)
        if self.sending:
            work.skip_if_hopeless()
        self._check_timers(work, now, active=active)
        work.recorder.flush(work.served.names, now, sending=self.sending)
        sealable = work.tally.is_complete and work.has_searched and work.is_quiet
        if sealable and self._wanted and not (self._sealed or repairing):
            work.recorder.seal(self._on_sealed)

    def _apply_control(self, work: OrderExecution, now: float) -> bool:
        """Take in the run's caps and repairs. True while a repair is still to be made."""
        if self._control is None or (assignment := self._control.assignment) is None:
            return False
        work.budget.set_caps(self._control.caps, assignment.earlier)
        if assignment.repairs <= work.tally.repairs:
            return False
        self._sealed = False
        if not work.repair(assignment.repairs):
            return True
        self._timers_from = now
        return False

    def _has_heard_workers(self, work: OrderExecution, now: float) -> bool:
        """Whether workers have had time to list the calls that they still run for an earlier scheduler."""
        seconds, fleet = self._context.listen_seconds, self._context.fleet
        if not seconds or work.tally.is_complete or not (self._inherited or work.was_started):
            return True
        if not fleet.alive(now):
            return now - self._loaded >= _UNHEARD_SECONDS
        return fleet.listened(self._loaded, now) >= seconds

    def _check_timers(self, work: OrderExecution, now: float, *, active: bool) -> None:
        if work.recorder.counted != self._counted:
            self._counted, self._progressed = work.recorder.counted, now
            if work.tally.finished:
                self._finish_rate.observe(work.tally.finished, now)
        if self._context.fleet.alive(now):
            self._had_workers = now
        if work.waits_for_store(now):
            self._timers_from = now
        elif active:
            timers = pause_reasons.Timers(
                self._resumed, self._timers_from, self._had_workers, self._progressed
            )
            if reason := pause_reasons.pause_reason(self._context, work, timers, now):
                self.pause(reason)

    def _on_sealed(self, manifest: Digest) -> None:
        self._manifest, self._sealed, self.pause_reason = manifest, True, None
        _log.info("order_finished", extra={"run": self.name.run, "order": self.name.number})

    def _current_progress(self, now: float) -> Progress:
        work, updated = self.work, self._context.wall_clock()
        if work is None:
            return Progress(epoch=self.epoch, updated=updated, expected=0, halt=self.pause_reason)
        pools = dict.fromkeys(lane.endpoint.pool for lane in work.queue.lanes.values() if lane.role)
        uses = [pool.use(now) for pool in pools]
        active = self._wanted and self.pause_reason is None and not work.tally.is_complete
        if not active:
            # This may be the last write for days, and must not go on showing what was in use at the time.
            uses = [use.model_copy(update={"used": None, "in_flight": 0}) for use in uses]
        return Progress(
            epoch=self.epoch,
            updated=updated,
            expected=work.tally.episodes,
            finished=work.tally.finished,
            missing=work.tally.missing,
            in_flight=work.queue.in_flight,
            episodes_per_second=float(f"{self._finish_rate.per_second(now):.3g}") if active else 0,
            waiting_for=waiting_for(self._context, work, now) if active else "",
            pools=tuple(uses),
            spend=work.budget.spend(),
            served=work.served.names,
            halt=self.pause_reason,
            manifest=self._manifest if self._sealed else None,
        )
