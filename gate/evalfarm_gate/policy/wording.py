"""Each rule as a row of a report. No row names a family or a case, so a holdout's can be shown."""

from __future__ import annotations

from collections.abc import Mapping

from evalfarm_core.records import Record
from evalfarm_core.settings.schema import Policy
from evalfarm_gate.policy.rules import CRITICAL_MARGIN, LEVEL, MIN_FAMILIES, MIN_GAIN, Reason, Tally
from evalfarm_gate.policy.statistics import sign_test


class Rule(Record):
    reason: Reason
    """The code that is reported when the rule fails."""
    title: str
    passed: bool | None
    """None when the rule was not reached."""
    figure: str
    threshold: str


def describe(
    policy: Policy, tally: Tally, passed: Mapping[Reason, bool | None], confirmed: int | None
) -> tuple[Rule, ...]:
    ties = tally.families - tally.wins - tally.losses
    record = f"{tally.wins:,} won, {tally.losses:,} lost, {ties:,} tied"
    rows: dict[Reason, tuple[str, str, str]] = {
        "too_few_families": ("Independent families", f"{tally.families:,}", f"at least {MIN_FAMILIES}"),
        "gain_too_small": (
            "Mean gain",
            _beside(float(tally.gain), float(MIN_GAIN), "+"),
            f"at least {float(MIN_GAIN):+}",
        ),
        "gain_uncertain": (
            "Sign test over families",
            f"{_p(tally.wins, tally.losses)} ({record})",
            f"p at most {float(LEVEL)}",
        ),
        "family_regression": ("No family regresses", *_regression(policy, tally, confirmed)),
        "critical_failed": ("Critical criteria", *_critical(policy, tally)),
    }
    return tuple(
        Rule(reason=reason, title=title, passed=passed[reason], figure=figure, threshold=threshold)
        for reason, (title, figure, threshold) in rows.items()
    )


def _regression(policy: Policy, tally: Tally, confirmed: int | None) -> tuple[str, str]:
    figure = f"{tally.losses:,} of {tally.families:,} lost"
    if policy == "strict":
        return figure, "no loss"
    if confirmed is not None:
        figure += f", {confirmed:,} confirmed"
    elif tally.losses:
        figure += ", not run again as another rule failed"
    return figure, "no loss that fresh episodes confirm"


def _critical(policy: Policy, tally: Tally) -> tuple[str, str]:
    figure = (
        f"failed in {tally.critical_both + tally.critical_worse:,} of {tally.pairs:,} episodes; "
        f"incumbent {tally.critical_both + tally.critical_better:,}"
    )
    if policy == "strict":
        return figure, "no failure"
    margin = float(CRITICAL_MARGIN)
    excess = _beside((tally.critical_worse - tally.critical_better) / tally.pairs, margin, "+")
    return (
        f"{figure} ({excess}, {_p(tally.critical_worse, tally.critical_better)})",
        f"at most {margin:+}, and p above {float(LEVEL)}",
    )


def _p(wins: int, losses: int) -> str:
    p = sign_test(wins, losses)
    return "p < 0.001" if p < 0.001 else f"p = {_beside(p, float(LEVEL))}"


def _beside(value: float, threshold: float, sign: str = "") -> str:
    """Three decimals, or as many more as keep a near miss from reading as the threshold itself."""
    places = 3
    while value != threshold and round(value, places) == threshold and places < 17:
        places += 1
    return f"{value:{sign}.{places}f}"
