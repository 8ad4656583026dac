"""How `sequential` looks for a broken family: which are still in doubt, and when a loss is confirmed."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

from evalfarm_gate.policy.evidence import Evidence, Family
from evalfarm_gate.policy.schedule import MOST_PAIRS_A_FAMILY

FALSE_ALARMS = Fraction(1, 50)
"""The most that a split with no worse family is rejected for one, over all its families and looks."""

BROKEN_LOSS = 0.3

_LIVE_ROUNDS = (1, 1, 2, 4, 8, 24, 58)
_BATCH_ROUNDS = (8, 64)
_LOSING_SHARE = Fraction(17, 20)
_LOG_ODDS_TO_CLEAR = 2.0
_FEWEST_PAIRS_TO_CLEAR = 2
_LEAST_VARIANCE = 0.03
_SMALLEST_LOOK = 40


class Round(NamedTuple):
    """One look at the families in doubt."""

    pairs_each: int
    most_pairs: int


def rounds(families: int, *, batch: bool) -> list[Round]:
    most = 8 * families + 200 if batch else 2 * families + 100
    return [Round(each, most) for each in (_BATCH_ROUNDS if batch else _LIVE_ROUNDS)]


def most_pairs(families: int, *, batch: bool) -> int:
    """In all the rounds together."""
    return sum(
        min(most, max(each * families, _SMALLEST_LOOK)) for each, most in rounds(families, batch=batch)
    )


def loss_confirmed(family: Family, families: int) -> bool:
    """A sign test that stays exact however often it is looked at, and whichever families are chosen.

    It is the likelihood ratio of a family that loses 85% of its untied pairs against a fair coin. For a
    family that is no likelier to lose than to win, that ever reaches k with chance at most 1/k (Ville's
    inequality).
    """
    if family.lost <= family.won:
        return False
    lost, whole = _LOSING_SHARE.as_integer_ratio()
    likelihood = (2 * lost) ** family.lost * (2 * (whole - lost)) ** family.won
    by_chance = whole ** (family.lost + family.won)
    return bool(likelihood * FALSE_ALARMS.numerator >= by_chance * families * FALSE_ALARMS.denominator)


class Screen:
    """Wald's sequential test of each family: is it like the others, or broken?

    It only chooses where more pairs go. It never rejects, so it can afford a normal approximation.
    """

    def __init__(self, scored: Evidence, gain: float) -> None:
        pairs = sum(family.pairs for family in scored.families.values())
        squares = math.fsum(family.squares for family in scored.families.values())
        self._variance = max(_LEAST_VARIANCE, squares / pairs - gain**2)
        # Families differ, so a sound one is not expected to have the whole of the mean gain.
        self._sound = max(0.0, 0.7 * gain)
        # All-or-nothing scores are too noisy to find a smaller loss at a reasonable cost.
        self._broken = -max(BROKEN_LOSS, 0.8 * math.sqrt(self._variance))

    def in_doubt(self, everything: Evidence) -> list[str]:
        """The likeliest to be broken first."""
        doubtful = [
            (odds, name)
            for name, family in everything.families.items()
            if (odds := self._log_odds(everything, family)) < _LOG_ODDS_TO_CLEAR
            or family.pairs < _FEWEST_PAIRS_TO_CLEAR
        ]
        return [name for _, name in sorted(doubtful)]

    def next_pairs(self, everything: Evidence, this: Round) -> dict[str, int]:
        room = {
            name: left
            for name in self.in_doubt(everything)
            if (left := MOST_PAIRS_A_FAMILY - everything.families[name].pairs) > 0
        }
        # Every look costs a round trip, so a few remaining families get more pairs at once.
        each = max(this.pairs_each, _SMALLEST_LOOK // max(1, len(room)))
        return {name: min(each, left) for name, left in list(room.items())[: this.most_pairs // each]}

    def _log_odds(self, evidence: Evidence, family: Family) -> float:
        above_halfway = evidence.delta(family) - (self._sound + self._broken) / 2
        return round((self._sound - self._broken) * family.pairs * above_halfway / self._variance, 9)
