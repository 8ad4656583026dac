"""Builds a run's document. Every report, page and route starts from it, so none can show a sealed split."""

from __future__ import annotations

from evalfarm_core.api.base import Problem
from evalfarm_core.api.phrases import WAITING_FOR_STORE, run_command
from evalfarm_core.api.runs import (
    ProgressDocument,
    RuleDocument,
    RunDocument,
    SplitDocument,
    Usage,
)
from evalfarm_core.model.cases import SPLITS, Split
from evalfarm_core.model.roles import ExecutionKind, execution_of
from evalfarm_core.protocol.run_control import Progress, by_role, total
from evalfarm_gate.runs import partial, sealing
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.missing import missing_fields
from evalfarm_gate.runs.promotion import no_worse, ratios, repair
from evalfarm_gate.runs.retention import pruning_notes
from evalfarm_gate.runs.savings.report import reused_by, savings_notes, savings_of
from evalfarm_gate.runs.state import Run, Verdict, progress_of
from evalfarm_gate.runs.work import stored_split
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_storage.probe import write_problem

_FIGURES = {
    *("wins", "losses", "ties", "incumbent_score", "candidate_score", "mean_delta", "p_value", "interval"),
    *("finding", "lower_bound", "families_to_settle", "stopped_early", "looks"),
}
_DEFAULT_CAP = RuleDocument(
    reason="default_cap",
    title="No default limit decides",
    passed=False,
    figure="cut replies could change the outcome",
    threshold="max_tokens in the settings",
)
_NO_REPLIES = RuleDocument(
    reason="no_replies",
    title="The actor replied",
    passed=False,
    figure="both replies were empty or filtered in most pairs",
    threshold="a reply in at least half of the pairs",
)
_SILENT_SECONDS = 15
_WHEN_UNTENDED = "a gate and a scheduler; on an embedded farm, `{}`"
_MEASURES: dict[ExecutionKind, str] = {
    "simulated": "Synthetic evidence from a simulated provider: it shows the farm at work, not how a real "
    "model behaves. Human learning is unmeasured.",
    "hosted": "Synthetic evidence: how a hosted model behaved on written cases. "
    "Human learning is unmeasured.",
    "application": "Synthetic evidence: how your application behaved on written cases. "
    "Human learning is unmeasured.",
}


def run_document(run: Run) -> RunDocument:
    spec, state = run.spec, run.state
    progress = progress_of(run)
    ended = state.verdict if state.ended_at else None
    kind = kind_of(spec)
    execution = _execution(run)
    splits = {split: found for split in SPLITS if (found := _split(run, split))}
    savings = savings_of(run, progress)
    document = RunDocument(
        id=run.id,
        project=run.project.name,
        kind=spec.kind,
        status=state.status,
        reasons=list(run.project.store.get(ended, Verdict).reasons) if ended else [],
        activated=state.activated,
        error=Problem(code=state.error.code, message=state.error.message) if state.error else None,
        evidence="synthetic",
        execution=execution,
        human_learning="unmeasured",
        measures=_MEASURES[execution],
        diagnostic=False,
        gated=kind.gated,
        policy=spec.policy,
        goal=spec.goal,
        margin=spec.margin,
        partial=spec.partial,
        where=list(spec.where),
        pack=spec.pack,
        repeats=spec.repeats,
        incumbent=spec.incumbent,
        candidate=kind.candidate(run),
        generation=spec.generation,
        splits=splits,
        notes=[
            *partial.notes(spec),
            *_warnings(splits),
            *spec.warnings,
            *pruning_notes(run),
            *kind.notes(run),
            *no_worse.notes(run),
            *repair.notes(run),
            *savings_notes(run, savings, progress),
        ],
        validation_only=spec.single_try is not None,
        summed_change=no_worse.summed_change(run),
        repairable=repair.is_repairable(run),
        repaired_verdicts=list(state.repaired_verdicts),
        usage=_usage(run, progress),
        savings=savings,
        batch=spec.batch,
        open_batches=list(progress.batches) if progress else [],
        caps=state.caps,
        progress=None if state.ended_at else _progress(run, progress),
        created_by=spec.by,
        created_at=spec.at,
        ended_at=state.ended_at,
        labels=spec.run_labels,
        pruned_at=state.pruned.at if state.pruned else None,
    )
    return document.model_copy(update=kind.describe(run))


def _execution(run: Run) -> ExecutionKind:
    """One simulated arm makes the whole run simulated."""
    judge = run.spec.models.get("judge")
    actors = [model for role, model in run.spec.called() if role == "actor"]
    actors = actors or [run.spec.models.get("actor") or run.spec.models["judge"]]
    found = [execution_of(actor, judge) for actor in actors]
    return "simulated" if "simulated" in found else found[-1]


