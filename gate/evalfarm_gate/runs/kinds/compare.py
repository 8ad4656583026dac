"""`compare`: a candidate against the incumbent on validation. It activates nothing."""

from __future__ import annotations

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.runs.kinds.base import Course, Outlined, RunKind
from evalfarm_gate.runs.kinds.paired import gate
from evalfarm_gate.runs.state import Run


class Compare(RunKind):
    shares_results = True
    takes = frozenset({"instructions", "drop_skills", "goal", "where", "repeats"})

    def check(self, request: RunRequest) -> None:
        if request.instructions is None:
            raise BadInput(f"{request.kind} needs the candidate's instructions.")

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        return [Outlined("validation")]

    def needs_a_change(self) -> bool:
        return True

    def course(self, run: Run) -> Course:
        return gate(run, run.spec.candidate)
