"""The promises of tests/support/packs.py, on which the end-to-end tests rest."""

import pytest

from evalfarm_core.model.cases import Case
from evalfarm_packs.duplicates import survey
from tests.support import packs


def test_base_and_same_score_three_quarters_and_better_scores_one(call):
    for case in packs.make_cases(families=4):
        assert [call.score(case, text) for text in (packs.BASE, packs.SAME, packs.BETTER)] == [0.75, 0.75, 1]


def test_padding_changes_no_score(simulator, call):
    simulator.behaviour.reply_padding = 5000
    case = packs.make_cases()[0]
    assert [call.score(case, text) for text in (packs.BASE, packs.BETTER)] == [0.75, 1]


@pytest.mark.parametrize(
    ("change", "scores"),
    [
        (packs.with_regression, [1, 0.75]),
        (packs.with_tie, [1, 1]),
        (packs.with_critical_failure, [0.5, 0.75]),
    ],
)
def test_one_family_can_be_made_to_fare_differently(call, change, scores):
    cases = packs.make_cases(["validation"], families=2)
    changed, untouched = change(cases, packs.families_of(cases, "validation")[0])
    assert [call.score(changed, text) for text in (packs.BASE, packs.BETTER)] == scores
    assert untouched == cases[1]


def test_the_critical_failure_is_the_candidates_alone(call):
    cases = packs.make_cases(["validation"], families=1)
    (case,) = packs.with_critical_failure(cases, cases[0]["family"])
    critical = [row["id"] for row in case["rubric"] if row.get("critical")]
    assert all(call.marks(case, packs.BASE)[name] for name in critical)
    assert not all(call.marks(case, packs.BETTER)[name] for name in critical)


def test_no_two_made_cases_are_the_same_task_even_across_seeds():
    cases = [case for seed in range(3) for case in packs.iter_cases(families=50, per_family=2, seed=seed)]
    assert len({case["id"] for case in cases}) == 900
    assert len({case["family"] for case in cases}) == 450
    assert survey([Case.model_validate(case) for case in cases]).warnings == []
