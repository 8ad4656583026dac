"""`teaching-bench`: the score of one revision on the training cases."""

from __future__ import annotations

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.model.orders import Arm
from evalfarm_core.model.revisions import Revision
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.runs.kinds.base import Course, Outcome, Outlined, RunKind
from evalfarm_gate.runs.state import Run
from evalfarm_gate.runs.work import Training, new_arm


class TeachingBench(RunKind):
    shares_results = makes_a_trend = True
    takes = frozenset({"instructions", "model", "drop_skills", "where", "repeats"})

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        return [Outlined("train")]

    def needs_pointer(self, request: RunRequest) -> bool:
        return request.instructions is None

    def first_to_run(self, incumbent: Revision | None, candidate: Revision | None) -> Revision | None:
        return candidate or incumbent

    def arms(self, run: Run) -> tuple[Arm, ...]:
        spec = run.spec
        return (
            new_arm(run, "candidate" if spec.candidate else "incumbent", spec.candidate or spec.incumbent),
        )

    def course(self, run: Run) -> Course:
        report = yield from Training(arms=self.arms(run)).report()
        return Outcome("invalid" if report.invalid else "completed", report.reasons)
