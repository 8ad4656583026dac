"""The rules themselves, on counts. Stored verdicts are re-derived from here.

Any change that could alter an outcome needs a new RULES_VERSION, with these rules kept for old runs.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Literal, NamedTuple, get_args

from evalfarm_core.settings.schema import Policy
from evalfarm_gate.policy.statistics import significant

RULES_VERSION = 1

POLICIES: tuple[Policy, ...] = get_args(Policy)
Reason = Literal[
    "too_few_families", "gain_too_small", "gain_uncertain", "family_regression", "critical_failed"
]

MIN_FAMILIES = 6
MIN_GAIN = Fraction(1, 20)
LEVEL = Fraction(1, 20)
CRITICAL_MARGIN = Fraction(1, 50)
MIN_CONFIRMATION_PAIRS = 20
WORST_ONE_IN = 5
PAIRS_FOR_THE_WORST = 60


class Tally(NamedTuple):
    """All that the rules read of a split, confirmation apart."""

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


def outcomes(policy: Policy, tally: Tally, confirmed: int | None = None) -> dict[Reason, bool | None]:
    """Whether each rule passed, in the order of reporting; None for one that was not reached.

    `confirmed` is how many losses fresh episodes confirmed, if they were run.
    """
    if policy not in POLICIES:
        raise ValueError(f"unknown policy {policy!r}")
    regression: bool | None
    if policy == "strict":
        regression = tally.losses == 0
        critical = tally.critical_both + tally.critical_worse == 0
    else:
        regression = True if tally.losses == 0 else None if confirmed is None else confirmed == 0
        critical = not critical_more_often(tally)
    return {
        "too_few_families": tally.families >= MIN_FAMILIES,
        "gain_too_small": tally.gain >= MIN_GAIN,
        "gain_uncertain": significant(tally.wins, tally.losses, LEVEL),
        "family_regression": regression,
        "critical_failed": critical,
    }


def critical_more_often(tally: Tally) -> bool:
    excess = Fraction(tally.critical_worse - tally.critical_better, tally.pairs)
    return excess > CRITICAL_MARGIN or significant(tally.critical_worse, tally.critical_better, LEVEL)


def awaits_confirmation(policy: Policy, tally: Tally) -> bool:
    """Whether the verdict now hangs on the losing families alone."""
    passed = outcomes(policy, tally)
    return passed.pop("family_regression") is None and all(passed.values())


def confirmation_pairs(losing: int, rank: int) -> int:
    """The fewest fresh pairs for one of `losing` families, of which `rank` lost at least as much as it.

    The more families lose by chance, the higher the bar for each, so the likeliest to be broken get
    more pairs. Only the first episodes choose them, which leaves the test on the fresh ones exact.
    """
    if rank * WORST_ONE_IN <= losing:
        return PAIRS_FOR_THE_WORST
    enough_to_reach_the_level = (math.ceil(losing / LEVEL) - 1).bit_length()
    return max(MIN_CONFIRMATION_PAIRS, enough_to_reach_the_level)


def loss_confirmed(lost: int, won: int, losing: int) -> bool:
    """Whether a family's fresh pairs confirm its loss, as one of `losing` families tested."""
    return lost > won and significant(lost, won, LEVEL / losing)
