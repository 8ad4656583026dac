"""Compares a rejudge's marks with the earlier run's, criterion by criterion."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from evalfarm_core.api.rejudge import ChangedMark, CriterionChanges, SplitChanges
from evalfarm_core.records import Stored
from evalfarm_gate.runs.kinds.rejudge.replies import RejudgedSplit
from evalfarm_gate.scoring.episodes import Episodes
from evalfarm_gate.scoring.reports import Draw, SplitReport
from evalfarm_storage.store import Store

_MOST_LISTED = 20


class StoredChanges(Stored):
    format: Literal["changes/1"] = "changes/1"
    summary: SplitChanges


class MarkPair(NamedTuple):
    """A criterion of one episode that both runs marked."""

    before: Draw
    after: Draw
    arm: int
    criterion: str

    @property
    def passed(self) -> bool:
        return self.criterion not in self.after.arms[self.arm].failed

    @property
    def changed(self) -> bool:
        return self.passed == (self.criterion in self.before.arms[self.arm].failed)


class Comparison:
    """Rationales are read only for the changes that are described."""

    def __init__(self, store: Store, frozen: RejudgedSplit, after: Episodes) -> None:
        self._before = Episodes(store, frozen.earlier_order, store.get(frozen.earlier_report, SplitReport))
        self._after = after

    def pairs(self) -> Iterator[MarkPair]:
        scored = (draw for draw in self._before.draws() if draw.scored)
        for before, after in zip(scored, self._after.draws(), strict=True):
            known = {row.id for row in self._before.case(before).rubric}
            shared = [row.id for row in self._after.case(after).rubric if row.id in known]
            for arm, sides in enumerate(zip(before.arms, after.arms, strict=True)):
                if all(side.judgment for side in sides):
                    yield from (MarkPair(before, after, arm, criterion) for criterion in shared)

    def described(self, pair: MarkPair) -> ChangedMark:
        def rationale(episodes: Episodes, draw: Draw) -> str:
            episode = episodes.episode(draw.arms[pair.arm])
            marks = episode.judgment.marks if episode else ()
            return next((mark.rationale for mark in marks if mark.criterion_id == pair.criterion), "")

        return ChangedMark(
            case_id=pair.after.case_id,
            family=pair.after.family,
            repeat=pair.after.repeat,
            arm=self._after.order.arms[pair.arm].name,
            criterion_id=pair.criterion,
            passed=pair.passed,
            rationale=rationale(self._after, pair.after),
            earlier_rationale=rationale(self._before, pair.before),
        )

    def summary(self) -> StoredChanges:
        compared, first = 0, list[ChangedMark]()
        moves: Counter[tuple[str, bool]] = Counter()
        for pair in self.pairs():
            compared += 1
            if pair.changed:
                moves[pair.criterion, pair.passed] += 1
                first += [self.described(pair)] if len(first) < _MOST_LISTED else []
        criteria = [
            CriterionChanges(id=name, to_pass=moves[name, True], to_fail=moves[name, False])
            for name in sorted({name for name, _ in moves})
        ]
        summary = SplitChanges(
            compared=compared,
            to_pass=sum(each.to_pass for each in criteria),
            to_fail=sum(each.to_fail for each in criteria),
            earlier_scores={arm.name: arm.score for arm in self._before.report.arms},
            criteria=sorted(criteria, key=lambda each: -each.to_pass - each.to_fail)[:_MOST_LISTED],
            first=first,
        )
        return StoredChanges(summary=summary)
