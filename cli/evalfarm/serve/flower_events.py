"""Makes Flower show a failed batch as failed.

To Celery every batch succeeds, because a job's failure is a value that the scheduler handles. And a worker
that is killed sends no event for the batches that it held.
"""

from __future__ import annotations

import re
import time
from typing import Any

from celery import states

WORKER_LOST_SECONDS = 15
# These jobs go back to the scheduler's queue without anything having gone wrong.
_NOT_FAILURES = {"done", "returned", "doubled"}
_OUTCOME = re.compile(r"'(\w+)': [0-9]+")


def with_failures(event: dict[str, Any]) -> dict[str, Any]:
    """A batch's result counts its jobs by outcome. If any of them failed, so did the batch."""
    if event["type"] == "task-succeeded" and set(_OUTCOME.findall(str(event.get("result")))) - _NOT_FAILURES:
        return {**event, "type": "task-failed", "exception": event["result"], "traceback": ""}
    return event


def fail_lost_tasks(state: Any) -> None:
    """Fails the unfinished batches of each worker whose heartbeats have stopped."""
    now = time.time()
    for task in list(state.tasks.data.values()):
        worker = task.worker
        if task.state not in (states.RECEIVED, states.STARTED) or worker is None:
            continue
        if now - max(worker.heartbeats, default=task.timestamp) > WORKER_LOST_SECONDS:
            reason = "The worker stopped reporting. The scheduler sends these jobs again."
            state.event(
                {
                    "type": "task-failed",
                    "uuid": task.uuid,
                    "hostname": worker.hostname,
                    "clock": (task.clock or 0) + 1,
                    "timestamp": task.timestamp,
                    # Celery counts any event as a heartbeat, and this one must not revive the worker.
                    "local_received": None,
                    "exception": reason,
                    "result": "worker lost",
                    "traceback": "",
                }
            )
            worker.active = 0
