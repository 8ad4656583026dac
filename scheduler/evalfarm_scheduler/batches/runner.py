"""Runs the orders that go by batch, from the scheduler's loop, which must never wait for the store."""

from __future__ import annotations

import logging
import math
from functools import partial
from random import Random
from typing import NamedTuple

from evalfarm_core.errors import Unreachable
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import OpenBatch, PauseReason, Progress, RunControl
from evalfarm_core.protocol.submissions import BatchProblem
from evalfarm_scheduler.batches.lanes import BatchLane
from evalfarm_scheduler.batches.reasons import pause_reason, waiting_for_batches
from evalfarm_scheduler.batches.tasks import OpenSubmission, Tasks
from evalfarm_scheduler.batches.work import BatchWork
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders.journal import Fenced
from evalfarm_scheduler.orders.pause_reasons import model_changed, no_workers, order_failed
from evalfarm_scheduler.orders.progress import ProgressWriter
from evalfarm_scheduler.runtime.background import BackgroundTask
from evalfarm_storage.store import Store
from evalfarm_storage.submissions import Submissions

_log = logging.getLogger(__name__)


class _StepResult(NamedTuple):
    """What one step left behind. The loop reads only this, while the next step runs on another thread."""

    control: RunControl | None
    progress: Progress
    open: dict[int, OpenSubmission] = {}
    lanes: dict[int, BatchLane] = {}
    """The lane of each open submission."""
    resting: tuple[BatchLane, ...] = ()
    step_at: float = math.inf


