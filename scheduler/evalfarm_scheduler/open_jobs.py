"""A job that has no result yet, the states that it passes through, and the calls made for it.

None of this is stored. A new scheduler rebuilds it from the journal and from the workers' heartbeats.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from evalfarm_core.model.jobs import Job
from evalfarm_core.model.roles import Role
from evalfarm_scheduler.pacing.calls import Demand, PacedCall
from evalfarm_scheduler.pacing.endpoints import Endpoint

LOSSES_BEFORE_ISOLATION = 3

JobState = Literal["unjournaled", "ready", "sent", "backing_off", "parked", "lost", "closed"]

TRANSITIONS: dict[JobState, tuple[JobState, ...]] = {
    # The result that it builds on is not durable yet.
    "unjournaled": ("ready", "closed"),
    "ready": ("sent", "closed"),
    "sent": ("ready", "backing_off", "parked", "lost", "closed"),
    # The three below return to "sent" if a heartbeat shows that a worker is running the job after all.
    "backing_off": ("ready", "sent", "closed"),
    # It has failed its last attempt, unless a later call shows that the provider was at fault.
    "parked": ("ready", "sent", "closed"),
    # The store is searched for its result before it is sent again.
    "lost": ("ready", "backing_off", "sent", "closed"),
    # It has a result, or its episode is missing.
    "closed": (),
}


@dataclass(slots=True, eq=False)
class OpenJob:
    """The next job of an unfinished episode. Only its order's `JobQueue` changes it."""

    job: Job
    demand: Demand
    endpoint: Endpoint
    state: JobState = "unjournaled"
    losses: int = 0
    """How many workers were lost while they ran it."""

    @property
    def episode(self) -> int:
        return self.job.episode

    @property
    def is_isolated(self) -> bool:
        """It may be what kills workers, so it runs with no other job of its order."""
        return self.losses >= LOSSES_BEFORE_ISOLATION


@dataclass(frozen=True, slots=True, eq=False)
class SentCall:
    """One attempt in flight."""

    episode: int
    job: OpenJob | None
    """None if another scheduler sent the call and this one has not reached its episode."""
    batch: str
    role: Role | None
    paced: PacedCall
    worst_cost: float
