"""Deciding one split: which fresh episodes are needed, and then the decision."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

from evalfarm_core.records import Record
from evalfarm_core.settings.schema import Policy
from evalfarm_gate.policy import rules
from evalfarm_gate.policy.evidence import Evidence, Pair
from evalfarm_gate.policy.notes import notes_on
from evalfarm_gate.policy.rules import Reason
from evalfarm_gate.policy.statistics import gain_interval, sign_test
from evalfarm_gate.policy.wording import Rule, describe


class FamilyResult(Record):
    family: str
    episodes: int
    """On both arms together, confirmation apart."""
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


def confirmation_needed(policy: Policy, pairs: Sequence[Pair], cases: Mapping[str, int]) -> dict[str, int]:
    """For each family to run afresh on both arms, the repeats of each of its `cases[family]` cases."""
    if policy == "strict":
        return {}
    evidence = Evidence(pairs)
    if not rules.awaits_confirmation(policy, evidence.tally()):
        return {}
    return {name: -(-wanted // cases[name]) for name, wanted in sorted(_pairs_wanted(evidence).items())}


def decide(policy: Policy, pairs: Sequence[Pair], confirmation: Sequence[Pair] = ()) -> Decision:
    """Apply the policy to a complete split. The order of the pairs makes no difference.

    `confirmation` holds the pairs that `confirmation_needed` asked for. If they fall short this
    raises ValueError, since an untested loss must never pass.
    """
    evidence = Evidence(pairs)
    tally = evidence.tally()
    confirmed = _confirm(evidence, Evidence(confirmation)) if rules.awaits_confirmation(policy, tally) else {}
    count = sum(confirmed.values()) if confirmed else None
    passed = rules.outcomes(policy, tally, count)
    by_family = _by_family(evidence, confirmed)
    incumbent, candidate = evidence.scores()
    return Decision(
        families=tally.families,
        wins=tally.wins,
        losses=tally.losses,
        ties=tally.families - tally.wins - tally.losses,
        incumbent_score=float(incumbent),
        candidate_score=float(candidate),
        mean_delta=float(tally.gain),
        p_value=sign_test(tally.wins, tally.losses),
        interval=gain_interval([family.delta for family in by_family], float(tally.gain)),
        reasons=tuple(reason for reason, outcome in passed.items() if outcome is False),
        rules=describe(policy, tally, passed, count),
        notes=notes_on(policy, evidence, tally, passed),
        by_family=by_family,
    )


def _pairs_wanted(evidence: Evidence) -> dict[str, int]:
    deltas = {name: Fraction(family.gain, family.pairs) for name, family in evidence.losing().items()}
    pairs, rank = {}, 0
    for delta, count in sorted(Counter(deltas.values()).items()):
        rank += count
        pairs[delta] = rules.confirmation_pairs(len(deltas), rank)
    return {name: pairs[delta] for name, delta in deltas.items()}


def _confirm(evidence: Evidence, fresh: Evidence) -> dict[str, bool]:
    wanted = _pairs_wanted(evidence)
    confirmed = {}
    for name, pairs in wanted.items():
        family = fresh.families.get(name)
        if family is None or family.pairs < pairs:
            raise ValueError("a losing family lacks the fresh pairs that confirmation_needed asks for")
        confirmed[name] = rules.loss_confirmed(family.lost, family.won, len(wanted))
    return confirmed


def _by_family(evidence: Evidence, confirmed: Mapping[str, bool]) -> tuple[FamilyResult, ...]:
    results = [
        FamilyResult(
            family=name,
            episodes=2 * family.pairs,
            incumbent_score=family.incumbent / (family.pairs * evidence.unit),
            candidate_score=family.candidate / (family.pairs * evidence.unit),
            delta=evidence.delta(family),
            confirmed_loss=confirmed.get(name),
        )
        for name, family in evidence.families.items()
    ]
    return tuple(sorted(results, key=lambda result: (not result.confirmed_loss, result.delta, result.family)))
