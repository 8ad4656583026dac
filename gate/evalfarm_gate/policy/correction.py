"""Corrects a judge's mean by people's labels of a random sample: prediction-powered inference.

The estimator is PPI++ (Angelopoulos, Duchi and Zrnic), for a sample that is drawn from the judged set.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalfarm_gate.policy.statistics import t_quantile

MIN_LABELLED = 20
MIN_LABELLED_FAMILIES = 6

# A sample in which the judge never erred does not show that it never does. This is as if two errors of
# half the scale had been seen as well.
_UNSEEN_SQUARED_ERROR = 0.5
# Standard errors to spare, for more labels to settle the question four times in five.
_POWER = 0.84


@dataclass(frozen=True)
class Corrected:
    judged: float
    value: float
    trust: float
    """The weight of the judge's figures, from 0 (people's labels alone) to 1."""
    labelled: int
    labelled_families: int
    population: int
    variance: float
    sampling_variance: float
    """The part of `variance` that labelling everything would remove."""

    @property
    def interval(self) -> tuple[float, float] | None:
        """95%, clustered by family. With too few labels it could not be trusted, and there is none."""
        if (
            self.labelled < min(MIN_LABELLED, self.population)
            or self.labelled_families < MIN_LABELLED_FAMILIES
        ):
            return None
        reach = t_quantile(self.labelled_families) * math.sqrt(self.variance)
        return self.value - reach, self.value + reach

    def labels_to_settle(self, threshold: float) -> int | None:
        """About how many in all would put the interval on one side of `threshold`, if any number would."""
        allowed = ((self.value - threshold) / (t_quantile(self.labelled_families) + _POWER)) ** 2
        room = allowed - max(0.0, self.variance - self.sampling_variance)
        if room <= 0 or self.labelled == self.population:
            return None
        each = self.sampling_variance / (1 / self.labelled - 1 / self.population)
        return max(self.labelled + 1, math.ceil(each / (room + each / self.population)))


def corrected_mean(
    families: Sequence[str],
    judged: Sequence[float],
    labelled: Mapping[int, float],
    *,
    trust: float | None = None,
) -> Corrected:
    """The mean over families that people would have given everything.

    `families` and `judged` have an entry for every item, and `labelled` has people's figure for a simple
    random sample of them, by position. By default `trust` is the value that gives the least variance.
    """
    sizes = Counter(families)
    means: defaultdict[str, float] = defaultdict(float)
    for family, figure in zip(families, judged, strict=True):
        means[family] += figure / sizes[family]
    overall = math.fsum(means.values()) / len(sizes)

    # Each family counts once, so an item of a large family weighs less.
    total = math.fsum(1 / sizes[families[item]] for item in labelled)
    weights = {item: 1 / sizes[families[item]] / total for item in labelled}
    if trust is None:
        trust = _best_trust(weights, judged, labelled)
    residuals = {item: figure - trust * judged[item] for item, figure in labelled.items()}
    correction = math.fsum(weights[item] * residuals[item] for item in labelled)

    influence = {family: trust * (mean - overall) / len(sizes) for family, mean in means.items()}
    parts = {item: weights[item] * (residuals[item] - correction) for item in labelled}
    for item, part in parts.items():
        influence[families[item]] += part
    clusters = len({families[item] for item in labelled})
    small_sample = clusters / max(1, clusters - 1)
    unlabelled = 1 - len(labelled) / len(judged)
    unseen = _UNSEEN_SQUARED_ERROR * unlabelled / len(labelled) ** 2
    return Corrected(
        judged=overall,
        value=trust * overall + correction,
        trust=trust,
        labelled=len(labelled),
        labelled_families=clusters,
        population=len(judged),
        variance=small_sample * math.fsum(each**2 for each in influence.values()) + unseen,
        sampling_variance=small_sample * unlabelled * math.fsum(each**2 for each in parts.values()) + unseen,
    )


def _best_trust(
    weights: Mapping[int, float], judged: Sequence[float], labelled: Mapping[int, float]
) -> float:
    """The slope of people's figures on the judge's, kept between 0 and 1."""
    judge = math.fsum(weight * judged[item] for item, weight in weights.items())
    people = math.fsum(weight * labelled[item] for item, weight in weights.items())
    spread = math.fsum((weight * (judged[item] - judge)) ** 2 for item, weight in weights.items())
    together = math.fsum(
        weight**2 * (judged[item] - judge) * (labelled[item] - people) for item, weight in weights.items()
    )
    return min(1.0, max(0.0, together / spread)) if spread > 1e-18 else 1.0
