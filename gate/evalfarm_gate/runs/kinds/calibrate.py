"""`calibrate`: the judge grades recorded replies, and its marks are compared with people's labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.api.runs import CalibrationDocument
from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Split
from evalfarm_core.model.orders import Order
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Role, execution_of
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project import ledger
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack
from evalfarm_gate.runs.kinds.base import MISSING_EVIDENCE, Course, Outcome, Outlined, Revisions, RunKind
from evalfarm_gate.runs.missing import missing_fields
from evalfarm_gate.runs.state import Run, Spec, StageName, required
from evalfarm_gate.runs.work import Work, ledger_entry, new_order
from evalfarm_gate.scoring.calibration import CalibrationReport, Labels, calibrate, store_labels
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.results import OrderResults

_MEASURES = "How often the {}judge agrees with the labels that it was given. Human learning is unmeasured."


class Calibrate(RunKind):
    takes = frozenset({"labels"})

    def check(self, request: RunRequest) -> None:
        if not request.labels:
            raise BadInput("A calibration needs labels.")

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        return [Outlined("calibration")]

    def splits(self, request: RunRequest, settings: Settings, pack: StoredPack) -> tuple[Split, ...]:
        return tuple(split for split in pack.splits if split != "holdout")

    def roles(self, project: Project, pack: StoredPack, splits: Iterable[Split]) -> set[Role]:
        return {"judge"}

    def needs_pointer(self, request: RunRequest) -> bool:
        return False

    def revisions(self, request: RunRequest, active: Revision | None, settings: Settings) -> Revisions:
        return None, None

    def freeze(self, spec: Spec, project: Project, request: RunRequest, pack: StoredPack) -> Spec:
        labels = store_labels(project.store, pack, request.labels)
        unknown = ", ".join(labels.unknown_criteria)
        warnings = (f"Labels of criteria not in the pack are left out: {unknown}.",) if unknown else ()
        return spec.model_copy(
            update={
                "labels": project.store.put(labels),
                "repeats": 1,
                "warnings": (*warnings, *spec.warnings),
            }
        )

    def course(self, run: Run) -> Course:
        report = yield from _Calibration().report()
        return MISSING_EVIDENCE if report.gaps.count else Outcome("completed")

    def describe(self, run: Run) -> dict[str, Any]:
        simulated = execution_of(run.spec.models["judge"], None) == "simulated"
        report = run.report("calibration", CalibrationReport)
        return {
            "evidence": "judge_agreement",
            "measures": _MEASURES.format("simulated " if simulated else ""),
            "diagnostic": True,
            "calibration": report and _document(report),
        }


@dataclass(frozen=True, kw_only=True)
class _Calibration(Work[CalibrationReport]):
    report_type = CalibrationReport

    @property
    def name(self) -> StageName:
        return "calibration"

    def record(self, run: Run) -> dict[str, Any]:
        for split in run.spec.splits:
            ledger.record(run.project.store, ledger_entry(run, split, None))
        return {}

    def order(self, run: Run) -> Order:
        return new_order(run, "replies", _labels(run).parts, {"judge"})

    def assess(self, run: Run, results: OrderResults, keep: Keep) -> CalibrationReport:
        return calibrate(run.project.store, _labels(run), results)


def _labels(run: Run) -> Labels:
    return run.project.store.get(required(run.spec.labels), Labels)


def _document(report: CalibrationReport) -> CalibrationDocument:
    return CalibrationDocument(
        **missing_fields(report.expected, report.gaps),
        skipped=report.skipped,
        overall=report.overall,
        criteria=report.by_criterion,
        worst_disagreements=list(report.worst),
    )
