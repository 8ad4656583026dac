"""What an order has learned about sending batches to one model: how much fits, and when to try again."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from evalfarm_core.model.roles import Model, Role
from evalfarm_core.protocol.submissions import BatchProblem, Submission
from evalfarm_scheduler.pacing.stats import Flakiness

MAX_REQUESTS = 5_000
"""A tenth of what OpenAI allows. Workers can then share a large order, each in bounded memory."""
MAX_SIZE = 32 * 2**20

_LONGEST_REST_SECONDS = 600
_QUEUE_SECONDS = 24 * 3600
_SETBACKS_BEFORE_PAUSE = 3
_QUEUE_IS_FULL = ("batch_queue_full", "rate_limited")


@dataclass(eq=False)
class BatchLane:
    """The jobs of one role and model. Sizes are sums of `Step.size`."""

    role: Role | None
    model: Model | None
    batch_size: float = MAX_SIZE
    queue_size: float = math.inf
    """The most that its open batches may hold together. No API announces this, so refusals teach it."""
    adapted: dict[str, Any] = field(default_factory=dict)
    wants_probe: bool = False
    """Requests have failed, so the next batch needs one that shows whether the provider answers at all."""
    flakiness: Flakiness = field(default_factory=Flakiness)
    failed_episodes: set[int] = field(default_factory=set)
    """The episodes whose present job failed in a batch in which others were answered."""
    rest_until: float = -math.inf
    problem: BatchProblem | None = None
    """Why the latest batch came to nothing."""
    _setbacks: int = 0
    _failing_since: float = 0.0

    @property
    def waits_for_queue(self) -> bool:
        return self.problem is not None and self.problem.code in _QUEUE_IS_FULL

    def succeeded(self) -> None:
        self.queue_size *= 1.25
        self.start_afresh()

    def start_afresh(self) -> None:
        self.problem, self._setbacks, self.rest_until = None, 0, -math.inf

    def failed(
        self, submission: Submission, problem: BatchProblem, queued: int, poll_seconds: float, now: float
    ) -> None:
        """`queued` is the size of the lane's other open batches."""
        if problem.code == "batch_too_large":
            self.batch_size = min(self.batch_size, submission.size / 2)
            # One request must be able to go alone, to show that it is too large by itself.
            self.wants_probe = False
            return
        if problem.code in _QUEUE_IS_FULL:
            self.queue_size = min(self.queue_size, max(queued, submission.size / 2))
        if self.problem is None:
            self._failing_since = now
        self.problem = problem
        self.rest_until = now + min(_LONGEST_REST_SECONDS, poll_seconds * 2 ** min(self._setbacks, 20))
        self._setbacks += 1

    def is_hopeless(self, outage_seconds: float, now: float) -> bool:
        """A queue that others have filled empties within a day, so it is given that long."""
        if self.problem is None:
            return False
        limit = _QUEUE_SECONDS if self.waits_for_queue else outage_seconds
        return self.problem.blocked or (
            self._setbacks >= _SETBACKS_BEFORE_PAUSE and now - self._failing_since >= limit
        )
