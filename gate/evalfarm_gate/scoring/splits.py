"""A split's report: a score for training, a decision for a paired split, or what is missing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from evalfarm_core.settings.schema import Policy
from evalfarm_gate.policy import Grade, Pair, confirmation_needed, decide, split_score
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.scoring.families import keep_families
from evalfarm_gate.scoring.gaps import GapCount
from evalfarm_gate.scoring.marking import Keep, Marking
from evalfarm_gate.scoring.reports import ArmReport, FamilyScore, Gaps, SplitReport
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_storage.store import Store

_WORST_FAMILIES = 10


def score_training(store: Store, split: StoredSplit, results: OrderResults, keep: Keep) -> SplitReport:
    gaps = GapCount()
    marking = Marking(store, results, split, gaps, keep)
    report = _report(split, [marking], gaps.gaps(), comparing=False)
    return report if report.invalid else report.model_copy(update={"weakest": _weakest(marking)})


def decide_split(
    store: Store, split: StoredSplit, policy: Policy, results: Sequence[OrderResults], keep: Keep
) -> SplitReport:
    """`results` are those of the split itself, and then those of its confirmation if one has run."""
    gaps = GapCount()
    markings = [Marking(store, each, split, gaps, keep) for each in results]
    report = _report(split, markings, gaps.gaps(), comparing=True)
    if report.invalid:
        return report
    pairs, *fresh = ([Pair(family, *grades) for family, grades in each.grades] for each in markings)
    if not fresh and (confirm := confirmation_needed(policy, pairs, markings[0].cases_by_family)):
        return report.model_copy(update={"confirm": confirm})
    decision = decide(policy, pairs, *fresh)
    return report.model_copy(
        update={
            "reasons": decision.reasons,
            "decision": decision.model_copy(update={"by_family": decision.by_family[:_WORST_FAMILIES]}),
            "by_family": keep_families(decision.by_family, keep),
        }
    )


def _report(split: StoredSplit, markings: Sequence[Marking], gaps: Gaps, *, comparing: bool) -> SplitReport:
    main, *confirmations = markings
    actor_models = sorted({name for marking in markings for name in marking.actor_models})
    judge_models = sorted({name for marking in markings for name in marking.judge_models})
    reasons = ["missing_evidence"] if gaps.count else []
    if comparing and max(len(actor_models), len(judge_models)) > 1:
        reasons.append("model_changed")
    arms = (
        ArmReport(
            name=arm.name,
            score=None if reasons else split_score((family, each[number]) for family, each in main.grades),
            attempts=main.results.tries[number].all,
            failed_attempts=dict(main.results.tries[number].failed),
            flags=dict(main.flags[number]),
        )
        for number, arm in enumerate(main.results.order.arms)
    )
    return SplitReport(
        expected=main.results.order.episodes,
        families=split.families,
        gaps=gaps,
        reasons=tuple(reasons),
        arms=tuple(arms),
        actor_models=tuple(actor_models),
        judge_models=tuple(judge_models),
        criteria=() if reasons else main.criteria(),
        draws=tuple(main.index),
        confirmation_episodes=sum(marking.results.order.episodes for marking in confirmations),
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
