"""An episode's grade: the weighted share of its criteria, in whole numbers so that nothing is rounded."""

from __future__ import annotations

from collections.abc import Sequence

from evalfarm_core.model.criteria import Criterion
from evalfarm_gate.policy import Grade


def grade_of(rubric: Sequence[Criterion], passed: Sequence[bool]) -> Grade:
    critical = [met for row, met in zip(rubric, passed, strict=True) if row.critical]
    return Grade(sum(passed), len(passed), not all(critical), bool(critical))
