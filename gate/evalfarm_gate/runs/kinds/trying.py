"""`try`: one or two prompts on training cases, as they are given. It neither reads nor moves the pointer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput
from evalfarm_core.model.revisions import Revision, base_text, reads_the_same
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project.revision_models import chosen_model
from evalfarm_gate.runs.kinds.base import Course, Outcome, Outlined, Revisions, RunKind
from evalfarm_gate.runs.state import Run
from evalfarm_gate.runs.work import Training, new_arm, stored_split
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_gate.scoring.splits import compare_on_training


class Try(RunKind):
    takes = frozenset({"instructions", "candidate", "model"})

    def check(self, request: RunRequest) -> None:
        if request.instructions is None:
            raise BadInput("try needs instructions.")
        if request.candidate is not None and reads_the_same(request.candidate, request.instructions):
            raise BadInput("The candidate is the same as the instructions. Edit it, or leave it out.")

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        return [Outlined("train", arms=1 if request.candidate is None else 2)]

    def needs_pointer(self, request: RunRequest) -> bool:
        return False

    def revisions(self, request: RunRequest, active: Revision | None, settings: Settings) -> Revisions:
        model = chosen_model(settings, request.model) if request.model else None
        first = Revision(base=base_text(request.instructions or ""), model=model)
        if request.candidate is None:
            return None, first
        return first, Revision(base=base_text(request.candidate), model=model)

    def course(self, run: Run) -> Course:
        candidate = new_arm(run, "candidate", run.spec.candidate)
        if run.spec.incumbent:
            report = yield from _Comparison(
                arms=(new_arm(run, "incumbent", run.spec.incumbent), candidate)
            ).report()
        else:
            report = yield from Training(arms=(candidate,)).report()
        return Outcome("invalid" if report.invalid else "completed", report.reasons)

    def describe(self, run: Run) -> dict[str, Any]:
        return {"diagnostic": True}

    def notes(self, run: Run) -> Iterable[str]:
        yield "A try activates nothing. Its rows have now been seen, so a holdout needs new ones."


@dataclass(frozen=True, kw_only=True)
class _Comparison(Training):
    def assess(self, run: Run, results: OrderResults, keep: Keep) -> SplitReport:
        split = stored_split(run, "train")
        return compare_on_training(run.project.store, split, results, keep, run.spec.repeats, run.spec.margin)
