"""What the run index holds about a run: enough to filter it, count it and plot it without reading it."""

from __future__ import annotations

from datetime import datetime

from evalfarm_core.errors import Damaged
from evalfarm_core.model.roles import execution_of
from evalfarm_core.protocol.run_control import total
from evalfarm_core.records import Record, canonical_json, digest_of, short
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.state import Run, find_run

_HOW_IT_GRADES = {"name", "max_tokens", "temperature", "options", "prompt"}


class BenchSummary(Record):
    """A finished `teaching-bench` of the revision that was then active. Digests are in their short form."""

    split: str
    revision: str
    judge: str
    """Stands for the judge and the simulated learner: their names, parameters and prompts."""
    repeats: int
    execution: str
    actor_models: tuple[str, ...]
    judge_models: tuple[str, ...]
    score: float | None = None
    cost: float | None = None
    latency: float | None = None
    partial: bool = False
    reused: bool = False


class RunSummary(Record):
    id: str
    kind: str
    status: str
    """`damaged` if the run cannot be read. Its kind is then `unknown`."""
    labels: dict[str, str] = {}
    ended_at: datetime | None = None
    pruned: bool = False
    """True once pruning has deleted all that it will."""
    bench: BenchSummary | None = None


def read_summary(project: Project, run_id: str) -> RunSummary | None:
    try:
        if (run := find_run(project, run_id)) is None:
            return None
        return RunSummary(
            id=run.id,
            kind=run.spec.kind,
            status=run.state.status,
            labels=run.spec.run_labels,
            ended_at=run.state.ended_at,
            pruned=bool(run.state.pruned and run.state.pruned.finished),
            bench=_bench(run),
        )
    except Damaged:
        return RunSummary(id=run_id, kind="unknown", status="damaged")


def _bench(run: Run) -> BenchSummary | None:
    spec = run.spec
    if not (kind_of(spec).makes_a_trend and spec.incumbent and run.state.ended_at) or spec.candidate:
        return None
    if (report := run.split_report("train")) is None:
        return None
    graders = {
        role: model.model_dump(mode="json", include=_HOW_IT_GRADES)
        for role, model in spec.models.items()
        if role != "actor"
    }
    return BenchSummary(
        split=short(spec.splits["train"]),
        revision=short(spec.incumbent),
        judge=short(digest_of(canonical_json(graders))),
        repeats=spec.repeats,
        execution=execution_of(spec.models["actor"], spec.models.get("judge")),
        actor_models=report.actor_models,
        judge_models=report.judge_models,
        score=report.arms[0].score,
        latency=report.arms[0].latency_p95,
        partial=spec.partial,
        reused=any(stage.reused and stage.reused.replies for stage in run.current_stages),
        cost=total(spend for stage in run.state.stages for spend in stage.spend.values()).cost,
    )
