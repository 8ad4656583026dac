"""An order's life with the scheduler: taken up, served, halted or sealed, and let go."""

from __future__ import annotations

import logging
from functools import partial

from evalfarm_core.errors import Damaged, EvalfarmError
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import PauseReason, Progress, RunControl
from evalfarm_core.records import Digest
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders import pause_reasons
from evalfarm_scheduler.orders.execution import OrderWork, Recovered, recover
from evalfarm_scheduler.orders.journal import Fenced
from evalfarm_scheduler.orders.progress import ProgressWriter
from evalfarm_scheduler.pacing.stats import Pace
from evalfarm_scheduler.runtime.background import Errand
from evalfarm_storage.store import Store

_UNHEARD_SECONDS = 3.0
_log = logging.getLogger(__name__)


class Tended:
    def __init__(self, context: Context, name: OrderName, now: float, *, inherited: bool) -> None:
        """`inherited`: an earlier scheduler may have sent calls for it even if its journal is empty."""
        self.name = name
        self.work: OrderWork | None = None
        self.halt: PauseReason | None = None
        self.epoch = -1
        self.resumed = now
        self.started = now
        """Patience counts from here: the last resume, or the end of a wait that was the farm's own."""
        self.sending = False
        self.may_begin = False
        self._context = context
        self._inherited = inherited
        self._wanted = False
        self._control: RunControl | None = None
        self._progress = ProgressWriter(Store(context.backend, name.project), name, context.executor)
        self._loading = Errand(context.executor)
        self._loaded = self._progressed = now
        self._counted = self._finished = 0
        self._pace = Pace()
        self._manifest: Digest | None = None
        self._sealed = False

    @property
    def is_over(self) -> bool:
        """The run no longer wants it, and the last word on it is stored."""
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
            self.epoch, self.started, self.halt, self._sealed = control.epoch, now, None, False
            self.resumed = now
            self._try_again(now)

    def pause(self, halt: PauseReason) -> None:
        self.sending = False
        if self.halt is None and self._wanted:
            self.halt = halt
            _log.warning("run_halted", extra={"run": self.name.run, "code": halt.code})

    def tick(self, now: float) -> bool:
        """False if what was known of the order has been dropped, so that its flights must be too."""
        try:
            if self._loading.busy:
                self._loaded = self.started = now
                self._loading.poll(now)
                self._try_again(now)
            if self.work:
                self._advance(self.work, now)
            elif self._wanted and not (self._loading.busy or self.halt):
                self._loading.start(self._load, partial(self._on_loaded, self.epoch))
        except Exception as error:
            self.drop(error)
            return False
        return True

    def drop(self, error: Exception) -> None:
        """Forget all that is not durable. One order's trouble must not reach the others."""
        self.work, self.sending, self._manifest, self._sealed, self._inherited = (
            None,
            False,
            None,
            False,
            True,
        )
        if isinstance(error, Fenced):
            _log.warning("journal_fenced", extra={"run": self.name.run})
        elif isinstance(error, EvalfarmError):
            self.pause(PauseReason(code="damaged", message=error.message))
        else:
            _log.error("order_failed", extra={"run": self.name.run}, exc_info=error)
            message = (
                f"The scheduler could not go on with this run ({type(error).__name__}); its log names the "
                "place. Run `evalfarm verify`, then resume the run."
            )
            self.pause(PauseReason(code=Damaged.default_code, message=message))

    def publish(self, now: float) -> None:
        work = self.work
        final = not self._wanted and (work is None or work.is_quiet)
        news = self.epoch, self.halt, self._manifest if self._sealed else None, final
        if work is None and self.halt is None:
            self._progress.keep_silent(now, final=final)
        elif self._progress.is_due(news, now):
            self._progress.write(self._snapshot(now), news, now, final=final)

    def _load(self) -> tuple[Progress | None, Recovered]:
        return self._progress.read(), recover(self._context, self.name)

    def _on_loaded(self, epoch: int, loaded: tuple[Progress | None, Recovered]) -> None:
        before, recovered = loaded
        self.work = OrderWork(self._context, self.name, recovered)
        self._counted, self._finished = 0, recovered.tally.finished
        # The gate may be about to pause the run for it.
        if before and before.halt and before.epoch == epoch == self.epoch:
            self.pause(before.halt)

    def _try_again(self, now: float) -> None:
        if self.work:
            for _, model in self.work.order.all_models():
                self._context.pools.of(model).try_again(now)

    def _advance(self, work: OrderWork, now: float) -> None:
        if not (work.has_searched or work.searching.busy) and self._has_listened(work, now):
            work.wants_search = True
        work.poll(now)
        repairing = self._obey(work, now)
        active = self._wanted and self.halt is None and not work.tally.is_complete
        self.sending = active and work.has_searched and not repairing and not work.store_is_slow(now)
        work.attempts.review_parked(now, may_probe=self.sending)
        self.may_begin = self.sending and not work.attempts.give_up_if_hopeless(work.first_role)
        self._watch(work, now, active=active)
        work.write(now, sending=self.sending)
        sealable = work.tally.is_complete and work.has_searched and work.is_quiet
        if sealable and self._wanted and not (self._sealed or repairing):
            work.writing.start(partial(work.journal.seal, work.budget.spend()), self._on_sealed)

    def _obey(self, work: OrderWork, now: float) -> bool:
        """Take in the run's caps and repairs. True while a repair is still to be made."""
        work.budget.settings = self._context.settings
        if self._control is None or (assignment := self._control.assignment) is None:
            return False
        work.budget.caps, work.budget.earlier = self._control.caps, assignment.earlier
        if assignment.repairs <= work.tally.repairs:
            return False
        self._sealed = False
        # An entry's repair comes before its notes, so none may be waiting.
        if work.attempts.notes or work.writing.busy or work.backlog.expanding.busy:
            return True
        work.tally.repair(assignment.repairs)
        work.backlog.rewind()
        self.started = now
        return False

    def _has_listened(self, work: OrderWork, now: float) -> bool:
        """Whether workers have had time to name the calls that they still run for an earlier scheduler."""
        seconds, fleet = self._context.listen_seconds, self._context.fleet
        if not seconds or work.tally.is_complete or not (self._inherited or work.journal.length):
            return True
        if not fleet.alive(now):
            return now - self._loaded >= _UNHEARD_SECONDS
        return fleet.listened(self._loaded, now) >= seconds

    def _watch(self, work: OrderWork, now: float, *, active: bool) -> None:
        if work.attempts.counted != self._counted:
            self._counted, self._progressed = work.attempts.counted, now
            self._pace.add(work.tally.finished - self._finished, now)
            self._finished = work.tally.finished
        if work.store_is_slow(now) or work.searching.failing or work.backlog.expanding.failing:
            self.started = now
        elif active and (
            halt := pause_reasons.overdue(self._context, work, self.started, self._progressed, now)
        ):
            self.pause(halt)

    def _on_sealed(self, manifest: Digest) -> None:
        self._manifest, self._sealed, self.halt = manifest, True, None
        _log.info("order_finished", extra={"run": self.name.run, "order": self.name.number})

    def _snapshot(self, now: float) -> Progress:
        work, updated = self.work, self._context.wall_clock()
        if work is None:
            return Progress(epoch=self.epoch, updated=updated, expected=0, halt=self.halt)
        pools = dict.fromkeys(self._context.pools.of(model) for _, model in work.order.all_models())
        active = self._wanted and self.halt is None and not work.tally.is_complete
        return Progress(
            epoch=self.epoch,
            updated=updated,
            expected=work.tally.episodes,
            finished=work.tally.finished,
            missing=work.tally.missing,
            in_flight=work.in_flight,
            episodes_per_second=round(self._pace.per_second(now), 2),
            waiting_for=pause_reasons.waiting_for(self._context, work, now) if active else "",
            pools=tuple(pool.use(now) for pool in pools),
            spend=work.budget.spend(),
            halt=self.halt,
            manifest=self._manifest if self._sealed else None,
        )
