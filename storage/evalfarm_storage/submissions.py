"""Where an order's batch submissions are kept, and the index of the orders that have open ones."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal

from evalfarm_core.errors import Damaged
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.submissions import JobList, Submission
from evalfarm_core.records import Digest, Stored
from evalfarm_storage.backend import Backend
from evalfarm_storage.store import FARM, Held, Store

_INDEX = "open-batches"


class OpenBatches(Stored):
    """Written before an order's first submission, and deleted once all are closed.

    A paused or cancelled run leaves the index of open runs, but its batches must still be collected.
    """

    format: Literal["open-batches/1"] = "open-batches/1"
    order: OrderName


class Submissions:
    """Numbered from 0 without gaps, so of two schedulers that plan the same number only one succeeds."""

    def __init__(self, backend: Backend, order: OrderName) -> None:
        self._store, self._farm = Store(backend, order.project), Store(backend, FARM)
        self._order = order
        self._folder = f"batches/{order.run}/{order.number}"
        self._under = f"runs/{order.run}/batches/{order.number}"
        self._index_ref = f"{_INDEX}/{order.project}.{order.run}.{order.number}"

    def count(self) -> int:
        return sum(1 for _ in self._store.ref_names(self._folder))

    def read(self, number: int) -> Held[Submission] | None:
        return self._store.read_ref(f"{self._folder}/{number:06}", Submission)

    def swap(self, number: int, held: Held[Submission] | None, value: Submission) -> bool:
        return self._store.swap_ref(f"{self._folder}/{number:06}", held, value)

    def put_jobs(self, jobs: JobList) -> Digest:
        return self._store.put(jobs, self._under)

    def jobs(self, submission: Submission) -> JobList:
        return self._store.get(submission.jobs, JobList, self._under)

    def mark_open(self) -> None:
        self._farm.update_ref(self._index_ref, OpenBatches, lambda _: OpenBatches(order=self._order))

    def mark_closed(self) -> None:
        self._farm.delete_ref(self._index_ref)


def orders_with_open_batches(backend: Backend, only: tuple[str, str] | None = None) -> list[OrderName]:
    """`only` is a project and a run."""
    farm, found = Store(backend, FARM), []
    for name in farm.ref_names(_INDEX):
        # `verify` reports a damaged entry. It must not keep the other orders from being collected.
        with suppress(Damaged):
            if only in (None, tuple(name.split(".")[:2])) and (
                held := farm.read_ref(f"{_INDEX}/{name}", OpenBatches)
            ):
                found.append(held.value.order)
    return found
