"""A policy's decision on one split, as it is stored."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from evalfarm_core.model.goals import Finding
from evalfarm_core.records import Record
from evalfarm_gate.policy.evidence import Evidence
from evalfarm_gate.policy.goals import MeanTest
from evalfarm_gate.policy.rules import Reason, Rule
from evalfarm_gate.policy.statistics import gain_interval, sign_test


class FamilyResult(Record):
    family: str
    episodes: int
    """Scored episodes, on both arms together."""
    incumbent_score: float
    candidate_score: float
    delta: float
    confirmed_loss: bool | None
    """None unless the family was run again."""


class Decision(Record):
    """Only `by_family` names a family; the rest may be shown for a sealed holdout."""

    families: int
    wins: int
    losses: int
    ties: int
    incumbent_score: float
    candidate_score: float
    mean_delta: float
    p_value: float
    interval: tuple[float, float] | None
    """95% for the mean gain, clustered by family. One family gives none."""
    reasons: tuple[Reason, ...]
    """Every rule that failed. The split passes when there is none."""
    rules: tuple[Rule, ...]
    notes: tuple[str, ...]
    by_family: tuple[FamilyResult, ...]
    """Worst first: confirmed losses, then by gain."""
    finding: Finding | None = None
    """None in a decision that was stored before findings were."""
    lower_bound: float | None = None
    """For the goal no-worse: the one-sided bound on the gain that the rule read."""
    families_to_settle: int | None = None
    """For the goal no-worse, where the pack was too small to settle it."""
    stopped_early: bool = False
    """Not every family was run. The figures are those of the families that were."""
    looks: int | None = None
    """Set by a policy whose number of looks varies."""


def decision_on(
    evidence: Evidence,
    mean: MeanTest,
    rules: Sequence[Rule],
    notes: Iterable[str | None],
    confirmed: Mapping[str, bool] | None = None,
    *,
    advise: bool = True,
) -> Decision:
    """`evidence` holds the scored pairs. `confirmed` has the outcome for each family that was run again.

    `advise` is false where the test of the mean was cut short, and says nothing about the pack's size.
    """
    tally = mean.tally
    by_family = _by_family(evidence, confirmed or {})
    incumbent, candidate = evidence.scores()
    return Decision(
        families=tally.families,
        wins=tally.wins,
        losses=tally.losses,
        ties=tally.ties,
        incumbent_score=float(incumbent),
        candidate_score=float(candidate),
        mean_delta=float(tally.gain),
        p_value=sign_test(tally.wins, tally.losses),
        interval=gain_interval([family.delta for family in by_family], float(tally.gain)),
        reasons=tuple(rule.reason for rule in rules if rule.passed is False),
        rules=tuple(rules),
        notes=tuple(filter(None, (*notes, mean.note() if advise else None))),
        by_family=by_family,
        finding=mean.finding,
        lower_bound=mean.lower_bound if mean.goal == "no-worse" else None,
        families_to_settle=mean.families_to_settle if advise else None,
    )


def _by_family(evidence: Evidence, confirmed: Mapping[str, bool]) -> tuple[FamilyResult, ...]:
    results = [
        FamilyResult(
            family=name,
            episodes=2 * family.pairs,
            incumbent_score=evidence.mean(family.incumbent, family),
            candidate_score=evidence.mean(family.candidate, family),
            delta=evidence.delta(family),
            confirmed_loss=confirmed.get(name),
        )
        for name, family in evidence.families.items()
    ]
    return tuple(sorted(results, key=lambda result: (not result.confirmed_loss, result.delta, result.family)))
