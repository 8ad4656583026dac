"""An episode's grade: the weighted share of its criteria, in whole numbers so that nothing is rounded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress

from evalfarm_core.model.criteria import Criterion
from evalfarm_gate.policy import Grade
from evalfarm_gate.scoring.reports import Side


def grade_of(rubric: Sequence[Criterion], passed: Sequence[bool]) -> Grade:
    critical = [met for row, met in zip(rubric, passed, strict=True) if row.critical]
    points = _whole_weights(rubric)
    return Grade(sum(compress(points, passed)), sum(points), not all(critical), bool(critical))


def grade_of_side(rubric: Sequence[Criterion], side: Side) -> Grade:
    return grade_of(rubric, [row.id not in side.failed for row in rubric])


def _whole_weights(rubric: Sequence[Criterion]) -> list[int]:
    """The smallest whole numbers in the same proportions."""
    if all(row.weight == 1 for row in rubric):
        return [1] * len(rubric)
    weights = [row.exact_weight for row in rubric]
    denominator = math.lcm(*(weight.denominator for weight in weights))
    points = [int(weight * denominator) for weight in weights]
    divisor = math.gcd(*points)
    return [each // divisor for each in points]
