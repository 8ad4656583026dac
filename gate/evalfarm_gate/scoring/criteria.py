"""How often each criterion was met on each arm."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from evalfarm_core.model.cases import Case
from evalfarm_core.model.criteria import Criterion
from evalfarm_gate.scoring.reports import CriterionReport, Side

Wording = tuple[str, str]
"""A criterion's id, and the start of its description."""

_CRITERIA_KEPT = 50
_DESCRIPTION_CHARACTERS = 200
_WORDINGS_KEPT_APART = 5
# Sheets and importers number a case's criteria, so such an id says nothing about what is asked.
_NUMBERED = re.compile(r".*\d")


def wording_of(criterion: Criterion) -> Wording:
    return criterion.id, criterion.description[:_DESCRIPTION_CHARACTERS]


def same_criteria(wordings: Iterable[Wording]) -> list[list[Wording]]:
    """Groups the wordings that may be added up.

    Each stands alone, except under a real name that many cases word for themselves, such as "correct".
    """
    by_id = defaultdict(list)
    for wording in wordings:
        by_id[wording[0]].append(wording)
    groups = []
    for name, found in by_id.items():
        together = len(found) > _WORDINGS_KEPT_APART and not _NUMBERED.fullmatch(name)
        groups += [found] if together else [[wording] for wording in found]
    return groups


def titled(groups: Sequence[list[Wording]]) -> dict[str, list[Wording]]:
    """Each group under its id, with its description too where other groups have that id."""
    sharing = Counter(group[0][0] for group in groups)
    return {": ".join(group[0]) if sharing[group[0][0]] > 1 else group[0][0]: group for group in groups}


class CriterionCounts:
    """Over the complete draws of one order."""

    def __init__(self, arms: int) -> None:
        self.judged: Counter[Wording] = Counter()
        self.failures: list[Counter[Wording]] = [Counter() for _ in range(arms)]

    def add(self, case: Case, sides: Sequence[Side]) -> None:
        wordings = {row.id: wording_of(row) for row in case.rubric}
        self.judged.update(wordings.values())
        for failures, side in zip(self.failures, sides, strict=True):
            failures.update(wordings[name] for name in side.failed)


def most_failed(counts: Sequence[CriterionCounts]) -> tuple[CriterionReport, ...]:
    judged = sum((each.judged for each in counts), Counter[Wording]())
    failures = [sum(arm, Counter[Wording]()) for arm in zip(*(each.failures for each in counts), strict=True)]

    def failed(group: list[Wording]) -> list[int]:
        return [sum(arm[wording] for wording in group) for arm in failures]

    def report(group: list[Wording]) -> CriterionReport:
        (name, description), total = group[0], sum(judged[wording] for wording in group)
        return CriterionReport(
            id=name,
            description=description if len(group) == 1 else "",
            judged=total,
            passed=tuple(total - count for count in failed(group)),
            wordings=len(group),
        )

    worst = sorted(same_criteria(judged), key=lambda group: (-max(failed(group)), min(group)))
    return tuple(map(report, worst[:_CRITERIA_KEPT]))
