"""A statistical model of a pack, on which the candidate is better by a given amount."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]

# All in log odds of passing a criterion.
_USUAL = 0.6
_FAMILY_SPREAD = 1.0
_CASE_SPREAD = 0.7
_CRITICAL_IS_EASIER = 3.0
_FAR = 30.0

_HEADROOM = 0.05
_CRITERIA_IN_A_FAMILY = 24
_CRITERIA_IN_ALL = 400_000


class SimulatedFamilies(NamedTuple):
    """One entry a family. The critical counts are those of `Tally`."""

    cases: Counts
    delta: Floats
    critical_both: Counts
    critical_worse: Counts
    critical_better: Counts

    def at(self, places: Counts) -> SimulatedFamilies:
        return SimulatedFamilies._make(column[places] for column in self)


@dataclass(frozen=True)
class PackModel:
    criteria: int
    critical: int
    judge_noise: float
    gain: float

    @cached_property
    def levels(self) -> tuple[float, float]:
        """Each arm's typical log odds. The incumbent's are lowered if the gain would not fit above them."""
        highest = 1 - self.judge_noise - _HEADROOM - self.gain
        incumbent = min(_USUAL, _solve(self.score, highest)) if self.gain > 0 else _USUAL
        return incumbent, _solve(self.score, self.score(incumbent) + self.gain)

    def score(self, level: float) -> float:
        """The expected score as the judge gives it, by Gaussian quadrature."""
        points, weights = np.polynomial.hermite_e.hermegauss(24)
        odds = level + points * np.hypot(_FAMILY_SPREAD, _CASE_SPREAD)
        share = self.critical / self.criteria
        passes = (1 - share) * self._passes(odds) + share * self._passes(odds + _CRITICAL_IS_EASIER)
        return float(np.average(passes, weights=weights))

    def kinds_of_case(self, shape: Counts) -> int:
        """A large family is modelled as a few kinds of case, each run as often as its share of the family."""
        return int(min(shape.max(), max(1, _CRITERIA_IN_A_FAMILY // self.criteria)))

    def pass_rates(self, families: int, kinds: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The incumbent's and the candidate's, by family, kind of case and criterion."""
        odds = rng.normal(0, _CASE_SPREAD, (families, kinds, self.criteria))
        odds += rng.normal(0, _FAMILY_SPREAD, (families, 1, 1))
        odds[..., : self.critical] += _CRITICAL_IS_EASIER
        incumbent, candidate = self.levels
        return self._passes(odds + incumbent), self._passes(odds + candidate)

    def draw(self, shape: Counts, repeats: int, rng: np.random.Generator) -> SimulatedFamilies:
        """Some thousands of families, with sizes in the proportions of `shape`."""
        kinds = self.kinds_of_case(shape)
        count = min(20_000, _CRITERIA_IN_ALL // (kinds * self.criteria))
        cases = np.sort(shape)[(2 * np.arange(count) + 1) * len(shape) // (2 * count)]
        runs = repeats * ((cases[:, None] + np.arange(kinds)) // kinds)

        before, after = self.pass_rates(count, kinds, rng)
        gained = rng.binomial(runs[..., None], after) - rng.binomial(runs[..., None], before)

        fails_before, fails_after = (1 - arm[..., : self.critical].prod(axis=2) for arm in (before, after))
        failed = rng.binomial(runs, fails_before)
        both = rng.binomial(failed, fails_after)
        return SimulatedFamilies(
            cases=cases,
            delta=gained.sum(axis=(1, 2)) / (cases * repeats * self.criteria),
            critical_both=both.sum(axis=1),
            critical_worse=rng.binomial(runs - failed, fails_after).sum(axis=1),
            critical_better=(failed - both).sum(axis=1),
        )

    def _passes(self, odds: Floats) -> Floats:
        chance: Floats = 1 / (1 + np.exp(-odds))
        return self.judge_noise + (1 - 2 * self.judge_noise) * chance


def _solve(rising: Callable[[float], float], target: float) -> float:
    low, high = -_FAR, _FAR
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return high
