"""A split's report: a score for training, a decision for a paired split, or what is missing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from evalfarm_core.errors import Damaged
from evalfarm_core.model.results import Flag
from evalfarm_gate.policy import Decision, Evidence, GatePolicy, Look, Pair, advance, split_score
from evalfarm_gate.policy.decision import decision_on
from evalfarm_gate.policy.goals import MeanTest
from evalfarm_gate.policy.rules import MIN_FAMILIES
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.scoring import cautions
from evalfarm_gate.scoring.arm_usage import usage_fields
from evalfarm_gate.scoring.criteria import most_failed
from evalfarm_gate.scoring.families import keep_families
from evalfarm_gate.scoring.gaps import GapCount
from evalfarm_gate.scoring.looks import FamilySizes
from evalfarm_gate.scoring.marking import Keep, MarkedDraw, Marking
from evalfarm_gate.scoring.repeats import unstable_cases
from evalfarm_gate.scoring.reports import ArmReport, DrawIndex, FamilyScore, Gaps, SplitReport
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_gate.scoring.served import SameModels
from evalfarm_storage.store import Store

_WORST_FAMILIES = 10


def score_training(store: Store, split: StoredSplit, results: OrderResults, keep: Keep) -> SplitReport:
    """Scores each of the order's arms, however many it has."""
    gaps = GapCount()
    marking = Marking(store, results, split, gaps, keep)
    reasons = ("missing_evidence",) if gaps.gaps().count else ()
    report = _report(split, [(Look(), marking)], gaps.gaps(), reasons)
    return report if report.invalid else report.model_copy(update={"weakest": _weakest(marking)})


def compare_on_training(
    store: Store, split: StoredSplit, results: OrderResults, keep: Keep, repeats: int, margin: float
) -> SplitReport:
    """Two arms, with the figures and the finding of a paired split. No rule applies, so none fails."""
    gaps = GapCount()
    marking = Marking(store, results, split, gaps, keep)
    reasons = ("missing_evidence",) if gaps.gaps().count else ()
    report = _report(split, [(Look(), marking)], gaps.gaps(), reasons)
    if reasons:
        return report
    evidence = _evidence(marking)
    mean = MeanTest(evidence.tally(lambda _, pairs: pairs / repeats), "better", margin)
    few = f"With fewer than {MIN_FAMILIES} different questions, no candidate is found better or no worse."
    decision = decision_on(evidence, mean, [], [few if split.families < MIN_FAMILIES else None], advise=False)
    return _decided(report, decision, list(marking.draws), keep)


def decide_split(
    store: Store,
    split: StoredSplit,
    policy: GatePolicy,
    results: Sequence[OrderResults],
    keep: Keep,
    same_models: SameModels = SameModels(),  # noqa: B008 - it is immutable
) -> SplitReport:
    """`results` are those of every look so far, in order. The incumbent is each order's first arm."""
    gaps, sizes = GapCount(), FamilySizes(store, split)
    runs: Counter[str] = Counter()
    markings = [Marking(store, each, split, gaps, keep, runs) for each in results]
    reasons = _why_invalid(markings, gaps.gaps(), same_models)
    # An invalid look ends the split, so only the last can be one. The policy is never shown it.
    evidence = [_evidence(marking) for marking in (markings[:-1] if reasons else markings)]
    try:
        looks, decision = advance(policy, sizes, evidence)
    except ValueError as error:
        raise Damaged(
            f"A split's looks do not follow from its policy: {error}. Run `evalfarm verify`."
        ) from None
    marked = list(zip(looks, markings, strict=False))
    report = _report(split, marked, gaps.gaps(), reasons)
    if reasons:
        return report
    if decision is None:
        return report.model_copy(update=_as_stored(looks[-1], sizes))
    scored = list(_draws(marking for look, marking in marked if look.scored))
    if cautions.default_cap_may_decide(scored, decision, policy.terms):
        return _report(split, marked, gaps.gaps(), ("default_cap",))
    if cautions.ties_in_silence(scored, decision, policy.terms):
        return _report(split, marked, gaps.gaps(), ("no_replies",))
    return _decided(report, decision, scored, keep)


def _decided(report: SplitReport, decision: Decision, scored: list[MarkedDraw], keep: Keep) -> SplitReport:
    length = cautions.length_of(scored)
    return report.model_copy(
        update={
            "length": length,
            "warnings": (*report.warnings, *cautions.length_cautions(length)),
            "reasons": decision.reasons,
            "decision": decision.model_copy(update={"by_family": decision.by_family[:_WORST_FAMILIES]}),
            "by_family": keep_families(decision.by_family, keep),
        }
    )


