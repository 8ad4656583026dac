"""The rules that policies are built from. Each gives a row of the report.

No row names a family or a case, so a sealed holdout's rows can be shown.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Literal

from evalfarm_core.records import Record
from evalfarm_gate.policy.evidence import Tally
from evalfarm_gate.policy.statistics import sign_test, significant

Reason = Literal[
    "too_few_families",
    "gain_too_small",
    "gain_uncertain",
    "may_be_worse",
    "family_regression",
    "critical_failed",
]

MIN_FAMILIES = 6
MIN_GAIN = Fraction(1, 20)
LEVEL = Fraction(1, 20)
CRITICAL_MARGIN = Fraction(1, 50)


class Rule(Record):
    reason: Reason
    """The code that is reported when the rule fails."""
    title: str
    passed: bool | None
    """None when the rule was not reached."""
    figure: str
    threshold: str


def enough_families(families: int) -> Rule:
    return Rule(
        reason="too_few_families",
        title="Independent families",
        passed=families >= MIN_FAMILIES,
        figure=f"{families:,}",
        threshold=f"at least {MIN_FAMILIES}",
    )


def large_enough_gain(tally: Tally) -> Rule:
    return Rule(
        reason="gain_too_small",
        title="Mean gain",
        passed=tally.gain >= MIN_GAIN,
        figure=format_near(float(tally.gain), float(MIN_GAIN), "+"),
        threshold=f"at least {float(MIN_GAIN):+}",
    )


def more_wins_than_chance(tally: Tally, level: Fraction) -> Rule:
    record = f"{tally.wins:,} won, {tally.losses:,} lost, {tally.ties:,} tied"
    return Rule(
        reason="gain_uncertain",
        title="Sign test over families",
        passed=significant(tally.wins, tally.losses, level),
        figure=f"{_format_p(tally.wins, tally.losses, level)} ({record})",
        threshold=f"p at most {float(level):.3g}",
    )


def _family_rule(passed: bool | None, figure: str, threshold: str) -> Rule:
    return Rule(
        reason="family_regression",
        title="No family regresses",
        passed=passed,
        figure=figure,
        threshold=threshold,
    )


def no_loss(tally: Tally) -> Rule:
    return _family_rule(tally.losses == 0, _format_losses(tally), "no loss")


def no_confirmed_loss(tally: Tally, confirmed: int | None) -> Rule:
    """`confirmed` is how many losses fresh episodes confirmed, or None if they were not run."""
    figure, threshold = _format_losses(tally), "no loss that fresh episodes confirm"
    if confirmed is not None:
        return _family_rule(confirmed == 0, f"{figure}, {confirmed:,} confirmed", threshold)
    if tally.losses:
        return _family_rule(None, f"{figure}, not run again as another rule failed", threshold)
    return _family_rule(True, figure, threshold)


def _critical_rule(tally: Tally, passed: bool | None, detail: str, threshold: str) -> Rule:
    figure = (
        f"failed in {tally.critical_both + tally.critical_worse:,} of {tally.pairs:,} episodes; "
        f"incumbent {tally.critical_both + tally.critical_better:,}"
    )
    return Rule(
        reason="critical_failed",
        title="Critical criteria",
        passed=passed,
        figure=f"{figure} ({detail})" if detail else figure,
        threshold=threshold,
    )


def no_critical_failure(tally: Tally) -> Rule:
    return _critical_rule(tally, tally.critical_both + tally.critical_worse == 0, "", "no failure")


def no_more_critical_failures(tally: Tally) -> Rule:
    worse, better, margin = tally.critical_worse, tally.critical_better, float(CRITICAL_MARGIN)
    return _critical_rule(
        tally,
        tally.critical_excess <= CRITICAL_MARGIN and not significant(worse, better, LEVEL),
        f"{format_near(float(tally.critical_excess), margin, '+')}, {_format_p(worse, better)}",
        f"at most {margin:+}, and p above {float(LEVEL)}",
    )


def format_near(value: float, threshold: float, sign: str = "") -> str:
    """Three decimals, or as many more as keep a near miss from reading as the threshold itself."""
    places = 3
    while value != threshold and round(value, places) == threshold and places < 17:
        places += 1
    return f"{value:{sign}.{places}f}"


def _format_losses(tally: Tally) -> str:
    return f"{tally.losses:,} of {tally.families:,} lost"


def _format_p(wins: int, losses: int, level: Fraction = LEVEL) -> str:
    p = sign_test(wins, losses)
    return "p < 0.001" if p < 0.001 else f"p = {format_near(p, float(level))}"
