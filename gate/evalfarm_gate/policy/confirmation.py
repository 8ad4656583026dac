"""How `large-pack` tests the families that lost on fresh pairs."""

from __future__ import annotations

import math
from collections import Counter
from fractions import Fraction

from evalfarm_gate.policy.evidence import Evidence, Family
from evalfarm_gate.policy.rules import LEVEL
from evalfarm_gate.policy.statistics import significant

MIN_PAIRS = 20
WORST_ONE_IN = 5
PAIRS_FOR_THE_WORST = 60


def confirmation_pairs(losing: int, rank: int) -> int:
    """The fewest fresh pairs for one of `losing` families, of which `rank` lost at least as much as it.

    The more families lose by chance, the higher the bar for each, so the likeliest to be broken get
    more pairs. Only the first episodes choose them, which leaves the test on the fresh ones exact.
    """
    if rank * WORST_ONE_IN <= losing:
        return PAIRS_FOR_THE_WORST
    enough_to_reach_the_level = (math.ceil(losing / LEVEL) - 1).bit_length()
    return max(MIN_PAIRS, enough_to_reach_the_level)


def pairs_wanted(evidence: Evidence) -> dict[str, int]:
    """For each losing family, by name."""
    deltas = {name: Fraction(family.gain, family.pairs) for name, family in sorted(evidence.losing().items())}
    pairs, rank = {}, 0
    for delta, count in sorted(Counter(deltas.values()).items()):
        rank += count
        pairs[delta] = confirmation_pairs(len(deltas), rank)
    return {name: pairs[delta] for name, delta in deltas.items()}


def loss_confirmed(fresh: Family, losing: int) -> bool:
    """Whether a family's fresh pairs confirm its loss, as one of `losing` families tested."""
    return fresh.lost > fresh.won and significant(fresh.lost, fresh.won, LEVEL / losing)
