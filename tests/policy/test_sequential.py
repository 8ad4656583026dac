import hashlib
import runpy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfarm_gate.policy import Evidence, PackShape
from evalfarm_gate.policy.evidence import Family
from evalfarm_gate.policy.schedule import Schedule
from evalfarm_gate.policy.suspects import FALSE_ALARMS, loss_confirmed, most_pairs
from tests.policy.support import play, policy
from tests.policy.test_decision import pair, rule
from tests.policy.test_goals import steady

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "sequential_power.py"))


def test_an_unchanged_candidate_is_rejected_on_a_sample():
    played = play("sequential", steady(2000, 1))
    decision = played.decision
    assert (decision.stopped_early, decision.reasons) == (True, ("gain_too_small", "gain_uncertain"))
    assert decision.families == played.pairs.total() == 100
    assert rule(decision, "too_few_families").figure == "2,000"
    assert rule(decision, "family_regression").passed is None


def test_extra_pairs_go_to_the_broken_family_alone_and_enter_no_score():
    played = play("sequential", steady(200, 5, after=4) | {"broken": [(3, 1)] * 5})
    decision, pairs = played.decision, played.pairs
    assert (decision.reasons, decision.stopped_early) == (("family_regression",), False)
    assert pairs.pop("broken") > 15
    assert set(pairs.values()) == {2}
    assert decision.by_family[0].model_dump(include={"family", "episodes", "confirmed_loss"}) == {
        "family": "broken",
        "episodes": 2,
        "confirmed_loss": True,
    }


def test_critical_failures_reject_early_without_blaming_the_gain():
    decision = play("sequential", {str(n): [(2, 3, "critical")] for n in range(500)}).decision
    assert (decision.reasons, decision.families) == (("critical_failed",), 20)


def test_results_that_never_vary_are_not_run_again_and_again():
    pack = steady(9, 2) | {f"won-{n}": [(2, 4)] * 2 for n in range(3)}
    played = play("sequential", pack)
    assert (played.decision.reasons, len(played.looks)) == (("gain_uncertain",), 2)


def test_too_few_families_cost_one_pair_each():
    played = play("sequential", steady(5, 9, after=4))
    assert ("too_few_families" in played.decision.reasons, played.pairs.total()) == (True, 5)


def test_the_seed_decides_the_families_and_their_first_cases():
    def first(seed, pack=None):
        return play("sequential", pack or steady(300, 5), seed=seed).looks[0].pairs

    assert first("a") == first("a", dict(reversed(steady(300, 5).items())))
    assert first("a").keys() != first("b").keys()
    assert len({run.start for run in first("a").values()}) > 3


CASES = st.sampled_from([(3, 4)] * 12 + [(3, 3)] * 4 + [(4, 3), (4, 0), (3, 3, "critical")])


@given(
    st.lists(st.lists(CASES, min_size=1, max_size=6), min_size=1, max_size=30),
    st.sampled_from([1, 1, 12]),
    st.sampled_from(["better", "no-worse"]),
    st.booleans(),
)
def test_it_keeps_its_promises_on_any_pack(kinds, copies, goal, batch):
    pack = {f"family-{n}": cases for n, cases in enumerate(kinds * copies)}
    played = play("sequential", pack, goal=goal, batch=batch)
    decision = played.decision
    schedule = Schedule(
        {name: len(cases) for name, cases in pack.items()}, policy("strict", batch=batch).terms
    )
    most = sum(schedule.pairs_after(schedule.steps[-1]).values()) + most_pairs(len(pack), batch=batch)

    assert played.pairs.total() <= most
    assert all(look.pairs and all(look.pairs.values()) for look in played.looks)
    assert decision.looks == len(played.looks) <= (5 if batch else 14)
    assert decision.stopped_early == (played.pairs.keys() != pack.keys())
    assert "family-" not in decision.model_dump_json(exclude={"by_family"})
    if not decision.reasons:
        assert not decision.stopped_early
        assert all(row.passed for row in decision.rules)
        assert decision.finding in (("better",) if goal == "better" else ("better", "no_worse"))


@pytest.mark.parametrize("families", [6, 50])
def test_looking_after_every_pair_confirms_a_fair_family_no_more_often_than_promised(families):
    going, confirmed = {0: 1.0}, 0.0
    for tosses in range(1, 101):
        going = {lost: (going.get(lost, 0) + going.get(lost - 1, 0)) / 2 for lost in range(tosses + 1)}
        for lost in list(going):
            if loss_confirmed(Family(lost=lost, won=tosses - lost), families):
                confirmed += going.pop(lost)
    assert FALSE_ALARMS / 5 < confirmed * families <= FALSE_ALARMS


@pytest.mark.parametrize("column", BENCHMARK["COLUMNS"], ids=lambda column: f"{column.goal}: {column.title}")
def test_its_error_rates_on_a_small_noisy_pack(column):
    change = column.change or BENCHMARK["Change"](-0.33)
    accepted, _, _ = BENCHMARK["cell"](BENCHMARK["even"], 30, 5, column._replace(change=change), 60)
    assert column.lowest - 0.04 <= accepted <= column.highest + 0.04


def test_the_forecast_agrees_with_the_benchmark():
    accepted, pairs, _ = BENCHMARK["cell"](BENCHMARK["even"], 100, 5, BENCHMARK["COLUMNS"][0], 40)
    forecast = policy("sequential").forecast(PackShape((5,) * 100, 4, 1), 0.125)
    assert forecast.chance == pytest.approx(accepted, abs=0.05)
    assert forecast.first_episodes + forecast.later_episodes == pytest.approx(2 * pairs, rel=0.2)
    assert forecast.first_episodes == 40


def test_looks_with_different_rubrics_add_up_exactly():
    first, second = [pair("a", 1, 2, total=3), pair("b", 1, 0)], [pair("a", 5, 1, total=7)]
    assert (Evidence.of(first) + Evidence.of(second)).tally() == Evidence.of(first + second).tally()


def test_its_looks_are_pinned():
    """Stored verdicts are derived again, so a change here needs a new rules version."""
    found = []
    for goal, after in (("better", [1, 2, 3, 3, 4, 4]), ("no-worse", [1, 2, 2, 2, 3])):
        pack = {
            str(n): [(2, after[(n * n + 5 * k) % 11 % len(after)]) for k in range(1 + n % 7)]
            for n in range(150)
        }
        played = play("sequential", pack, goal=goal, seed="pinned", version=2)
        found.append(([sorted(look.pairs.items()) for look in played.looks], played.decision.reasons))
    assert hashlib.sha256(repr(found).encode()).hexdigest()[:12] == "ac19a22be272"
