"""Finds the cases whose repeats disagree: an unsteady actor, or a criterion that the judge cannot decide."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from evalfarm_gate.scoring.marking import MarkedDraw
from evalfarm_gate.scoring.reports import UnstableCase

_CASES_KEPT = 20


def unstable_cases(draws: Iterable[MarkedDraw], arms: Sequence[str]) -> tuple[int, tuple[UnstableCase, ...]]:
    """How many there are, and those whose scores lie furthest apart, each on its least steady arm."""
    by_case = defaultdict(list)
    for draw in draws:
        by_case[draw.case_id].append(draw)
    found = []
    for repeats in by_case.values():
        unsteady = [
            _on_arm(repeats, arm, name)
            for arm, name in enumerate(arms)
            if any(draw.graded[arm].passed != repeats[0].graded[arm].passed for draw in repeats)
        ]
        if unsteady:
            found.append(min(unsteady, key=_widest_first))
    return len(found), tuple(sorted(found, key=_widest_first)[:_CASES_KEPT])


def _on_arm(repeats: Sequence[MarkedDraw], arm: int, name: str) -> UnstableCase:
    scores = [draw.grades[arm].score for draw in repeats]
    by_criterion = zip(*(draw.graded[arm].passed for draw in repeats), strict=True)
    criteria = zip(repeats[0].graded[arm].criteria, by_criterion, strict=True)
    return UnstableCase(
        case_id=repeats[0].case_id,
        arm=name,
        repeats=len(repeats),
        lowest=min(scores),
        highest=max(scores),
        criteria=tuple(criterion for criterion, marks in criteria if len(set(marks)) > 1),
    )


def _widest_first(case: UnstableCase) -> tuple[float, str]:
    return case.lowest - case.highest, case.case_id
