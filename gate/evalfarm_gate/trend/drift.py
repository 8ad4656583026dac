"""The drift test: a one-sided permutation test on families, paired across benches."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np

ALPHA = 0.005
"""The chance of a false alarm, which must stay under 1 in 100 nights."""
EARLIER_BENCHES = 30
_RESAMPLES = 4999
_ROUNDING = 1e-9


def p_value(newest: Sequence[float], earlier: Sequence[Sequence[float]]) -> float:
    """The chance of a total this low if nothing has changed. Each bench gives one score for each family.

    With no change, each family's newest score is as likely to have been any of its scores. The test assumes
    nothing about their distribution, so it holds for small packs and for scores near 0 or 1.
    """
    scores = np.array([newest, *earlier]).T
    varying = scores[np.ptp(scores, axis=1) > 0]
    # Seeded by the scores, so that the same benches always give the same answer.
    random, totals = np.random.default_rng(zlib.crc32(scores.tobytes())), np.zeros(_RESAMPLES)
    for family in varying:
        totals += family[random.integers(len(family), size=_RESAMPLES)]
    return float((1 + np.sum(totals <= varying[:, 0].sum() + _ROUNDING)) / (1 + _RESAMPLES))
