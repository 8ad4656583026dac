"""`promote`: a comparison that goes on to the holdout, and activates a candidate that passes both."""

from __future__ import annotations

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.runs.kinds.base import Outlined
from evalfarm_gate.runs.kinds.compare import Compare
from evalfarm_gate.runs.state import Spec


class Promote(Compare):
    shares_results = False

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        if (request.goal, settings.gate.promote_no_worse) == ("no-worse", "validation"):
            return [Outlined("validation")]
        return [Outlined("validation"), Outlined("holdout")]

    def activates(self, run: RunRequest | Spec) -> bool:
        return True
