"""Whether a gain goes with longer replies. Model judges tend to prefer them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from statistics import fmean
from typing import NamedTuple

from evalfarm_core.records import Record
from evalfarm_gate.policy.statistics import t_quantile

_SMALLEST_GAIN = 0.02
_LONGER = math.log(1.15)
_ABOUT_EQUAL = math.log(1.1)
_SHARE_NOT_LONGER = 0.1
_ONE_SIDED = Fraction(19, 20)


class LengthPair(NamedTuple):
    family: str
    gain: float
    incumbent_characters: int
    candidate_characters: int


class LengthEffect(Record):
    incumbent_characters: int
    candidate_characters: int
    """Each is the mean over episodes of all that the actor wrote."""
    gain_at_equal_length: float | None = None
    """None unless the candidate gained, is clearly longer, and enough pairs are of about equal length."""
    explains_gain: bool = False
    """The candidate is clearly longer, and at least half of its gain cannot be shown to hold without that."""


def length_effect(pairs: Sequence[LengthPair]) -> LengthEffect | None:
    """Regress each pair's gain on the log of its ratio of lengths: the intercept is the gain at equal length.

    Families weigh alike, as in the scores, and errors are clustered by family. None if no lengths are known.
    """
    if not any(pair.incumbent_characters or pair.candidate_characters for pair in pairs):
        return None
    effect = LengthEffect(
        incumbent_characters=round(fmean(pair.incumbent_characters for pair in pairs)),
        candidate_characters=round(fmean(pair.candidate_characters for pair in pairs)),
    )
    by_family = defaultdict(list)
    for family, gain, before, after in pairs:
        by_family[family].append((math.log((after + 1) / (before + 1)), gain))
    families = list(by_family.values())
    stretches = [fmean(x for x, _ in family) for family in families]
    stretch, gain = fmean(stretches), fmean(fmean(y for _, y in family) for family in families)
    if gain < _SMALLEST_GAIN or stretch < _LONGER or len(families) < 2:
        return effect
    if stretch <= _reach([each - stretch for each in stretches]):
        return effect

    spread = fmean(fmean((x - stretch) ** 2 for x, _ in family) for family in families)
    not_longer = sum(x < _ABOUT_EQUAL for family in families for x, _ in family)
    if not_longer < _SHARE_NOT_LONGER * len(pairs) or not spread:
        # The line would be read far outside the data, where a judge's taste for length may have levelled off.
        return effect.model_copy(update={"explains_gain": True})
    slope = fmean(fmean((x - stretch) * (y - gain) for x, y in family) for family in families) / spread
    equal = gain - slope * stretch
    influences = [
        fmean((y - equal - slope * x) * (1 - stretch * (x - stretch) / spread) for x, y in family)
        for family in families
    ]
    explained = equal < gain / 2 or equal <= _reach(influences)
    return effect.model_copy(update={"gain_at_equal_length": round(equal, 6), "explains_gain": explained})


def _reach(influences: Sequence[float]) -> float:
    """Of a one-sided 95% bound, from each family's deviation."""
    count = len(influences)
    error = math.sqrt(math.fsum(each**2 for each in influences) / (count * (count - 1)))
    return t_quantile(count, _ONE_SIDED) * error if error else 0.0
