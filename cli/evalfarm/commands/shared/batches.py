"""Submits or cancels a run's provider batches before an embedded command exits, since nothing else will."""

from __future__ import annotations

import time
from datetime import UTC, datetime

from evalfarm.client import runs
from evalfarm.embedded.reach import Reached
from evalfarm_core.api.runs import RunDocument

_POLL_SECONDS = 0.1
_CANCEL_SECONDS = 20
_STUCK_SECONDS = 30


def hand_over(farm: Reached, run: RunDocument) -> RunDocument:
    """For `--detach`: collect what is ready and submit what can go, until all that is left is to wait."""
    if not (farm.embedded and run.batch and run.status == "running"):
        return run
    started = datetime.now(UTC)
    with farm.driving(run.id):
        idle_since = time.monotonic()
        while run.status == "running" and time.monotonic() - idle_since < _STUCK_SECONDS:
            time.sleep(_POLL_SECONDS)
            before, run = run, runs.fetch(farm.gate, run.id)
            at_provider = [
                batch.state in ("creating", "submitted")
                and batch.checked_at is not None
                and batch.checked_at > started
                for batch in run.open_batches
            ]
            if at_provider and all(at_provider):
                break
            if run.open_batches != before.open_batches or any(
                each.state == "planned" for each in run.open_batches
            ):
                idle_since = time.monotonic()
    return runs.fetch(farm.gate, run.id)


def cancel_batches(farm: Reached, run: RunDocument) -> RunDocument:
    """A provider may take minutes to cancel. The run's notes then say that the command must be repeated."""
    if farm.local is None or not (farm.embedded and run.batch):
        return run
    from evalfarm_storage.submissions import orders_with_open_batches

    deadline = time.monotonic() + _CANCEL_SECONDS
    with farm.driving(run.id):
        while (
            orders_with_open_batches(farm.local.backend, (run.project, run.id))
            and time.monotonic() < deadline
        ):
            time.sleep(_POLL_SECONDS)
    return runs.fetch(farm.gate, run.id)
