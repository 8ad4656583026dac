"""Advice that goes with a decision. It never changes one, and names no family."""

from __future__ import annotations

import math
from statistics import NormalDist, pstdev

from evalfarm_gate.policy import rules
from evalfarm_gate.policy.evidence import Evidence, Tally
from evalfarm_gate.policy.rules import LEVEL
from evalfarm_gate.policy.statistics import significant

# From about here, a judge that errs on a few criteria in a hundred is enough to fail strict.
_MANY_FAMILIES = 20


def noise_note(evidence: Evidence, tally: Tally, *, gained: bool) -> str | None:
    """For `strict`, when it fails over what looks like noise. `gained`: the goal was met."""
    if not gained and tally.families < _MANY_FAMILIES:
        return None
    if not rules.no_more_critical_failures(tally).passed or significant(tally.losses, tally.wins, LEVEL):
        return None
    findings = []
    if tally.losses:
        if _a_loss_stands_out(evidence):
            return None
        findings.append("no family lost by more than scores vary anyway")
    if not rules.no_critical_failure(tally).passed:
        findings.append("the candidate fails critical criteria not measurably more often than the incumbent")
    if not findings:
        return None
    return (
        f"On a pack like this, noise alone would fail the strict policy: {', and '.join(findings)}. "
        'The sequential and large-pack policies ([gate] policy = "sequential") allow for noise'
        + (" and test losses on fresh episodes." if gained else ", but this gain would not pass them either.")
    )


def _a_loss_stands_out(evidence: Evidence) -> bool:
    """Whether some family lost by more than the worst of so many unchanged families would."""
    errors = -NormalDist().inv_cdf(float(LEVEL) / len(evidence.families))
    noise = _noise_of_a_pair(evidence)
    # Scores move in steps, so half a step is allowed on top of the normal curve's reach.
    whole_steps = all(isinstance(family.gain, int) for family in evidence.families.values())
    half_a_step = 1 / (2 * evidence.unit) if whole_steps else 0
    return any(
        -family.gain / evidence.unit - half_a_step > errors * noise * math.sqrt(family.pairs)
        for family in evidence.losing().values()
    )


def _noise_of_a_pair(evidence: Evidence) -> float:
    """The standard deviation of one pair's difference: within families, where they have several."""
    families = evidence.families.values()
    freedom = sum(family.pairs - 1 for family in families)
    if 2 * freedom >= len(families):
        within = math.fsum(family.squares - family.pairs * evidence.delta(family) ** 2 for family in families)
        return math.sqrt(max(0, within) / freedom)
    # Losses are left out, or real regressions would vouch for one another.
    return pstdev([evidence.delta(family) for family in families if family.gain >= 0] or [0.0])
