"""Store work that runs beside the scheduler, so that a slow store never holds up pacing."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from evalfarm_core.errors import Unreachable

T = TypeVar("T")
R = TypeVar("R")

_RETRY_SECONDS = 0.25
_log = logging.getLogger(__name__)


class Executor(Protocol):
    """Runs the work at once or later, on any thread. `concurrent.futures.Executor` is one."""

    def submit(self, work: Callable[[], T], /) -> Future[T]: ...


class ReadMany(Protocol):
    """`map`, or something that gives the same results sooner."""

    def __call__(self, read: Callable[[T], R], names: Iterable[T], /) -> Iterator[R]: ...


class BackgroundTask:
    """One piece of work at a time. It is retried while the store is unavailable, so it must be idempotent."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._task: tuple[Callable[[], Any], Callable[[Any], None]] | None = None
        self._future: Future[Any] | None = None
        self._retry_at = 0.0
        self.failing = False

    @property
    def busy(self) -> bool:
        return self._task is not None

    def start(self, work: Callable[[], T], then: Callable[[T], None] = lambda _: None) -> None:
        """`work` may run on another thread. `then` runs within a later `poll`."""
        self._task = work, then
        self._future = self._executor.submit(work)

    def poll(self, now: float) -> None:
        """Raises what the work raised, other than `Unreachable`."""
        if self._task is None:
            return
        work, then = self._task
        if self._future is None:
            if now >= self._retry_at:
                self._future = self._executor.submit(work)
        elif self._future.done():
            future, self._future = self._future, None
            if isinstance(error := future.exception(), Unreachable):
                if not self.failing:
                    _log.warning("store_unreachable", extra={"reason": error.message})
                self.failing, self._retry_at = True, now + _RETRY_SECONDS
            else:
                self._task, self.failing = None, False
                then(future.result())
