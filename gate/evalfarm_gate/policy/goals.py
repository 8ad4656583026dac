"""The two questions about the mean score, "better?" and "no worse?", and the finding that they give."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from evalfarm_core.model.goals import Finding, Goal
from evalfarm_gate.policy import rules
from evalfarm_gate.policy.evidence import Tally
from evalfarm_gate.policy.rules import LEVEL, MIN_FAMILIES, MIN_GAIN, Rule
from evalfarm_gate.policy.statistics import t_quantile

_MOST_FAMILIES_ADVISED = 100_000
_FEWEST_WINS = 5
# Standard errors to spare, for a larger pack to settle the question four times in five.
_POWER = 0.84


def reach(variance: float, families: int, cases: float, margin: float, level: Fraction = LEVEL) -> float:
    """How far the true gain may lie from the observed one, on one side.

    This is Student's bound over families, with a floor under the variance. Tied cases have no variance,
    yet a candidate that fails a share q of cases outright often shows none of them in a small pack. Such
    cases would add about q to the variance of a case, so that much is added, with q as large as the
    bound itself (as in Wilson's interval) but no larger than the margin.

    `variance` is that of the families' gains. The floor is always taken at 95%: it concerns which cases
    the pack holds, and further looks at the same pack do not change that.
    """
    if families < 2:
        return math.inf
    observed = t_quantile(families, 1 - level) ** 2 * variance / families
    unseen = t_quantile(families, 1 - LEVEL) ** 2 / cases
    as_large_as_the_bound = unseen / 2 + math.sqrt(unseen**2 / 4 + observed)
    # The last digits of a quantile depend on scipy's build, and a verdict must not.
    return round(min(as_large_as_the_bound, math.sqrt(observed + unseen * margin)), 9)


@dataclass(frozen=True)
class MeanTest:
    """What one tally says about the mean gain, with each test at the one-sided `level`."""

    tally: Tally
    goal: Goal
    margin: float
    level: Fraction = LEVEL

    def rules(self) -> list[Rule]:
        return self._rules_for_better() if self.goal == "better" else [self._rule_for_no_worse()]

    @property
    def met(self) -> bool:
        return self._better if self.goal == "better" else self._no_worse

    @property
    def finding(self) -> Finding:
        if self._better:
            return "better"
        if self._no_worse:
            return "no_worse"
        return "worse" if self.tally.gain + self._reach < 0 else "unclear"

    @cached_property
    def lower_bound(self) -> float:
        return max(-1.0, round(float(self.tally.gain) - self._reach, 9))

    @cached_property
    def families_to_settle(self) -> int | None:
        """About how many families like these would show the candidate to be either no worse or worse."""
        if self.goal == "better" or self.finding != "unclear":
            return None
        tally, gain = self.tally, float(self.tally.gain)
        # A gain that could not be shown may be luck, so the advice does not count on it.
        room = max(min(gain, 0) + self.margin, -gain)

        def settles(families: int) -> bool:
            cases = tally.cases * families / tally.families
            bound = reach(tally.variance, families, cases, self.margin, self.level)
            return bound + _POWER * math.sqrt(tally.variance / families) < room

        sizes = range(max(MIN_FAMILIES, tally.families + 1), _MOST_FAMILIES_ADVISED)
        place = bisect_left(sizes, True, key=settles)
        return _round_up(sizes[place]) if place < len(sizes) else None

    def note(self) -> str | None:
        """Why the goal was missed, and what to do about it."""
        tally, margin = self.tally, f"{self.margin:g}"
        if self.met:
            return None
        if self.goal == "better":
            if self.finding == "no_worse" and tally.gain < MIN_GAIN:
                return "If this change is not meant to raise the score, test it with --goal no-worse."
            if tally.families >= MIN_FAMILIES and tally.losses == 0 < tally.wins < _FEWEST_WINS:
                return (
                    f"No family lost, but the sign test needs at least {_FEWEST_WINS} wins and drops ties. "
                    "Add families that the incumbent gets wrong."
                )
            return None
        if self.finding == "worse":
            return f"The candidate scores measurably lower, and its loss may be {margin} or more."
        advice = (
            f"About {self.families_to_settle:,} families like these would settle it."
            if self.families_to_settle
            else "No pack of a practical size would settle it at this margin."
        )
        return (
            f"The pack is too small to tell: it shows no clear loss, but cannot rule out one of {margin}. "
            + advice
        )

    @cached_property
    def _reach(self) -> float:
        tally = self.tally
        return reach(tally.variance, tally.families, tally.cases, self.margin, self.level)

    @cached_property
    def _better(self) -> bool:
        return self.tally.families >= MIN_FAMILIES and all(rule.passed for rule in self._rules_for_better())

    @property
    def _no_worse(self) -> bool:
        # Asking the easier question must never fail a candidate that passes the harder one.
        return self._better or (self.tally.families >= MIN_FAMILIES and self._loss_ruled_out)

    @property
    def _loss_ruled_out(self) -> bool:
        return self.lower_bound > -self.margin

    def _rules_for_better(self) -> list[Rule]:
        return [rules.large_enough_gain(self.tally), rules.more_wins_than_chance(self.tally, self.level)]

    def _rule_for_no_worse(self) -> Rule:
        figure = f"gain at least {rules.format_near(self.lower_bound, -self.margin, '+')}"
        if self._no_worse != self._loss_ruled_out:
            figure += ", but it passes as better" if self._no_worse else ", but on too few families"
        return Rule(
            reason="may_be_worse",
            title="No worse on average",
            passed=self._no_worse,
            figure=figure,
            threshold=f"above {-self.margin:g}, at 95% confidence",
        )


def _round_up(number: int) -> int:
    """To two significant digits."""
    step = int(10 ** max(0, len(str(number)) - 2))
    return -(-number // step) * step
