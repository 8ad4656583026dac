"""Past runs as evidence about each revision. Only runs with the same pack and models are averaged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from evalfarm_core.api.bench import BehaviourSummary, RunScore
from evalfarm_core.api.runs import RunDocument
from evalfarm_core.model.cases import Split
from evalfarm_core.model.roles import ExecutionKind, Model
from evalfarm_core.records import canonical_bytes
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.state import Run, load_run, run_ids
from evalfarm_gate.runs.view import run_document
from evalfarm_storage.prefetch import prefetched

_SCORED = ("completed", "accepted", "rejected")
_RUNS_LISTED = 20
# Release 0.1.0 froze none of these, and its runs belong with later ones of the same settings.
_NO_PART_OF_THE_SETUP = {
    name: Model.model_fields[name].default
    for name in ("prices", "batch", "default_cap", "served_as", "traits", "form")
}


class _Alike(NamedTuple):
    revision: str | None
    execution: ExecutionKind
    pack: str
    split: Split | None
    actor: str
    judge: str | None
    setup: tuple[bytes, ...]
    """The frozen sampling and prompts: a score at another temperature is another measurement."""


class Behaviour(NamedTuple):
    runs: int
    diagnostic_runs: int
    by_revision: dict[str | None, dict[ExecutionKind, list[BehaviourSummary]]]


def behaviour(project: Project) -> Behaviour:
    def read(run_id: str) -> list[tuple[_Alike, RunScore]]:
        return list(_scores(load_run(project, run_id)))

    runs = list(prefetched(read, run_ids(project), ahead=8))
    groups = defaultdict[_Alike, list[RunScore]](list)
    for scores in runs:
        for alike, score in scores:
            groups[alike].append(score)
    found: dict[str | None, dict[ExecutionKind, list[BehaviourSummary]]] = {}
    for alike, members in groups.items():
        found.setdefault(alike.revision, {}).setdefault(alike.execution, []).append(_summary(alike, members))
    return Behaviour(sum(map(bool, runs)), runs.count([]), found)


def _scores(run: Run) -> Iterator[tuple[_Alike, RunScore]]:
    """From the run's document, which has already sealed what must be."""
    document, models = run_document(run), run.spec.models
    if document.diagnostic or document.partial:
        return
    asked_judge = models["judge"].name if "judge" in models else None
    for split, revision, score in _arms(document):
        served = document.splits[split] if split else None
        asked = run.spec.actor_of(revision) if revision else models["actor"]
        called = (asked, *filter(None, (models.get("judge"), models.get("learner"))))
        setup = tuple(canonical_bytes(each.model_copy(update=_NO_PART_OF_THE_SETUP)) for each in called)
        own = [arm.served for arm in served.arms if arm.revision == revision] if served else []
        actor = ", ".join(own[0] if own else served.actor_models if served else ()) or asked.name
        judge = ", ".join(served.judge_models if served else ()) or asked_judge
        alike = _Alike(revision, document.execution, document.pack, split, actor, judge, setup)
        counted = score if document.status in _SCORED else None
        yield alike, RunScore(id=document.id, kind=document.kind, status=document.status, score=counted)


def _arms(run: RunDocument) -> Iterator[tuple[Split | None, str | None, float | None]]:
    benched = run.incumbent if run.gated and "train" in run.splits else run.candidate or run.incumbent
    if not run.splits:
        yield None, benched, None
    for name, split in run.splits.items():
        if name == "train":
            yield name, benched, split.score
        else:
            yield name, run.incumbent, split.incumbent_score
            yield name, run.candidate, split.candidate_score


def _summary(alike: _Alike, runs: list[RunScore]) -> BehaviourSummary:
    scores = [run.score for run in runs if run.score is not None]
    return BehaviourSummary(
        pack=alike.pack,
        split=alike.split,
        actor=alike.actor,
        judge=alike.judge,
        runs=len(runs),
        scored_runs=len(scores),
        mean_score=fmean(scores) if scores else None,
        latest_runs=runs[:_RUNS_LISTED],
    )
