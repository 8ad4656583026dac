"""What a run has saved, as figures and as sentences."""

from __future__ import annotations

from collections.abc import Iterator

from evalfarm_core.api.phrases import count, duration, money
from evalfarm_core.api.runs import Savings
from evalfarm_core.model.usage import BATCH_PRICE
from evalfarm_core.protocol.run_control import Progress, total
from evalfarm_gate.runs.state import Reused, Run


def reused_by(run: Run) -> Reused | None:
    looks = [stage.reused for stage in run.current_stages if stage.reused]
    if not looks:
        return None
    costs = [look.cost for look in looks]
    return Reused(
        replies=sum(look.replies for look in looks),
        judgments=sum(look.judgments for look in looks),
        oldest_at=min(filter(None, (look.oldest_at for look in looks)), default=None),
        runs=tuple(sorted({source for look in looks for source in look.runs})),
        calls=sum(look.calls for look in looks),
        cost=None if None in costs else sum(filter(None, costs)),
    )


def savings_of(run: Run, progress: Progress | None) -> Savings:
    """Each is what that saving took off the cost that the others left."""
    stages = [stage.spend for stage in run.state.stages]
    spent = total(
        each for spend in ([*stages[:-1], progress.spend] if progress else stages) for each in spend.values()
    )
    batch = spent.cost * (1 / BATCH_PRICE - 1) if run.spec.batch and spent.cost is not None else None
    return Savings(reuse=reused_by(run), batch=batch, caching=spent.cache_saving or None)


def savings_notes(run: Run, savings: Savings, progress: Progress | None) -> Iterator[str]:
    if any(stage.superseded for stage in run.state.stages):
        yield "The provider has changed the model that it serves, so older results were run again."
    if (reuse := savings.reuse) and reuse.oldest_at:
        age = duration(max(0, (run.spec.at - reuse.oldest_at).total_seconds()))
        cost = f" and {money(reuse.cost)}" if reuse.cost else ""
        yield (
            f"Reused {count(reuse.replies, 'reply')} and {count(reuse.judgments, 'judgment')} "
            f"from {count(len(reuse.runs), 'earlier run')}, up to {age} old. "
            f"That saved {count(reuse.calls, 'call')}{cost}."
        )
    elif reuse:
        yield f"Nothing was reused: no run of the last {run.spec.reuse_hours:g} h had the same episodes."
    if savings.batch and run.spec.policy == "sequential" and "validation" in run.spec.splits:
        yield (
            f"The batch API saved {money(savings.batch)} on these calls. A live run takes smaller looks, "
            "and may have needed fewer."
        )
    elif savings.batch:
        yield f"The batch API saved {money(savings.batch)}."
    if savings.caching:
        effect = "saved" if savings.caching > 0 else "cost an extra"
        yield f"Prompt caching {effect} {money(abs(savings.caching))}."
    if run.spec.batch and "holdout" in run.spec.splits:
        yield (
            "By batch, the provider stores a holdout's text until the farm has collected and deleted the "
            "batch, and its own retention terms apply after that."
        )
    if progress and progress.batches and run.state.status != "running":
        many = count(len(progress.batches), "batch")
        if run.state.status == "paused":
            yield f"Still at the provider, and billed: {many}. Resuming the run collects the results."
        else:
            yield (
                f"Still to be cancelled and deleted at the provider: {many}. A scheduler does that; on an "
                f"embedded farm, run `evalfarm runs cancel {run.id}` again in a few minutes."
            )