def _split(run: Run, split: Split) -> SplitDocument | None:
    stage, report = run.stage(split), run.split_report(split)
    if stage is None or report is None or report.undecided:
        return None
    sealed = sealing.is_sealed(run, split)
    report = sealing.aggregates(report) if sealed else report
    decision = report.decision
    return SplitDocument(
        **missing_fields(report.expected, report.gaps),
        **(decision.model_dump(include=_FIGURES) if decision else {}),
        families=report.families,
        sealed=sealed,
        score=report.arms[0].score if len(report.arms) == 1 else None,
        reasons=list(report.reasons),
        rules=[] if split == "train" else _rules(run, split, report),
        notes=list(decision.notes) if decision else [],
        candidates_seen=stage.candidates_seen,
        drawn_from=stored_split(run, split).families
        if split == "holdout" and run.spec.holdout_families
        else None,
        confirmation_episodes=report.confirmation_episodes,
        unscored_episodes=report.unscored_episodes,
        warnings=list(report.warnings),
        length=report.length,
        unstable_cases=report.unstable_cases,
        most_unstable=list(report.most_unstable),
        arms=list(report.arms),
        actor_models=list(report.actor_models),
        judge_models=list(report.judge_models),
        criteria=list(report.criteria),
        worst_families=list(decision.by_family) if decision else [],
        weakest_families=list(report.weakest),
    )


def _warnings(splits: dict[Split, SplitDocument]) -> list[str]:
    return [f"Warning ({name}): {each.message}" for name, split in splits.items() for each in split.warnings]


def _rules(run: Run, split: Split, report: SplitReport) -> list[RuleDocument]:
    episodes = report.expected + report.confirmation_episodes
    changed = "model_changed" in report.reasons
    served = _served(report)
    if changed and split == "holdout" and (validation := run.split_report("validation")):
        served += f". On validation: {_served(validation)}"
    return [
        RuleDocument(
            reason="missing_evidence",
            title="Nothing missing",
            passed=not report.gaps.count,
            figure=f"{episodes - report.gaps.count:,} of {episodes:,} judged",
            threshold="all",
        ),
        RuleDocument(
            reason="model_changed",
            title="Same models throughout",
            passed=not changed,
            figure=served if changed else "unchanged",
            threshold="one actor on each arm, one judge"
            if run.spec.candidate_actor
            else "one actor, one judge",
        ),
        *(rule for rule in (_DEFAULT_CAP, _NO_REPLIES) if rule.reason in report.reasons),
        *(RuleDocument(**rule.model_dump()) for rule in (report.decision.rules if report.decision else ())),
        *ratios.rules(run.spec, report),
    ]


def _served(report: SplitReport) -> str:
    actors = [(arm.name, arm.served) for arm in report.arms if arm.served] or [("actor", report.actor_models)]
    return "; ".join(
        f"{who} {', '.join(names)}" for who, names in (*actors, ("judge", report.judge_models)) if names
    )


def _usage(run: Run, progress: Progress | None) -> Usage:
    spends = [stage.spend for stage in run.state.stages]
    if progress:
        spends[-1] = progress.spend
    called = {role for role, _ in run.spec.called()}
    roles = {role: spend for role, spend in by_role(spends).items() if role in called}
    whole = total(roles.values())
    return Usage(
        calls=whole.calls,
        input_tokens=whole.input_tokens,
        output_tokens=whole.output_tokens,
        cost=whole.cost if roles else None,
        unsure_calls=whole.unsure_calls,
        unsure_cost=whole.unsure_cost,
        by_role=roles,
        reused=reused.replies if (reused := reused_by(run)) else 0,
        cached_tokens=whole.cached_tokens,
    )


def _progress(run: Run, progress: Progress | None) -> ProgressDocument:
    state = run.state
    stage = state.stages[-1].name if state.stages else None
    untended = _is_untended(run, progress)
    waiting_for = _WHEN_UNTENDED.format(_resume(run)) if untended else _waiting_for(run, progress)
    # On a full disk nothing can record that it is stuck, so the reader has to find out.
    if untended and (problem := write_problem(run.project.farm.backend)):
        waiting_for = f"{WAITING_FOR_STORE}. {problem}"
    if progress is None:
        return ProgressDocument(stage=stage, waiting_for=waiting_for, untended=untended)
    rate = progress.episodes_per_second if state.status == "running" and not untended else 0
    left = progress.expected - progress.finished - progress.missing
    return ProgressDocument(
        **progress.model_dump(include={"expected", "finished", "missing", "in_flight", "pools"}),
        stage=stage,
        episodes_per_second=rate,
        seconds_left=left / rate if rate else None,
        waiting_for=waiting_for,
        untended=untended,
    )


def _is_untended(run: Run, progress: Progress | None) -> bool:
    last_update = max(run.state.changed, progress.updated if progress else 0)
    working = run.state.status == "running" and not run.state.queued_behind
    return working and run.project.farm.clock() - last_update > _SILENT_SECONDS


def _waiting_for(run: Run, progress: Progress | None) -> str:
    if run.state.status == "paused":
        return f"`{_resume(run)}`"
    if run.state.queued_behind:
        return f"run {run.state.queued_behind} to finish its holdout"
    if run.state.assignment is None or (progress and progress.manifest and progress.epoch == run.state.epoch):
        return "the gate"
    if progress is None or progress.epoch != run.state.epoch:
        return "the scheduler"
    return progress.waiting_for


def _resume(run: Run) -> str:
    return run_command("resume", run.id, run.project.name)
