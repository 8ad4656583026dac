"""What each attempt in a collected batch means for its job. The rules are those of live calls.

A failure is the job's own only if a request sent after it is answered. So a job's first failure is free, and
the next batch carries a probe. In that batch, a failure costs an attempt if anything was answered.
"""

from __future__ import annotations

from dataclasses import dataclass

from evalfarm_core.model.jobs import PROBE, Attempt
from evalfarm_core.model.orders import Order
from evalfarm_core.protocol.submissions import BatchProblem, Submission
from evalfarm_core.settings.schema import RunSettings
from evalfarm_scheduler.batches.lanes import BatchLane
from evalfarm_scheduler.orders import backoff
from evalfarm_scheduler.orders.lane_health import FAILING_JOBS
from evalfarm_scheduler.orders.served_models import ServedModels
from evalfarm_scheduler.orders.state import Account, Note, OrderTally, arm_of

_OUR_OWN_CODES = ("check_crashed", "damaged_input", "worker_error")


@dataclass
class CollectedBatch:
    """Takes one batch's attempts in their stored order, in which a probe comes before any failure."""

    submission: Submission
    lane: BatchLane
    order: Order
    tally: OrderTally
    served: ServedModels
    run: RunSettings
    counted: bool = False
    failed: Attempt | None = None
    """The first request that the provider failed and that will be sent again."""
    backoff_seconds: float = 0
    _has_probe: bool = False

    @property
    def problem(self) -> BatchProblem:
        """Why none of the batch's attempts counted."""
        if self.submission.failure or self.failed is None:
            return self.submission.failure or BatchProblem(code="batch_expired")
        failed = self.failed
        # One request can be refused for its own content, so only a probe's refusal blocks the lane.
        # The exception is credit: an account that can pay for a probe but for no job has run out.
        is_of_account = failed.episode == PROBE or (failed.code == "quota_exhausted" and self._has_probe)
        blocked = failed.outcome == "blocked" and is_of_account
        return BatchProblem(code=failed.code, blocked=blocked, detail=failed.words)

    def note(self, attempt: Attempt) -> Note:
        """Applies the attempt to the tally, and returns what the journal should hold of it."""
        episode, arm = attempt.episode, arm_of(self.order, attempt)
        self._has_probe |= episode == PROBE
        counts = self.tally.awaits(attempt) and self._counts(attempt, arm) and self.served.accepts(attempt)
        used = self.tally.failures.get(episode, 0) + 1
        allowed = backoff.attempts_allowed(self.run.max_attempts, self.lane.flakiness.share)
        last = counts and attempt.outcome != "done" and (attempt.outcome == "impossible" or used >= allowed)
        if attempt.outcome in ("done", "unusable") and counts:
            self.lane.flakiness.count_result(after_failure=episode in self.lane.failed_episodes)
            self.lane.failed_episodes.discard(episode)
        elif not (attempt.is_answer or attempt.outcome == "returned" or last):
            self.failed = self.failed or attempt
            if self.submission.answered:
                self.lane.failed_episodes.add(episode)
            if counts:
                wait = backoff.seconds_after(used, allowed, self.run.retry_seconds)
                self.backoff_seconds = max(self.backoff_seconds, wait)
        self.counted |= counts
        self.tally.apply(note := Note(attempt=attempt, counts=counts, last=last, arm=arm))
        return note

    def _counts(self, attempt: Attempt, arm: int) -> bool:
        if attempt.is_answer or attempt.code in _OUR_OWN_CODES:
            return True
        if attempt.is_doubtful:
            return self.submission.answered
        if attempt.outcome == "returned" or attempt.code == "quota_exhausted" or attempt.role is None:
            return False
        has_answered = Account(attempt.role, arm) in self.tally.answered
        if attempt.outcome == "impossible":
            # A request that is too large to be submitted even alone can have no probe beside it.
            return self.submission.answered or (has_answered and not self.submission.batch)
        # If many jobs fail and none was ever answered, the fault lies in the run's settings.
        is_own = has_answered or self.submission.calls <= FAILING_JOBS
        return self._has_probe and self.submission.answered and is_own
