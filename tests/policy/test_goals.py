import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.policy.support import decide, play
from tests.policy.test_decision import families, pair, rule, splits

POLICIES = ["strict", "large-pack", "sequential"]


def steady(count, cases, after=3):
    return {f"family-{n}": [(3, after)] * cases for n in range(count)}


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("repeats", [1, 20])
def test_a_few_ties_prove_nothing_however_often_they_are_repeated(name, repeats):
    few = play(name, steady(6, 1), goal="no-worse", repeats=repeats).decision
    assert (few.reasons, few.finding) == (("may_be_worse",), "unclear")
    assert "too small to tell" in few.notes[-1]

    enough = play(name, steady(30, 2), goal="no-worse", repeats=repeats).decision
    assert (enough.reasons, enough.finding) == ((), "no_worse")


@pytest.mark.parametrize("cases", [1, 2, 5])
def test_the_advised_number_of_tied_families_is_the_smallest_that_passes(cases):
    advised = play("strict", steady(6, cases), goal="no-worse").decision.families_to_settle
    outcomes = [
        play("strict", steady(n, cases), goal="no-worse").decision.reasons for n in (advised - 1, advised)
    ]
    assert outcomes == [("may_be_worse",), ()]


@pytest.mark.parametrize("name", POLICIES)
def test_a_worse_candidate_is_called_worse_and_a_better_one_passes_either_goal(name):
    worse = play(name, steady(30, 2, after=2), goal="no-worse").decision
    assert ("may_be_worse" in worse.reasons, worse.finding, worse.families_to_settle) == (True, "worse", None)
    for goal in ("better", "no-worse"):
        better = play(name, steady(6, 1, after=4), goal=goal).decision
        assert (better.reasons, better.finding) == ((), "better")


def test_the_other_rules_stay_under_no_worse():
    assert decide("strict", families(losses=1, ties=200), goal="no-worse").reasons == ("family_regression",)
    careless = [*families(ties=200), pair("risky", 3, 3, critical=(False, True))]
    assert decide("strict", careless, goal="no-worse").reasons == ("critical_failed",)


def test_a_wider_margin_needs_fewer_families():
    assert decide("strict", families(ties=20), goal="no-worse").reasons == ("may_be_worse",)
    assert decide("strict", families(ties=20), goal="no-worse", margin=0.2).reasons == ()


@pytest.mark.parametrize("cases", [60, 100, 150, 200, 400, 1000])
def test_losing_the_margin_by_rare_total_failures_passes_at_most_one_time_in_twenty(cases):
    def passes(failures):
        pairs = [pair(str(n), 4, 0 if n < failures else 4) for n in range(cases)]
        return rule(decide("strict", pairs, goal="no-worse"), "may_be_worse").passed

    most = next(failures for failures in range(cases) if not passes(failures)) - 1
    assert 0 < stats.binom.cdf(most, cases, 0.05) <= 0.05


def test_on_a_large_noisy_pack_the_bound_is_close_to_students():
    pairs = [pair(str(n), 2, (0, 1, 2, 2, 3, 4)[n % 6]) for n in range(1200)]
    deltas = [each.candidate.score - each.incumbent.score for each in pairs]
    plain = stats.ttest_1samp(deltas, 0, alternative="greater").confidence_interval().low
    assert plain - 0.002 < decide("strict", pairs, goal="no-worse").lower_bound < plain


@given(splits(), st.sampled_from([0.01, 0.05, 0.2]))
def test_the_finding_is_the_same_under_both_goals_and_never_at_odds_with_the_rules(pairs, margin):
    better, no_worse = (decide("strict", pairs, goal=goal, margin=margin) for goal in ("better", "no-worse"))
    assert better.finding == no_worse.finding
    about_the_mean = {"too_few_families", "gain_too_small", "gain_uncertain"}
    assert (better.finding == "better") == about_the_mean.isdisjoint(better.reasons)
    assert (better.finding in ("better", "no_worse")) == ("may_be_worse" not in no_worse.reasons)