class BatchRunner:
    def __init__(self, context: Context, name: OrderName, now: float) -> None:
        self.tasks = Tasks(context, name)
        self._context, self._name = context, name
        self._random = Random(context.random.getrandbits(64))
        self._progress = ProgressWriter(Store(context.backend, name.project), name, context.executor)
        self._stepping = BackgroundTask(context.executor)
        self._control: RunControl | None = None
        self._work: BatchWork | None = None
        self._view: _StepResult | None = None
        self._pause_reason: PauseReason | None = None
        self._epoch = -1
        self._had_workers_at = now
        self._stopping = False

    @property
    def is_over(self) -> bool:
        return self._is_idle and self._progress.is_final

    @property
    def _is_idle(self) -> bool:
        if self._control or self._stepping.busy:
            return False
        view = self._view
        return self._stopping or (view is not None and view.control is None and not view.open)

    def tick(self, control: RunControl | None, now: float, *, stopping: bool) -> None:
        """`control` is None if the run does not want the order now. Open batches are collected even so."""
        if control != self._control:
            self.tasks.restart(now)
        if control and control.epoch > self._epoch:
            self._epoch, self._pause_reason, self._had_workers_at = control.epoch, None, now
        self._control, self._stopping = control, stopping
        try:
            self._stepping.poll(now)
        except Exception as error:
            self._on_step(now, self._failed(error))
        view = self._view
        due = view is None or view.control != control or self.tasks.changed or now >= view.step_at
        if due and not self._stepping.busy and (self.tasks.changed or not stopping):
            changed, self.tasks.changed = self.tasks.changed, set()
            step = partial(self._step, control, self._pause_reason is None, changed, now)
            self._stepping.start(step, partial(self._on_step, now))
        if not stopping:
            self.tasks.send(now)
        if control and self._pause_reason is None and (reason := self._reason_to_pause(now)):
            self._pause(reason)
        self._publish(now)

    def _step(self, control: RunControl | None, may_plan: bool, changed: set[int], now: float) -> _StepResult:
        """Runs on a store thread."""
        try:
            return self._advance(control, may_plan, changed, now)
        except Fenced:
            self._work = None
            _log.warning("journal_fenced", extra={"run": self._name.run})
            raise Unreachable("Another scheduler has written to this order.") from None
        except BaseException:
            self._work = None
            raise

    def _advance(
        self, control: RunControl | None, may_plan: bool, changed: set[int], now: float
    ) -> _StepResult:
        last = self._view if self._work else None
        before = last.progress if last else self._progress.read()
        work = self._work = self._work or BatchWork(
            self._context, self._name, self._random, self._progress.served_before()
        )
        epoch = control.epoch if control else before.epoch if before else 0
        # The gate may be about to act on a pause reason or a manifest from an earlier scheduler.
        reason, manifest = (
            (before.halt, before.manifest) if before and before.epoch == epoch else (None, None)
        )
        if last and last.progress.epoch != epoch:
            work.served.resumed()
            for lane in work.lanes:
                lane.start_afresh()
        has_changed = (
            work.refresh(changed, now) or last is None or last.control != control or now >= last.step_at
        )
        if control and control.assignment and not manifest:
            work.budget.set_caps(control.caps, control.assignment.earlier)
            work.repair(control.assignment.repairs)
            reason = reason or self._hopeless(work, now)
            if has_changed and may_plan and not reason and not work.tally.is_complete:
                work.plan(now)
            # A batch that is open may yet cost less than was reserved for it.
            reason = reason or (None if work.pending else work.refusal)
            # Files that cannot be deleted now must not hold up the verdict.
            if work.tally.is_complete and not work.pending and all(each.error for each in work.open.values()):
                reason, manifest = None, work.seal()
                _log.info("order_finished", extra={"run": self._name.run, "order": self._name.number})
        if not work.open and (manifest or not control):
            Submissions(self._context.backend, self._name).mark_closed()
        return self._view_of(
            work, control, Progress(epoch=epoch, updated=0, expected=0, halt=reason, manifest=manifest), now
        )

    def _hopeless(self, work: BatchWork, now: float) -> PauseReason | None:
        if work.served.change:
            return model_changed(work.served.change)
        seconds = self._context.settings.run.outage_seconds
        stuck = (
            pause_reason(lane, lane.problem)
            for lane in work.lanes
            if lane.problem and lane.is_hopeless(seconds, now)
        )
        return next(stuck, None)

    def _view_of(
        self, work: BatchWork, control: RunControl | None, progress: Progress, now: float
    ) -> _StepResult:
        lanes = {number: work.lane(each.role, each.episode) for number, each in work.open.items()}
        settings, tally = self._context.settings, work.tally
        counts = {
            "expected": tally.episodes,
            "finished": tally.finished,
            "missing": tally.missing,
            "in_flight": sum(each.calls for each in work.pending if each.role),
            "served": dict(work.served.names),
            "spend": work.budget.spend(),
        }
        return _StepResult(
            control,
            progress.model_copy(update=counts),
            {
                number: OpenSubmission(
                    work.open[number],
                    settings.pool_of(lane.model) if lane.model else "",
                    work.poll_seconds(lane),
                )
                for number, lane in lanes.items()
            },
            lanes,
            tuple(lane for lane in work.lanes if lane.problem),
            min((lane.rest_until for lane in work.lanes if lane.rest_until > now), default=math.inf),
        )

    def _failed(self, error: Exception) -> _StepResult:
        """Pauses this order alone, so that others go on. It is tried again when the run is resumed."""
        reason = order_failed(error, self._name, self._context.settings)
        return _StepResult(self._control, Progress(epoch=self._epoch, updated=0, expected=0, halt=reason))

    def _on_step(self, now: float, view: _StepResult) -> None:
        self._view = view
        self.tasks.follow(view.open, now)
        if view.progress.halt and view.progress.epoch == self._epoch and self._pause_reason is None:
            self._pause(view.progress.halt)

    def _pause(self, reason: PauseReason) -> None:
        self._pause_reason = reason
        _log.warning("run_halted", extra={"run": self._name.run, "code": reason.code})

    def _reason_to_pause(self, now: float) -> PauseReason | None:
        """A batch goes on running while polls fail, so failed polls get `stall_seconds` before a pause."""
        run, view = self._context.settings.run, self._view
        if self._context.fleet.alive(now):
            self._had_workers_at = now
        if now - self._had_workers_at >= run.outage_seconds:
            return no_workers(self._context)
        if view is None or self._stepping.busy or self.tasks.changed:
            return None
        for number, watch in self.tasks.watches.items():
            submission = view.open[number].submission
            stalled = watch.failures and now - watch.failing_since >= run.stall_seconds
            if (watch.blocked or stalled) and not submission.has_results:
                return pause_reason(
                    view.lanes[number],
                    submission.error or BatchProblem(code=watch.code, blocked=watch.blocked),
                )
        return None

    def _publish(self, now: float) -> None:
        view, final = self._view, self._is_idle
        if view is None:
            self._progress.skip(now, final=final)
            return
        current = view.progress.epoch >= self._epoch and not view.progress.manifest
        reason = self._pause_reason if current else None
        if self._progress.is_due(
            headline := (view.progress.epoch, reason, view.progress.manifest, final), now
        ):
            batches = tuple(
                OpenBatch(
                    role=each.submission.role,
                    state=each.submission.state,
                    id=each.submission.batch or None,
                    requests=each.submission.calls,
                    finished=each.submission.finished,
                    checked_at=None
                    if self._stepping.busy or self.tasks.changed
                    else self.tasks.watches[number].checked_at,
                )
                for number, each in view.open.items()
            )
            fields = {"updated": self._context.wall_clock(), "halt": reason, "batches": batches}
            waiting_for = "" if reason or view.progress.manifest else self._waiting_for(batches, view, now)
            self._progress.write(
                view.progress.model_copy(update={**fields, "waiting_for": waiting_for}),
                headline,
                now,
                final=final,
            )

    def _waiting_for(self, batches: tuple[OpenBatch, ...], view: _StepResult, now: float) -> str:
        if self._stepping.failing:
            return "the store"
        if not self._context.broker.connected:
            return "the broker"
        if not (self._stopping or self._context.fleet.alive(now)):
            return "workers: none is running"
        return waiting_for_batches(batches, view.resting)
