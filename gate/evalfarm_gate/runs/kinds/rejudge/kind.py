"""The course of a rejudge: one stage for each open split of the earlier run."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from evalfarm_core.api.rejudge import RejudgmentDocument
from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Split
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project import ledger
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack, cases_of
from evalfarm_gate.runs import retention, sealing
from evalfarm_gate.runs.kinds.base import Course, Outcome, Outlined, RunKind
from evalfarm_gate.runs.kinds.rejudge.changes import Comparison, StoredChanges
from evalfarm_gate.runs.kinds.rejudge.replies import (
    OPEN_SPLITS,
    RejudgedSplit,
    Rejudgment,
    Rubrics,
    rejudged_split,
    splits_to_rejudge,
)
from evalfarm_gate.runs.state import Run, Spec, StageName, load_run, required
from evalfarm_gate.runs.work import Work, ledger_entry, new_order, stored_split
from evalfarm_gate.scoring.episodes import Episodes
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_gate.scoring.served import SameModels
from evalfarm_gate.scoring.splits import compare_on_training, decide_split, score_training

_KEPT = (
    "incumbent",
    "generation",
    "candidate_actor",
    "goal",
    "margin",
    "partial",
    "where",
    "selections",
)
"""The fields of the earlier run's spec that describe its replies."""


class Rejudge(RunKind):
    takes = frozenset({"from_run"})

    def check(self, request: RunRequest) -> None:
        if request.from_run is None:
            raise BadInput("A rejudge needs from_run: the run whose replies it grades.")

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        return []

    def roles(self, project: Project, pack: StoredPack, splits: Iterable[Split]) -> set[Role]:
        return set()  # Whether it needs a judge depends on the earlier run, which `freeze` reads.

    def needs_pointer(self, request: RunRequest) -> bool:
        return False

    def freeze(self, spec: Spec, project: Project, request: RunRequest, pack: StoredPack) -> Spec:
        store, earlier = project.store, load_run(project, request.from_run or "")
        names = splits_to_rejudge(earlier)
        rubrics = None if pack.digest == earlier.spec.pack else Rubrics(store, pack)
        splits = {name: rejudged_split(earlier, name, rubrics) for name in names}
        warnings = tuple(_rubric_warnings(rubrics, earlier))
        orders = [store.get(each.order, Order) for each in splits.values()]
        models: dict[Role, Model] = {"actor": earlier.spec.models["actor"]}
        if any(case.judged for order in orders for case in cases_of(store, order.parts)):
            models["judge"] = project.farm.settings().model("judge")
        if not retention.retain(project, earlier.id, by=spec.id):
            retention.require_kept(load_run(project, earlier.id))
        candidate = next((arm.revision for arm in orders[-1].arms if arm.name == "candidate"), None)
        return spec.model_copy(
            update={
                **{name: getattr(earlier.spec, name) for name in _KEPT},
                "candidate": candidate,
                "repeats": _repeats(project, earlier, orders[-1]),
                "splits": {name: earlier.spec.splits[name] for name in names},
                # The other policies order more episodes when they are in doubt, and a rejudge cannot.
                "policy": "strict",
                "models": models,
                "rejudgment": store.put(Rejudgment(run=earlier.id, splits=splits)),
                "warnings": warnings,
            }
        )

    def course(self, run: Run) -> Course:
        splits = _frozen(run).splits
        for split in (each for each in OPEN_SPLITS if each in splits):
            report = yield from _Regrading(split=split, frozen=splits[split]).report()
            if report.invalid:
                return Outcome("invalid", report.reasons)
        return Outcome("completed")

    def describe(self, run: Run) -> dict[str, Any]:
        store, frozen = run.project.store, _frozen(run)
        reports = {split: run.split_report(split) for split in frozen.splits}
        changes = {
            split: store.get(report.changes, StoredChanges).summary
            for split, report in reports.items()
            if report and report.changes
        }
        return {"diagnostic": True, "rejudgment": RejudgmentDocument(run=frozen.run, splits=changes)}

    def notes(self, run: Run) -> Iterable[str]:
        yield f"It grades the stored replies of run {_frozen(run).run} again, and cannot move the pointer."
        if "validation" in run.spec.splits:
            yield "Validation is shown under the strict rules, which need no further episodes."


def origin_of(run: Run) -> str:
    """The id of the run whose actor wrote this run's replies: its own, unless it is a rejudge."""
    while run.spec.rejudgment:
        run = load_run(run.project, _frozen(run).run)
    return run.id


def comparison_of(run: Run, split: Split) -> Comparison:
    """Raises unless the run is a rejudge that has scored the split."""
    if run.spec.rejudgment is None:
        raise BadInput(f"Run {run.id} is not a rejudge. `evalfarm runs rejudge {run.id}` starts one.")
    after = sealing.episodes_of(run, split)
    return Comparison(run.project.store, _frozen(run).splits[split], after)


@dataclass(frozen=True, kw_only=True)
class _Regrading(Work[SplitReport]):
    report_type = SplitReport

    split: Split
    frozen: RejudgedSplit

    @property
    def name(self) -> StageName:
        return self.split

    def record(self, run: Run) -> dict[str, Any]:
        ledger.record(run.project.store, ledger_entry(run, self.split, None))
        return {}

    def order(self, run: Run) -> Order:
        replies = run.project.store.get(self.frozen.order, Order)
        order = new_order(run, "cases", replies.parts, {"judge"}, replies.arms)
        return order.model_copy(update={"sources": replies.sources})

    def assess(self, run: Run, results: OrderResults, keep: Keep) -> SplitReport:
        store, cases = run.project.store, stored_split(run, self.split)
        if not self.frozen.paired:
            report = score_training(store, cases, results, keep)
        elif self.split == "train":
            report = compare_on_training(store, cases, results, keep, run.spec.repeats, run.spec.margin)
        else:
            same_models = SameModels(run.spec.rules_version)
            report = decide_split(store, cases, run.spec.gate_policy(), [results], keep, same_models)
        comparison = Comparison(store, self.frozen, Episodes(store, results.digest, report))
        return report.model_copy(update={"changes": keep(comparison.summary())})


def _repeats(project: Project, earlier: Run, order: Order) -> int:
    """`sequential` chooses its own. Counted as distinct cases, its repeats would overstate the evidence."""
    if not earlier.split_report("validation"):
        return earlier.spec.repeats
    cases = {case.id for case in cases_of(project.store, order.parts)}
    return math.ceil(order.episodes / len(order.arms) / len(cases))


def _frozen(run: Run) -> Rejudgment:
    return run.project.store.get(required(run.spec.rejudgment), Rejudgment)


def _rubric_warnings(rubrics: Rubrics | None, earlier: Run) -> Iterable[str]:
    if rubrics and not rubrics.found:
        raise BadInput(
            f"No case of run {earlier.id} is in that pack's train or validation split. Cases are matched by "
            "id. Name the right pack, or leave --cases out to keep the run's own rubrics."
        )
    if rubrics and rubrics.not_found:
        yield (
            f'{len(rubrics.not_found):,} of the run\'s cases, such as "{min(rubrics.not_found)}", are not in '
            "that pack's train or validation split, and keep their rubrics."
        )
