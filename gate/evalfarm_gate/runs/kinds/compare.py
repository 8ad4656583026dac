"""`compare`: a candidate against the incumbent on validation. It activates nothing."""

from __future__ import annotations

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput
from evalfarm_core.model.revisions import Revision
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.runs.candidates import require_a_change, revised
from evalfarm_gate.runs.kinds.base import Course, Outlined, Revisions, RunKind
from evalfarm_gate.runs.kinds.paired import gate
from evalfarm_gate.runs.state import Run


class Compare(RunKind):
    shares_results = True
    takes = frozenset({"instructions", "model", "drop_skills", "from_run", "goal", "where", "repeats"})
    gated = True

    def check(self, request: RunRequest) -> None:
        if request.instructions is None and request.model is None and request.from_run is None:
            raise BadInput(f"{request.kind} needs the candidate's instructions, its model, or from_run.")

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        return [Outlined("validation")]

    def revisions(self, request: RunRequest, active: Revision | None, settings: Settings) -> Revisions:
        candidate = revised(active, request, settings)
        if active and (request.instructions is not None or request.model):  # A plan may give neither.
            require_a_change(active, candidate or active, request, settings)
        return active, candidate

    def course(self, run: Run) -> Course:
        return gate(run, run.spec.candidate)
