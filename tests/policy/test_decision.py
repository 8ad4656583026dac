import subprocess
import sys
from fractions import Fraction
from math import comb
from statistics import mean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from evalfarm_gate.policy import RULES_VERSION, Grade, Pair, split_score
from evalfarm_gate.policy.confirmation import confirmation_pairs
from evalfarm_gate.policy.statistics import sign_test, significant
from tests.policy.support import confirmation_needed, decide


def pair(family, before, after, total=4, critical=(False, False)):
    return Pair(family, Grade(before, total, critical[0]), Grade(after, total, critical[1]))


def families(wins=0, losses=0, ties=0):
    kinds = (("won", wins, 4), ("lost", losses, 2), ("tied", ties, 3))
    return [pair(f"{name}-{number}", 3, after) for name, count, after in kinds for number in range(count)]


def fresh(family, lost, won=0, pairs=20):
    return [pair(family, 3, after) for after in [2] * lost + [4] * won + [3] * (pairs - lost - won)]


def rule(decision, reason):
    return next(row for row in decision.rules if row.reason == reason)


def tail(wins, losses):
    return Fraction(sum(comb(wins + losses, k) for k in range(wins, wins + losses + 1)), 2 ** (wins + losses))


@pytest.mark.parametrize(
    ("record", "p", "reasons"),
    [
        ((6, 0, 0), 1 / 64, ()),
        ((5, 0, 1), 1 / 32, ()),
        ((4, 0, 2), 1 / 16, ("gain_uncertain",)),
        ((5, 1, 0), 7 / 64, ("gain_uncertain", "family_regression")),
        ((5, 0, 0), 1 / 32, ("too_few_families",)),
        ((0, 0, 6), 1, ("gain_too_small", "gain_uncertain")),
    ],
)
def test_strict_on_six_families(record, p, reasons):
    decision = decide("strict", families(*record))
    assert (decision.wins, decision.losses, decision.ties) == record
    assert (decision.p_value, decision.reasons) == (p, reasons)


def test_every_failed_rule_is_listed_in_order():
    decision = decide("strict", [pair("only", 4, 0, critical=(False, True))])
    expected = (
        "too_few_families",
        "gain_too_small",
        "gain_uncertain",
        "family_regression",
        "critical_failed",
    )
    assert decision.reasons == tuple(row.reason for row in decision.rules) == expected
    assert decision.interval is None


def test_a_gain_of_exactly_the_threshold_passes_though_floats_fall_short():
    assert 19 / 20 - 18 / 20 < 0.05
    assert decide("strict", [pair(str(n), 18, 19, total=20) for n in range(6)]).reasons == ()


