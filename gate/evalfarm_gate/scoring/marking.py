"""Walks the cases of an order, derives the episodes that must exist, and grades each from its judgment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from evalfarm_core.model.cases import Case
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Flag
from evalfarm_core.records import Digest, Stored
from evalfarm_gate.policy import Grade
from evalfarm_gate.project.packs import StoredSplit, cases_of
from evalfarm_gate.scoring.criteria import CriterionCounts
from evalfarm_gate.scoring.gaps import GapCount
from evalfarm_gate.scoring.grades import grade_of
from evalfarm_gate.scoring.reports import Draw, DrawIndex, DrawPage, Side
from evalfarm_gate.scoring.results import Graded, OrderResults
from evalfarm_storage.store import Store

Keep = Callable[[Stored], Digest]
"""Stores a record and returns its digest. `verify` passes one that only computes the digest."""

_PAGE_DRAWS = 500


class ExpectedDraw(NamedTuple):
    case: Case
    part: int
    item: int
    repeat: int
    episodes: list[int]
    """Their numbers in the order, by arm."""


def expected_draws(store: Store, order: Order) -> Iterator[ExpectedDraw]:
    arms, first = len(order.arms), 0
    for case in cases_of(store, order.parts):
        part, item, _, _ = order.slot(first)
        for repeat in range(order.parts[part].repeats):
            by_arm = sorted(range(first, first + arms), key=lambda episode: order.slot(episode).arm)
            yield ExpectedDraw(case, part, item, repeat, by_arm)
            first += arms


class MarkedDraw(NamedTuple):
    """A draw with no missing episode. Each tuple is by arm."""

    case_id: str
    family: str
    grades: tuple[Grade, ...]
    graded: tuple[Graded, ...]


class Marking:
    """The grades of one order.

    The looks of a split share one `gaps`, which counts them together, and one `runs`, which counts the
    draws of each case so that its repeats are numbered on from look to look.
    """

    def __init__(
        self,
        store: Store,
        results: OrderResults,
        split: StoredSplit,
        gaps: GapCount,
        keep: Keep,
        runs: Counter[str] | None = None,
    ) -> None:
        arms = range(len(results.order.arms))
        self.results = results
        self.draws: list[MarkedDraw] = []
        self.criteria = CriterionCounts(len(arms))
        self.actor_models: list[set[str]] = [set() for _ in arms]
        self.judge_models: set[str] = set()
        self.flags: list[Counter[Flag]] = [Counter() for _ in arms]
        self.index: list[DrawIndex] = []
        self._gaps = gaps
        self._runs = Counter() if runs is None else runs
        page: list[Draw] = []
        for draw in self._draws(store, split):
            page.append(draw)
            if len(page) == _PAGE_DRAWS:
                self._close(page, keep)
        if page:
            self._close(page, keep)

    def _draws(self, store: Store, split: StoredSplit) -> Iterator[Draw]:
        for case, part, item, _, episodes in expected_draws(store, self.results.order):
            family, repeat = split.family_of(case), self._runs[case.id]
            self._runs[case.id] += 1
            yield Draw(case.id, family, part, item, repeat, self._mark(case, family, episodes))

    def _mark(self, case: Case, family: str, episodes: list[int]) -> tuple[Side, ...]:
        sides, found = [], []
        for arm, episode in enumerate(episodes):
            graded = self.results.graded(episode, case)
            if graded is None:
                self._gaps.add(self.results, episode, case.id)
                sides.append(Side(None, ()))
                continue
            self._note_source(arm, graded)
            found.append(graded)
            failed = tuple(name for name, met in zip(graded.criteria, graded.passed, strict=True) if not met)
            sides.append(Side(self.results.place(episode), failed))
        if len(found) == len(episodes):
            grades = tuple(_grade(case, graded) for graded in found)
            self.draws.append(MarkedDraw(case.id, family, grades, tuple(found)))
            self.criteria.add(case, sides)
        return tuple(sides)

    def _note_source(self, arm: int, graded: Graded) -> None:
        self.actor_models[arm].update(graded.actor_models)
        if graded.judge_model:
            self.judge_models.add(graded.judge_model)
        if graded.flags:
            self.flags[arm].update(set(graded.flags))

    def _close(self, page: list[Draw], keep: Keep) -> None:
        digest = keep(DrawPage(draws=tuple(page)))
        self.index.append(DrawIndex(page=digest, draws=len(page), flipped=sum(draw.flipped for draw in page)))
        page.clear()


def _grade(case: Case, graded: Graded) -> Grade:
    return grade_of(case.rubric, graded.passed)
