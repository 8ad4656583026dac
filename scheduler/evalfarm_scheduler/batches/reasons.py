"""What an order that goes by batch is waiting for, and why it pauses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from evalfarm_core.model.failure_codes import describe
from evalfarm_core.protocol.run_control import OpenBatch, PauseReason
from evalfarm_core.protocol.submissions import BatchProblem
from evalfarm_scheduler.batches.lanes import BatchLane


def pause_reason(lane: BatchLane, problem: BatchProblem) -> PauseReason:
    role, model = problem.model or (lane.role, lane.model)
    where = f" at [providers.{model.provider}]" if model else ""
    then = (
        ""
        if problem.code in ("no_batch_api", "batch_not_found")
        else " Resume the run when that is put right."
    )
    cause = describe(problem.code, role)
    words = f" It said: {problem.detail}" if problem.detail else ""
    code = problem.code if problem.blocked else "provider_unavailable"
    return PauseReason(
        code="damaged" if problem.code == "damaged_input" else code,
        message=f"The {role or 'check'}'s batches{where} cannot go on: {cause}.{words}{then}",
    )


def waiting_for_batches(batches: Sequence[OpenBatch], lanes: Sequence[BatchLane]) -> str:
    if any(batch.state == "creating" for batch in batches):
        return "the provider to confirm a new batch"
    if running := [batch for batch in batches if batch.state == "submitted"]:
        roles = Counter[str]()
        for batch in running:
            roles[str(batch.role)] += batch.requests
        held = " and ".join(f"{count:,} {role}" for role, count in roles.items())
        done = sum(batch.finished for batch in running)
        many = "a batch" if len(running) == 1 else f"{len(running)} batches"
        so_far = f" ({done:,} done)" if done else ""
        return f"the provider to finish {many} of {held} requests{so_far}, which can take 24 h"
    if any(batch.state == "planned" for batch in batches):
        return "a worker to submit a batch"
    for lane in lanes:
        if lane.waits_for_queue:
            return f"room in the provider's batch queue for the {lane.role}"
        if lane.problem:
            return f"another try at the {lane.role}'s batch: {describe(lane.problem.code, lane.role)}"
    return "the batches' files to be deleted" if batches else "the next batch to be planned"
