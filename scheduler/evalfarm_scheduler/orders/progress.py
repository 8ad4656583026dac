"""Keeps an order's `Progress` in the store fresh, without writing more often than anyone reads."""

from __future__ import annotations

import logging
import math
from contextlib import suppress
from functools import partial

from evalfarm_core.errors import Damaged
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import Progress
from evalfarm_scheduler.runtime.background import BackgroundTask, Executor
from evalfarm_storage.open_runs import progress_ref
from evalfarm_storage.store import Store

_CHANGE_SECONDS = 0.5
_RENEW_SECONDS = 2.0
_log = logging.getLogger(__name__)


class ProgressWriter:
    def __init__(self, store: Store, name: OrderName, executor: Executor) -> None:
        self._store = store
        self._ref = progress_ref(name.run, name.number)
        self._previous = progress_ref(name.run, name.number - 1) if name.number else None
        self._task = BackgroundTask(executor)
        self._last: Progress | None = None
        self._headline: object = None
        self._looked = self._written = -math.inf
        self._final = False

    @property
    def is_final(self) -> bool:
        return self._final and not self._task.busy

    def read(self) -> Progress | None:
        """Waits for the store."""
        try:
            held = self._store.read_ref(self._ref, Progress)
        except Damaged:
            # It only repeats what the journal says.
            self._store.delete_ref(self._ref)
            return None
        return held.value if held else None

    def served_before(self) -> dict[str, str]:
        """The model names that the run's earlier orders saw. Waits for the store."""
        with suppress(Damaged):  # The gate compares the names again before any verdict.
            if self._previous and (held := self._store.read_ref(self._previous, Progress)):
                return held.value.served
        return {}

    def is_due(self, headline: object, now: float) -> bool:
        """A change of `headline` is written at once, and any other change after a short delay."""
        self._poll(now)
        if headline != self._headline:
            self._final = False
        return not self._task.busy and (headline != self._headline or now - self._looked >= _CHANGE_SECONDS)

    def write(self, progress: Progress, headline: object, now: float, *, final: bool) -> None:
        same = self._last is not None and progress == self._last.model_copy(
            update={"updated": progress.updated}
        )
        self._headline, self._looked, self._final = headline, now, final
        if not same or now - self._written >= _RENEW_SECONDS:
            self._last, self._written = progress, now
            self._task.start(partial(self._put, progress))

    def skip(self, now: float, *, final: bool) -> None:
        self._poll(now)
        self._headline, self._final = None, final

    def _poll(self, now: float) -> None:
        try:
            self._task.poll(now)
        except Exception:
            _log.exception("progress_not_written", extra={"ref": self._ref})

    def _put(self, progress: Progress) -> None:
        def merged(stored: Progress | None) -> Progress:
            if stored is None:
                return progress
            if stored.epoch > progress.epoch:
                return stored
            if progress.halt and not progress.expected:
                # The order could not be read, which undoes nothing that was done and spent.
                fields = {"epoch": progress.epoch, "updated": progress.updated, "halt": progress.halt}
                return stored.model_copy(
                    update={**fields, "in_flight": 0, "waiting_for": "", "manifest": None}
                )
            return progress

        try:
            self._store.update_ref(self._ref, Progress, merged)
        except Damaged:
            self._store.delete_ref(self._ref)
            self._store.update_ref(self._ref, Progress, merged)
