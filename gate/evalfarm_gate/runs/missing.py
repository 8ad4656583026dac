"""What a run's document says of missing evidence."""

from __future__ import annotations

from typing import Any

from evalfarm_core.api.runs import MissingCause
from evalfarm_core.model.failure_codes import describe
from evalfarm_gate.scoring.reports import Gaps


def missing_fields(expected: int, gaps: Gaps) -> dict[str, Any]:
    """The fields of an `Incomplete` document."""
    causes = [
        MissingCause(**cause.model_dump(), message=describe(cause.code, cause.role)) for cause in gaps.causes
    ]
    return {
        "expected": expected,
        "missing": gaps.count,
        "missing_causes": causes,
        "missing_episodes": gaps.first,
    }
