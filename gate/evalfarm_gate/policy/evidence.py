"""From the grades of episodes to the scores of families, without rounding."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple


class Grade(NamedTuple):
    """One episode: how many of its criteria passed, and whether a critical one failed."""

    passed: int
    total: int
    critical_failed: bool


class Pair(NamedTuple):
    """One case and repeat on both arms. Families that are copies already share one name."""

    family: str
    incumbent: Grade
    candidate: Grade


@dataclass(slots=True)
class Family:
    """Sums over a family's pairs. Scores are in points, of which a perfect episode has `Evidence.unit`."""

    pairs: int = 0
    incumbent: int = 0
    candidate: int = 0
    won: int = 0
    lost: int = 0
    squares: int = 0
    """The sum of the pairs' squared differences."""

    @property
    def gain(self) -> int:
        return self.candidate - self.incumbent


class Tally(NamedTuple):
    """The counts that the rules read."""

    families: int
    wins: int
    losses: int
    gain: Fraction
    pairs: int
    critical_both: int
    """Pairs in which both arms failed a critical criterion."""
    critical_worse: int
    """Pairs in which only the candidate did."""
    critical_better: int
    """Pairs in which only the incumbent did."""

    @property
    def ties(self) -> int:
        return self.families - self.wins - self.losses

    @property
    def critical_excess(self) -> Fraction:
        """The candidate's rate of critical failures, less the incumbent's."""
        return Fraction(self.critical_worse - self.critical_better, self.pairs)


class Evidence:
    """Pairs, summed by family."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.unit = _common_unit({grade for pair in pairs for grade in pair[1:]})
        families: defaultdict[str, Family] = defaultdict(Family)
        self._critical: Counter[tuple[bool, bool]] = Counter()
        for name, incumbent, candidate in pairs:
            before = incumbent.passed * self.unit // incumbent.total
            after = candidate.passed * self.unit // candidate.total
            family = families[name]
            family.pairs += 1
            family.incumbent += before
            family.candidate += after
            if after != before:
                family.won += after > before
                family.lost += after < before
                family.squares += (after - before) ** 2
            if incumbent.critical_failed or candidate.critical_failed:
                self._critical[incumbent.critical_failed, candidate.critical_failed] += 1
        self.families = dict(families)

    def scores(self) -> tuple[Fraction, Fraction]:
        """The incumbent's and the candidate's."""
        families = self.families.values()
        return (
            _mean_of_means([(family.incumbent, family.pairs) for family in families]) / self.unit,
            _mean_of_means([(family.candidate, family.pairs) for family in families]) / self.unit,
        )

    def delta(self, family: Family) -> float:
        return family.gain / (family.pairs * self.unit)

    def losing(self) -> dict[str, Family]:
        return {name: family for name, family in self.families.items() if family.gain < 0}

    def tally(self) -> Tally:
        families = self.families.values()
        return Tally(
            families=len(families),
            wins=sum(family.gain > 0 for family in families),
            losses=sum(family.gain < 0 for family in families),
            gain=_mean_of_means([(family.gain, family.pairs) for family in families]) / self.unit,
            pairs=sum(family.pairs for family in families),
            critical_both=self._critical[True, True],
            critical_worse=self._critical[False, True],
            critical_better=self._critical[True, False],
        )


def split_score(grades: Iterable[tuple[str, Grade]]) -> float:
    """The mean of the families' mean scores, from each episode's family and grade."""
    counts = Counter(grades)
    unit = _common_unit({grade for _, grade in counts})
    points: Counter[str] = Counter()
    episodes: Counter[str] = Counter()
    for (family, grade), count in counts.items():
        points[family] += count * grade.passed * unit // grade.total
        episodes[family] += count
    return float(_mean_of_means([(points[family], count) for family, count in episodes.items()]) / unit)


def _common_unit(grades: set[Grade]) -> int:
    for grade in grades:
        if grade.total < 1 or not 0 <= grade.passed <= grade.total:
            raise ValueError(f"{grade.passed} of {grade.total} criteria is not a possible grade")
    return math.lcm(*{grade.total for grade in grades})


def _mean_of_means(sums_and_counts: Sequence[tuple[int, int]]) -> Fraction:
    if not sums_and_counts:
        raise ValueError("a split without episodes has no score")
    # Fractions are slow, so families of equal size are added as integers first.
    by_count: defaultdict[int, int] = defaultdict(int)
    for total, count in sums_and_counts:
        by_count[count] += total
    return sum((Fraction(total, count) for count, total in by_count.items()), Fraction()) / len(
        sums_and_counts
    )
