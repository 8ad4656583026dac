"""What a candidate scored on training cases, and how two candidates compare on the cases that they share."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

_MOST_NAMED = 4
_ROUNDING = 1e-9
# The prior of `_chance_of_change`: a skill moves about one criterion in seven, and moves it by much.
_PRIOR_ODDS = 1 / 6
_SIGNAL_SHARE = 0.85
_LIKELY = 0.3


class CaseResult(NamedTuple):
    """One candidate on one case, as a mean over the repeats."""

    family: str
    lost: Mapping[str, float]
    """The score that each failed criterion cost, by its description: an id such as `c1` means nothing."""
    critical: float
    """The share of repeats that failed a critical criterion."""

    @property
    def score(self) -> float:
        return 1 - math.fsum(self.lost.values())


Results = Mapping[str, CaseResult]
"""By case id."""


class NoisyMean(NamedTuple):
    value: float
    error: float

    def exceeds(self, errors: float) -> bool:
        """Whether it lies more than that many standard errors above zero."""
        return self.value > max(errors * self.error, _ROUNDING)


class CandidateComparison(NamedTuple):
    cases: int
    gain: NoisyMean
    """The mean difference in score."""
    focused: NoisyMean
    """The same, with each criterion's change shrunk toward zero unless it stands out from noise.

    Where cases share criteria this ranks skills on far fewer cases. Where they share none it is the gain
    times a constant, and ranks as the gain does.
    """
    more_critical: bool
    """Whether critical criteria fail more often than chance explains."""
    fixed: tuple[str, ...]
    broken: tuple[str, ...]

    def clears(self, errors: float, focused_errors: float) -> bool:
        gains = self.gain.exceeds(errors) or self.focused.exceeds(focused_errors)
        return gains and not self.more_critical


def compare(candidate: Results, baseline: Results) -> CandidateComparison:
    shared = [(result, baseline[case]) for case, result in candidate.items() if case in baseline]
    changes = defaultdict(list)
    for new, old in shared:
        for criterion in sorted({*new.lost, *old.lost}):
            if change := old.lost.get(criterion, 0) - new.lost.get(criterion, 0):
                changes[criterion].append(change / len(shared))
    net = {criterion: math.fsum(each) for criterion, each in changes.items()}
    noise = {criterion: math.fsum(change**2 for change in each) for criterion, each in changes.items()}
    chance = {name: _chance_of_change(net[name] ** 2 / noise[name]) for name in changes}
    focused = NoisyMean(
        math.fsum(chance[name] * net[name] for name in changes),
        math.sqrt(math.fsum(p * (noise[name] + (1 - p) * net[name] ** 2) for name, p in chance.items())),
    )

    def clearest(sign: int) -> tuple[str, ...]:
        """Criteria that stand out or, if none does, those that only ever moved that way."""
        moved = sorted((name for name in net if sign * net[name] > 0), key=lambda name: -sign * net[name])
        clear = [name for name in moved if chance[name] > _LIKELY]
        one_way = [name for name in moved if all(sign * change > 0 for change in changes[name])]
        return tuple((clear or one_way)[:_MOST_NAMED])

    return CandidateComparison(
        cases=len(shared),
        gain=_estimate([new.score - old.score for new, old in shared]),
        focused=focused,
        more_critical=_estimate([new.critical - old.critical for new, old in shared]).exceeds(2),
        fixed=clearest(1),
        broken=clearest(-1),
    )


def family_scores(results: Results) -> dict[str, float]:
    scores = defaultdict(list)
    for result in results.values():
        scores[result.family].append(result.score)
    return {family: fmean(each) for family, each in scores.items()}


def _chance_of_change(z_squared: float) -> float:
    """The posterior chance, under a spike-and-slab prior, that the skill really moved a criterion."""
    odds = _PRIOR_ODDS * math.sqrt(1 - _SIGNAL_SHARE) * math.exp(min(50, _SIGNAL_SHARE * z_squared / 2))
    return odds / (1 + odds)


def _estimate(differences: Sequence[float]) -> NoisyMean:
    if len(differences) < 2:
        return NoisyMean(math.fsum(differences), 0)
    mean, count = fmean(differences), len(differences)
    return NoisyMean(
        mean, math.sqrt(math.fsum((each - mean) ** 2 for each in differences) / (count - 1) / count)
    )
