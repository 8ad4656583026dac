"""From the grades of episodes to the scores of families, without rounding."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

Points = int | Fraction
"""Whole numbers, which are quick, unless a pack's weights have no common unit of a practical size."""

_LARGEST_UNIT = 2**256


class Grade(NamedTuple):
    """One episode: the weight of the criteria that passed and of all of them, scaled to whole numbers."""

    passed: int
    total: int
    critical_failed: bool
    has_critical: bool = True

    @property
    def score(self) -> float:
        return self.passed / self.total


class Pair(NamedTuple):
    """One case and repeat on both arms. Families that are copies already share one name."""

    family: str
    incumbent: Grade
    candidate: Grade


@dataclass(slots=True)
class Family:
    """Sums over a family's pairs. Scores are in points, of which a perfect episode has `Evidence.unit`."""

    pairs: int = 0
    incumbent: Points = 0
    candidate: Points = 0
    won: int = 0
    lost: int = 0
    squares: float = 0
    """The sum of the pairs' squared differences, as scores from 0 to 1."""

    @property
    def gain(self) -> Points:
        return self.candidate - self.incumbent

    def __add__(self, other: Family) -> Family:
        return Family(
            self.pairs + other.pairs,
            self.incumbent + other.incumbent,
            self.candidate + other.candidate,
            self.won + other.won,
            self.lost + other.lost,
            self.squares + other.squares,
        )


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
    variance: float
    """The sample variance of the families' gains."""
    cases: float
    """How many distinct cases of equal weight the families are worth. Repeats add none."""

    @property
    def ties(self) -> int:
        return self.families - self.wins - self.losses

    @property
    def critical_excess(self) -> Fraction:
        """The candidate's rate of critical failures, less the incumbent's."""
        return Fraction(self.critical_worse - self.critical_better, self.pairs)


@dataclass
class Evidence:
    """Pairs, summed by family. The critical counts are those of `Tally`."""

    unit: int = 1
    families: dict[str, Family] = field(default_factory=dict)
    critical_both: int = 0
    critical_worse: int = 0
    critical_better: int = 0
    has_critical: bool = False

    @classmethod
    def of(cls, pairs: Sequence[Pair]) -> Evidence:
        grades = {grade for pair in pairs for grade in pair[1:]}
        unit, points = _in_points(grades)
        families: defaultdict[str, Family] = defaultdict(Family)
        critical: Counter[tuple[bool, bool]] = Counter()
        for name, incumbent, candidate in pairs:
            before, after = points[incumbent], points[candidate]
            family = families[name]
            family.pairs += 1
            family.incumbent += before
            family.candidate += after
            if after != before:
                family.won += after > before
                family.lost += after < before
                family.squares += float((after - before) / unit) ** 2
            if incumbent.critical_failed or candidate.critical_failed:
                critical[incumbent.critical_failed, candidate.critical_failed] += 1
        counts = critical[True, True], critical[False, True], critical[True, False]
        return cls(unit, dict(families), *counts, has_critical=any(grade.has_critical for grade in grades))

    def __add__(self, other: Evidence) -> Evidence:
        unit = math.lcm(self.unit, other.unit)
        families = self._families_in(unit)
        for name, family in other._families_in(unit).items():
            families[name] = families[name] + family if name in families else family
        return Evidence(
            unit,
            families,
            self.critical_both + other.critical_both,
            self.critical_worse + other.critical_worse,
            self.critical_better + other.critical_better,
            self.has_critical or other.has_critical,
        )

    def _families_in(self, unit: int) -> dict[str, Family]:
        if (scale := unit // self.unit) == 1:
            return dict(self.families)
        return {
            name: replace(family, incumbent=family.incumbent * scale, candidate=family.candidate * scale)
            for name, family in self.families.items()
        }

    def scores(self) -> tuple[Fraction, Fraction]:
        """The incumbent's and the candidate's."""
        families = self.families.values()
        return (
            _mean_of_means([(family.incumbent, family.pairs) for family in families]) / self.unit,
            _mean_of_means([(family.candidate, family.pairs) for family in families]) / self.unit,
        )

    def mean(self, points: Points, family: Family) -> float:
        """A family's points as a score."""
        return float(points / (family.pairs * self.unit))

    def delta(self, family: Family) -> float:
        return self.mean(family.gain, family)

    def losing(self) -> dict[str, Family]:
        return {name: family for name, family in self.families.items() if family.gain < 0}

    def tally(self, cases: Callable[[str, int], float] = lambda _, pairs: pairs) -> Tally:
        """`cases` gives the number of distinct cases among a family's pairs."""
        families = self.families.values()
        gain = _mean_of_means([(family.gain, family.pairs) for family in families]) / self.unit
        deltas, mean = [self.delta(family) for family in families], float(gain)
        shares = math.fsum(1 / cases(name, family.pairs) for name, family in self.families.items())
        return Tally(
            families=len(families),
            wins=sum(family.gain > 0 for family in families),
            losses=sum(family.gain < 0 for family in families),
            gain=gain,
            pairs=sum(family.pairs for family in families),
            critical_both=self.critical_both,
            critical_worse=self.critical_worse,
            critical_better=self.critical_better,
            variance=math.fsum((delta - mean) ** 2 for delta in deltas) / max(1, len(deltas) - 1),
            cases=len(families) ** 2 / shares,
        )


def split_score(grades: Iterable[tuple[str, Grade]]) -> float:
    """The mean of the families' mean scores, from each episode's family and grade."""
    counts = Counter(grades)
    unit, worth = _in_points({grade for _, grade in counts})
    points: defaultdict[str, Points] = defaultdict(int)
    episodes: Counter[str] = Counter()
    for (family, grade), count in counts.items():
        points[family] += count * worth[grade]
        episodes[family] += count
    return float(_mean_of_means([(points[family], count) for family, count in episodes.items()]) / unit)


def _in_points(grades: set[Grade]) -> tuple[int, dict[Grade, Points]]:
    """The points of a perfect episode, and of each grade."""
    for grade in grades:
        if grade.total < 1 or not 0 <= grade.passed <= grade.total:
            raise ValueError(f"{grade.passed} of {grade.total} criteria is not a possible grade")
    unit = 1
    for total in {grade.total for grade in grades}:
        if (unit := math.lcm(unit, total)) > _LARGEST_UNIT:
            return 1, {grade: Fraction(grade.passed, grade.total) for grade in grades}
    return unit, {grade: grade.passed * (unit // grade.total) for grade in grades}


def _mean_of_means(sums_and_counts: Sequence[tuple[Points, int]]) -> Fraction:
    if not sums_and_counts:
        raise ValueError("a split without episodes has no score")
    # Fractions are slow, so families of equal size are added as integers first.
    by_count: defaultdict[int, Points] = defaultdict(int)
    for total, count in sums_and_counts:
        by_count[count] += total
    return sum((Fraction(total, count) for count, total in by_count.items()), Fraction()) / len(
        sums_and_counts
    )
