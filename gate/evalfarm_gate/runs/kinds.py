"""The course of each kind of run: given the stages so far, which order comes next, or what the verdict is.

Nothing here changes anything, so `verify` can walk a stored run through it again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from evalfarm_core.errors import Damaged
from evalfarm_core.model.cases import Split
from evalfarm_core.model.orders import Arm, Order, Part
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Role
from evalfarm_core.records import Digest, canonical_bytes
from evalfarm_gate.improve.advice import AdviceReport
from evalfarm_gate.improve.briefing import write_brief
from evalfarm_gate.project.packs import StoredSplit, cases_of, store_cases
from evalfarm_gate.runs.state import Decided, Kind, Run, StageName, Verdict
from evalfarm_gate.scoring.calibration import CalibrationReport, Labels
from evalfarm_gate.scoring.episodes import Episodes
from evalfarm_gate.scoring.reports import SplitReport

_MISSING = ("missing_evidence",)
_CONFIRMATION: dict[Split, StageName] = {
    "validation": "validation-confirmation",
    "holdout": "holdout-confirmation",
}


class Begin(NamedTuple):
    stage: StageName
    order: Callable[[], Order]
    """Made on demand, since it may read what the stage before has just taught the project."""


def next_move(run: Run) -> Begin | Verdict:
    """Every stage of the run so far must have its report."""
    return _COURSES[run.spec.kind](run)


def candidate_of(run: Run) -> Digest | None:
    proposal = run.report("propose", AdviceReport)
    return proposal.candidate if proposal else run.spec.candidate


def _bench(run: Run) -> Begin | Verdict:
    spec = run.spec
    report = run.report("train", SplitReport)
    if report is None:
        only = (
            _arm(run, "candidate", spec.candidate)
            if spec.candidate
            else _arm(run, "incumbent", spec.incumbent)
        )
        return Begin("train", lambda: _cases_order(run, "train", spec.variants or (only,)))
    return _verdict(run, "invalid" if report.invalid else "completed", report.reasons)


def _test(run: Run, split: Literal["validation", "holdout"]) -> Begin | Verdict:
    arms = (_arm(run, "incumbent", run.spec.incumbent), _arm(run, "candidate", candidate_of(run)))
    report = run.split_report(split)
    if report is None:
        return Begin(split, lambda: _cases_order(run, split, arms))
    if report.confirm:
        return Begin(_CONFIRMATION[split], lambda: _cases_order(run, split, arms, report.confirm))
    status: Decided = "invalid" if report.invalid else "rejected" if report.reasons else "accepted"
    return _verdict(run, status, report.reasons)


def _promote(run: Run) -> Begin | Verdict:
    move = _test(run, "validation")
    return _test(run, "holdout") if isinstance(move, Verdict) and move.status == "accepted" else move


def _improve(run: Run) -> Begin | Verdict:
    move = _bench(run)
    training = run.report("train", SplitReport)
    if training is None or training.invalid or training.arms[0].score == 1:
        return move
    stages: tuple[Literal["maintain", "propose"], ...] = ("maintain", "propose")
    for stage in stages:
        advice = run.report(stage, AdviceReport)
        if advice is None:
            return Begin(stage, partial(_advice_order, run, stage, training))
        if advice.gaps.count:
            return _verdict(run, "invalid", _MISSING)
    return _promote(run)


def _calibrate(run: Run) -> Begin | Verdict:
    report = run.report("calibration", CalibrationReport)
    if report is None:
        parts = run.project.store.get(required(run.spec.labels), Labels).parts
        return Begin("calibration", lambda: _order(run, "replies", parts, (), {"judge"}))
    return _verdict(run, "invalid", _MISSING) if report.gaps.count else _verdict(run, "completed", ())


_COURSES: dict[Kind, Callable[[Run], Begin | Verdict]] = {
    "teaching-bench": _bench,
    "sweep": _bench,
    "compare": lambda run: _test(run, "validation"),
    "promote": _promote,
    "auto-improve": _improve,
    "calibrate": _calibrate,
}


def required(digest: Digest | None) -> Digest:
    if digest is None:
        raise Damaged("A run's record lacks something that its kind needs. Run `evalfarm verify`.")
    return digest


def _arm(run: Run, name: str, revision: Digest | None) -> Arm:
    return Arm(name=name, revision=required(revision), actor=run.spec.models["actor"])


def _verdict(run: Run, status: Decided, reasons: tuple[str, ...]) -> Verdict:
    reports = tuple(required(stage.report) for stage in run.state.stages)
    return Verdict(
        spec=run.state.spec, status=status, reasons=reasons, candidate=candidate_of(run), reports=reports
    )


def _order(
    run: Run,
    kind: Literal["cases", "replies", "maintain", "propose"],
    parts: tuple[Part, ...],
    arms: tuple[Arm, ...],
    roles: set[Role],
) -> Order:
    models = {role: model for role, model in run.spec.models.items() if role in roles - {"actor"}}
    return Order(run=run.id, number=len(run.state.stages), kind=kind, parts=parts, arms=arms, models=models)


def _cases_order(run: Run, name: Split, arms: tuple[Arm, ...], only: dict[str, int] | None = None) -> Order:
    """The whole split, or `only` these families, each with its own number of repeats."""
    store = run.project.store
    split = store.get(run.spec.splits[name], StoredSplit)
    if only is None:
        parts = [part.model_copy(update={"repeats": run.spec.repeats}) for part in split.parts]
    else:
        lines = defaultdict(list)
        for case in cases_of(store, split.parts):
            if repeats := only.get(split.family_of(case)):
                lines[repeats].append(canonical_bytes(case))
        parts = [part for repeats in sorted(lines) for part in store_cases(store, lines[repeats], repeats)]
    return _order(run, "cases", tuple(parts), arms, set(split.roles))


def _advice_order(run: Run, kind: Literal["maintain", "propose"], training: SplitReport) -> Order:
    store = run.project.store
    incumbent = store.get(required(run.spec.incumbent), Revision)
    brief = write_brief(run, incumbent, Episodes(store, run.state.stages[0].order, training))
    role: Role = "maintainer" if kind == "maintain" else "proposer"
    return _order(run, kind, (Part(source=store.put(brief), count=1),), (), {role})
