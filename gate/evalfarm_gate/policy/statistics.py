"""The sign test and the interval for a mean. scipy is imported only when it is needed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

# Up to this many untied pairs, counting outcomes in integers is quicker than importing scipy.
_COUNTED_UP_TO = 1000


@lru_cache(256)
def sign_test(wins: int, losses: int) -> float:
    """The chance of at least this many wins from a fair coin."""
    if wins + losses <= _COUNTED_UP_TO or wins == 0:
        return float(_exact_sign_test(wins, losses))
    from scipy.special import betainc

    # The last digits depend on scipy's build, and a stored figure should not.
    return float(f"{betainc(wins, losses + 1, 0.5):.9e}")


def significant(wins: int, losses: int, level: Fraction) -> bool:
    """Whether the sign test's p is at most `level`. Rounding never decides it."""
    p = sign_test(wins, losses)
    if math.isclose(p, level, rel_tol=1e-7):
        return _exact_sign_test(wins, losses) <= level
    return p < float(level)


def _exact_sign_test(wins: int, losses: int) -> Fraction:
    if wins == 0:
        return Fraction(1)
    tosses = wins + losses
    outcomes = ways = 1
    for lost in range(losses):
        ways = ways * (tosses - lost) // (lost + 1)
        outcomes += ways
    return Fraction(outcomes, 1 << tosses)


@lru_cache(256)
def t_quantile(clusters: int, share: Fraction = Fraction(39, 40)) -> float:
    """Student's quantile for a mean of this many clusters. By default, the reach of a 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(clusters - 1, float(share)))


def gain_interval(deltas: Sequence[float], mean: float) -> tuple[float, float] | None:
    """Student's 95% interval with one observation a family, kept within what a gain can be."""
    if len(deltas) < 2:
        return None
    variance = math.fsum((delta - mean) ** 2 for delta in deltas) / (len(deltas) - 1)
    reach = t_quantile(len(deltas)) * math.sqrt(variance / len(deltas)) if variance else 0.0
    low, high = round(mean - reach, 6), round(mean + reach, 6)
    return max(-1.0, min(low, mean)), min(1.0, max(high, mean))