def _evidence(marking: Marking) -> Evidence:
    return Evidence.of([Pair(draw.family, *draw.grades) for draw in marking.draws])


def _as_stored(look: Look, sizes: FamilySizes) -> dict[str, object]:
    wanted = (look.pairs or {}).items()
    if look.confirmation:
        return {"confirm": {family: len(pairs) // sizes[family] for family, pairs in wanted}}
    return {
        "next_look": {family: (pairs.start, pairs.stop) for family, pairs in wanted},
        "next_look_scored": look.scored,
    }


def _why_invalid(markings: Sequence[Marking], gaps: Gaps, same_models: SameModels) -> tuple[str, ...]:
    reasons = ["missing_evidence"] if gaps.count else []
    if not same_models.holds(markings):
        reasons.append("model_changed")
    return tuple(reasons)


def _served(markings: Sequence[Marking]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the models that served as the actor, and as the judge."""
    return (
        tuple(sorted({name for marking in markings for arm in marking.actor_models for name in arm if name})),
        tuple(sorted({name for marking in markings for name in marking.judge_models})),
    )


def _report(
    split: StoredSplit, looks: Sequence[tuple[Look, Marking]], gaps: Gaps, reasons: tuple[str, ...]
) -> SplitReport:
    own = [marking for look, marking in looks if not look.confirmation]
    scored = [marking for look, marking in looks if look.scored]
    actor_models, judge_models = _served([marking for _, marking in looks])
    names = [arm.name for arm in own[0].results.order.arms]
    unstable, most_unstable = unstable_cases(() if reasons else _draws(own), names)
    arms = tuple(_arm_report(own, () if reasons else scored, arm) for arm in range(len(names)))
    return SplitReport(
        expected=_episodes(own),
        families=split.families,
        gaps=gaps,
        reasons=reasons,
        arms=arms,
        warnings=tuple(cautions.flag_cautions(arms)),
        actor_models=actor_models,
        judge_models=judge_models,
        criteria=() if reasons else most_failed([marking.criteria for marking in scored]),
        draws=tuple(_index(looks, confirmation=False)),
        confirmation_episodes=_episodes(marking for look, marking in looks if look.confirmation),
        confirmation_draws=tuple(_index(looks, confirmation=True)),
        unscored_episodes=_episodes(own) - _episodes(scored),
        unstable_cases=unstable,
        most_unstable=most_unstable,
    )


def _episodes(markings: Iterable[Marking]) -> int:
    return sum(marking.results.order.episodes for marking in markings)


def _draws(markings: Iterable[Marking]) -> Iterator[MarkedDraw]:
    return (draw for marking in markings for draw in marking.draws)


def _index(looks: Sequence[tuple[Look, Marking]], *, confirmation: bool) -> Iterator[DrawIndex]:
    for number, (look, marking) in enumerate(looks):
        if look.confirmation == confirmation:
            source = {"order": marking.results.digest if number else None, "scored": look.scored}
            yield from (index.model_copy(update=source) for index in marking.index)


def _arm_report(markings: Sequence[Marking], scored: Sequence[Marking], arm: int) -> ArmReport:
    tries = [marking.results.tries[arm] for marking in markings]
    copied = any(marking.results.order.sources for marking in markings)
    return ArmReport(
        **usage_fields(markings[0].results.order.arms[arm], [each.actor for each in tries], whole=not copied),
        served=tuple(sorted({name for marking in markings for name in marking.actor_models[arm] if name})),
        name=markings[0].results.order.arms[arm].name,
        score=split_score((draw.family, draw.grades[arm]) for draw in _draws(scored)) if scored else None,
        attempts=sum(each.all for each in tries),
        failed_attempts=dict(sum((each.failed for each in tries), Counter[str]())),
        flags=dict(sum((marking.flags[arm] for marking in markings), Counter[Flag]())),
    )


def _weakest(marking: Marking) -> tuple[FamilyScore, ...]:
    by_family = defaultdict(list)
    for draw in marking.draws:
        by_family[draw.family].append(draw.grades[0].score)
    scores = sorted((sum(found) / len(found), family) for family, found in by_family.items())
    return tuple(FamilyScore(family=family, score=score) for score, family in scores[:_WORST_FAMILIES])