def test_weights_with_no_practical_common_unit_are_still_exact():
    totals = [20 * (10**15 + n) for n in range(40)]
    pairs = [pair(str(n % 8), 7 + n, 7 + n + total // 20, total) for n, total in enumerate(totals)]
    assert decide("strict", pairs).reasons == ()
    assert decide("strict", [pair("0", 7, 6 + totals[0] // 20, totals[0]), *pairs[1:]]).reasons == (
        "gain_too_small",
    )


def test_a_family_ties_where_floats_would_not():
    assert 0.1 + 0.2 != 0.3
    assert decide("strict", [pair("f", 1, 3, total=10), pair("f", 2, 0, total=10)]).ties == 1


def test_a_near_miss_is_not_printed_as_the_threshold():
    pairs = [pair(str(n), 18, 19, total=20) for n in range(499)] + families(ties=1)
    row = rule(decide("strict", pairs), "gain_too_small")
    assert (row.passed, row.figure) == (False, "+0.0499")


def test_repeats_and_large_families_count_once():
    decision = decide("strict", [pair("big", 0, 4)] * 50 + [pair("small", 4, 0)])
    assert (decision.families, decision.mean_delta) == (2, 0)


@pytest.mark.parametrize(
    ("pairs", "worse", "better", "passed"),
    [(100, 2, 0, True), (99, 2, 0, False), (1000, 4, 0, True), (1000, 5, 0, False), (100, 30, 30, True)],
)
def test_large_pack_limits_critical_failures_by_margin_and_by_sign_test(pairs, worse, better, passed):
    failures = (
        [(False, True)] * worse + [(True, False)] * better + [(False, False)] * (pairs - worse - better)
    )
    evidence = [pair(str(n), 2, 3, critical=critical) for n, critical in enumerate(failures)]
    assert rule(decide("large-pack", evidence), "critical_failed").passed is passed
    assert decide("strict", evidence).reasons == ("critical_failed",)


def test_losing_families_are_run_again_in_whole_repeats():
    cases = {"lost-0": 1, "lost-1": 7, "lost-2": 50}
    assert confirmation_needed("large-pack", families(30, 3), cases) == {
        "lost-0": 20,
        "lost-1": 3,
        "lost-2": 1,
    }
    assert confirmation_needed("strict", families(30, 3), cases) == {}


def test_the_worst_fifth_get_more_pairs_but_a_tie_does_not_widen_it():
    pairs = [*families(40, 4), pair("worst", 4, 0)]
    cases = {each.family: 1 for each in pairs}
    assert confirmation_needed("large-pack", pairs, cases) == {"worst": 60} | {
        f"lost-{n}": 20 for n in range(4)
    }
    assert set(
        confirmation_needed("large-pack", [*families(40, 4), pair("worst", 3, 2)], cases).values()
    ) == {20}


@pytest.mark.parametrize("losing", [1, 52_428, 52_429, 500_000])
def test_there_are_always_enough_pairs_to_confirm_a_loss(losing):
    assert tail(confirmation_pairs(losing, losing), 0) <= Fraction(1, 20 * losing)


def test_nothing_is_run_again_once_another_rule_has_failed():
    assert confirmation_needed("large-pack", families(5, 1), {"lost-0": 1}) == {}
    decision = decide("large-pack", families(5, 1))
    assert decision.reasons == ("gain_uncertain",)
    assert rule(decision, "family_regression").passed is None


@pytest.mark.parametrize(("lost", "confirmed"), [(5, False), (6, True)])
def test_a_loss_is_confirmed_at_the_level_over_the_number_of_losing_families(lost, confirmed):
    decision = decide("large-pack", families(30, 2), fresh("lost-0", 0) + fresh("lost-1", lost))
    assert decision.reasons == (("family_regression",) if confirmed else ())
    assert decision.mean_delta == 28 / 32 / 4
    results = [(result.family, result.confirmed_loss) for result in decision.by_family[:3]]
    assert results[0 if confirmed else 1] == ("lost-1", confirmed)
    assert results[2] == ("won-0", None)


@pytest.mark.parametrize("confirmation", [fresh("lost-0", 0, pairs=19), fresh("won-0", 0)])
def test_an_untested_loss_never_passes(confirmation):
    assert decide("large-pack", families(30, 1)) is None
    with pytest.raises(ValueError, match="pairs that the policy ordered"):
        decide("large-pack", families(30, 1), confirmation)


@pytest.mark.parametrize("pairs", [[], [pair("f", 5, 4)], [pair("f", 0, 0, total=0)]])
def test_impossible_evidence_is_refused(pairs):
    with pytest.raises(ValueError, match=r"no score|possible grade"):
        decide("strict", pairs)


@pytest.mark.parametrize(("wins", "losses"), [(7, 3), (540, 460), (541, 460), (1040, 960), (3, 1500)])
def test_the_sign_test_is_exact_at_its_boundary(wins, losses):
    p = tail(wins, losses)
    assert sign_test(wins, losses) == pytest.approx(float(p), rel=1e-9)
    assert significant(wins, losses, p)
    assert not significant(wins, losses, p - Fraction(1, 10**700))


def test_a_score_needs_neither_scipy_nor_numpy():
    code = (
        "import sys; from evalfarm_gate.policy import *; "
        "print(split_score([('f', Grade(1, 4, False))]), {'scipy', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0.25 set()"


@pytest.mark.parametrize("version", range(1, RULES_VERSION + 1))
def test_the_rules_of_every_version_are_pinned(version):
    pairs = [
        pair(f"f{n % 40}", n * n % 7 % 4, (n * n * n + n // 40) % 5, critical=(n % 9 == 0, n % 11 == 0))
        for n in range(130)
    ]
    needed = confirmation_needed("large-pack", pairs, {each.family: 3 for each in pairs}, version=version)
    again = [p for name in needed for p in fresh(name, 9, 2, pairs=21)]
    decision = decide("large-pack", pairs, again, {each.family: 3 for each in pairs}, version=version)
    found = (needed, decision.wins, decision.losses, decision.mean_delta, decision.interval, decision.reasons)
    assert found == ({"f10": 7, "f15": 7}, 37, 2, 0.2859375, (0.226842, 0.345033), ())


@st.composite
def splits(draw):
    pairs = []
    for family in range(draw(st.integers(1, 3) | st.integers(6, 25))):
        for _ in range(draw(st.integers(1, 3))):
            total = draw(st.sampled_from([1, 3, 4, 7, 20]))
            before = draw(st.integers(0, total))
            after = max(0, min(total, before + draw(st.sampled_from([1, 2, 1, 3, 1, 0, -1]))))
            critical = draw(
                st.sampled_from([(False, False)] * 30 + [(True, False), (False, True), (True, True)])
            )
            pairs.append(pair(f"family-{family}", before, after, total, critical))
    return pairs


@settings(derandomize=True, deadline=None, max_examples=150)
@given(splits(), st.sampled_from(["strict", "large-pack"]), st.integers(0, 15), st.integers(0, 5))
def test_a_decision_agrees_with_a_plain_calculation(pairs, policy, lost, won):
    def score(name, arm):
        return mean(Fraction(each[arm].passed, each[arm].total) for each in pairs if each.family == name)

    names = sorted({each.family for each in pairs})
    deltas = [score(name, 2) - score(name, 1) for name in names]
    wins, losses = sum(delta > 0 for delta in deltas), sum(delta < 0 for delta in deltas)
    p = stats.binomtest(wins, wins + losses, alternative="greater").pvalue if wins + losses else 1
    critical = [each.candidate.critical_failed - each.incumbent.critical_failed for each in pairs]
    failed = {
        "too_few_families": len(names) < 6,
        "gain_too_small": mean(deltas) < Fraction("0.05"),
        "gain_uncertain": p > 0.05,
        "critical_failed": any(each.candidate.critical_failed for each in pairs)
        if policy == "strict"
        else 50 * sum(critical) > len(pairs) or tail(critical.count(1), critical.count(-1)) <= 0.05,
    }
    confirming = policy == "large-pack" and losses > 0 and not any(failed.values())
    failed["family_regression"] = (
        20 * losses * tail(lost, won) <= 1 if confirming else policy == "strict" and losses
    )

    needed = confirmation_needed(policy, pairs, dict.fromkeys(names, 1))
    confirmation = [each for name, repeats in needed.items() for each in fresh(name, lost, won, repeats)]
    decision = decide(policy, pairs, confirmation)

    assert len(needed) == (losses if confirming else 0)
    assert set(decision.reasons) == {reason for reason, fails in failed.items() if fails}
    assert (decision.wins, decision.losses, decision.mean_delta) == (wins, losses, float(mean(deltas)))
    assert decision.p_value == pytest.approx(p)
    assert decision.candidate_score == float(mean(score(name, 2) for name in names))
    assert decision.incumbent_score == split_score((each.family, each.incumbent) for each in pairs)
    if len(set(deltas)) > 1:
        low, high = stats.ttest_1samp([float(delta) for delta in deltas], 0).confidence_interval()
        assert decision.interval == pytest.approx((max(low, -1), min(high, 1)), abs=1e-6)
    assert decide(policy, pairs[::-1], confirmation[::-1]) == decision
    assert "family-" not in decision.model_dump_json(exclude={"by_family"})
