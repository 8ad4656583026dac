"""A split's report: a score for training, a decision for a paired split, or what is missing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from evalfarm_core.model.results import Flag
from evalfarm_gate.policy import Evidence, GatePolicy, Grade, Look, Pair, advance, split_score
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.scoring.criteria import most_failed
from evalfarm_gate.scoring.families import keep_families
from evalfarm_gate.scoring.gaps import GapCount
from evalfarm_gate.scoring.looks import FamilySizes
from evalfarm_gate.scoring.marking import Keep, Marking
from evalfarm_gate.scoring.reports import ArmReport, FamilyScore, Gaps, SplitReport
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_storage.store import Store

_WORST_FAMILIES = 10


def score_training(store: Store, split: StoredSplit, results: OrderResults, keep: Keep) -> SplitReport:
    """Scores each of the order's arms, however many it has."""
    gaps = GapCount()
    marking = Marking(store, results, split, gaps, keep)
    reasons = ("missing_evidence",) if gaps.gaps().count else ()
    report = _report(split, [marking], [], gaps.gaps(), reasons)
    return report if report.invalid else report.model_copy(update={"weakest": _weakest(marking)})


def decide_split(
    store: Store, split: StoredSplit, policy: GatePolicy, results: Sequence[OrderResults], keep: Keep
) -> SplitReport:
    """`results` are those of every look so far, in order. The incumbent is each order's first arm."""
    gaps, sizes = GapCount(), FamilySizes(store, split)
    markings = [Marking(store, each, split, gaps, keep) for each in results]
    reasons = _why_invalid(markings, gaps.gaps())
    # An invalid look ends the split, so only the last can be one. The policy is never shown it.
    looks, decision = advance(policy, sizes, map(_evidence, markings[:-1] if reasons else markings))
    scored = [marking for marking, look in zip(markings, looks, strict=False) if look.scored]
    report = _report(split, scored, markings[len(scored) :], gaps.gaps(), reasons)
    if reasons:
        return report
    if decision is None:
        return report.model_copy(update=_as_stored(looks[-1], sizes))
    return report.model_copy(
        update={
            "reasons": decision.reasons,
            "decision": decision.model_copy(update={"by_family": decision.by_family[:_WORST_FAMILIES]}),
            "by_family": keep_families(decision.by_family, keep),
        }
    )


def _evidence(marking: Marking) -> Evidence:
    return Evidence([Pair(family, *grades) for family, grades in marking.grades])


def _as_stored(look: Look, sizes: FamilySizes) -> dict[str, object]:
    return {"confirm": {family: len(pairs) // sizes[family] for family, pairs in (look.pairs or {}).items()}}


def _why_invalid(markings: Sequence[Marking], gaps: Gaps) -> tuple[str, ...]:
    reasons = ["missing_evidence"] if gaps.count else []
    if max(map(len, _served(markings))) > 1:
        reasons.append("model_changed")
    return tuple(reasons)


def _served(markings: Sequence[Marking]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the models that served as the actor, and as the judge."""
    return (
        tuple(sorted({name for marking in markings for name in marking.actor_models})),
        tuple(sorted({name for marking in markings for name in marking.judge_models})),
    )


def _report(
    split: StoredSplit,
    scored: Sequence[Marking],
    confirmations: Sequence[Marking],
    gaps: Gaps,
    reasons: tuple[str, ...],
) -> SplitReport:
    actor_models, judge_models = _served([*scored, *confirmations])
    arms = range(len(scored[0].results.order.arms))
    return SplitReport(
        expected=sum(marking.results.order.episodes for marking in scored),
        families=split.families,
        gaps=gaps,
        reasons=reasons,
        arms=tuple(_arm_report(scored, arm, valid=not reasons) for arm in arms),
        actor_models=actor_models,
        judge_models=judge_models,
        criteria=() if reasons else most_failed([marking.criteria for marking in scored]),
        draws=tuple(index for marking in scored for index in marking.index),
        confirmation_episodes=sum(marking.results.order.episodes for marking in confirmations),
    )


def _arm_report(scored: Sequence[Marking], arm: int, *, valid: bool) -> ArmReport:
    grades = ((family, by_arm[arm]) for marking in scored for family, by_arm in marking.grades)
    tries = [marking.results.tries[arm] for marking in scored]
    return ArmReport(
        name=scored[0].results.order.arms[arm].name,
        score=split_score(grades) if valid else None,
        attempts=sum(each.all for each in tries),
        failed_attempts=dict(sum((each.failed for each in tries), Counter[str]())),
        flags=dict(sum((marking.flags[arm] for marking in scored), Counter[Flag]())),
    )


def _weakest(marking: Marking) -> tuple[FamilyScore, ...]:
    grades: defaultdict[str, list[Grade]] = defaultdict(list)
    for family, by_arm in marking.grades:
        grades[family].append(by_arm[0])
    scores = sorted(
        (sum(grade.passed / grade.total for grade in found) / len(found), family)
        for family, found in grades.items()
    )
    return tuple(FamilyScore(family=family, score=score) for score, family in scores[:_WORST_FAMILIES])
