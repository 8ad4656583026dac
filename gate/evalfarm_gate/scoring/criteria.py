"""How often each criterion was met on each arm."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from evalfarm_core.model.cases import Case
from evalfarm_gate.scoring.reports import CriterionReport, Side

_CRITERIA_KEPT = 50
_DESCRIPTION_CHARACTERS = 200


class CriterionCounts:
    """Over the complete draws of one order."""

    def __init__(self, arms: int) -> None:
        self.judged: Counter[str] = Counter()
        self.failures: list[Counter[str]] = [Counter() for _ in range(arms)]
        self.descriptions: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, case: Case, sides: Sequence[Side]) -> None:
        for row in case.rubric:
            self.judged[row.id] += 1
            if len(self.descriptions[row.id]) < 2:
                self.descriptions[row.id].add(row.description[:_DESCRIPTION_CHARACTERS])
        for failures, side in zip(self.failures, sides, strict=True):
            failures.update(side.failed)


def most_failed(counts: Sequence[CriterionCounts]) -> tuple[CriterionReport, ...]:
    judged = sum((each.judged for each in counts), Counter[str]())
    failures = [sum(arm, Counter[str]()) for arm in zip(*(each.failures for each in counts), strict=True)]

    def report(name: str) -> CriterionReport:
        descriptions = {text for each in counts for text in each.descriptions[name]}
        return CriterionReport(
            id=name,
            description=descriptions.pop() if len(descriptions) == 1 else "",
            judged=judged[name],
            passed=tuple(judged[name] - arm[name] for arm in failures),
        )

    worst = sorted(judged, key=lambda name: (-max(arm[name] for arm in failures), name))
    return tuple(map(report, worst[:_CRITERIA_KEPT]))
