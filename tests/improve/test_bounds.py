"""What a revision may hold, and how much a brief shows."""

from collections import Counter
from itertools import islice

import pytest

from evalfarm_core.errors import BadInput
from evalfarm_core.model.revisions import Skill, reads_the_same, with_skill
from evalfarm_gate.improve.briefing import FAILURE_BYTES, MOST_FAILURES, spread
from evalfarm_gate.scoring.reports import Draw, Side
from tests.improve.advisers import Advisers, improve
from tests.support.packs import make_cases


def skill(name, length=20):
    text = f"{name} ".ljust(length, "x")
    return Skill(id=str(name), title="Title", instructions=text, hypothesis="", evidence_ids=("case",))


def skills(count, length=20):
    return tuple(skill(number, length) for number in range(count))


@pytest.mark.parametrize(
    ("known", "fits", "too_much"),
    [
        ((), skill("new", 8_000), skill("new", 8_001)),
        (skills(12), skill(0, 30), skill("new")),
        (skills(4, 7_000), skill("new", 4_000), skill("new", 4_001)),
        (skills(5, 6_400), skill(0, 6_399), skill(0, 6_401)),
    ],
)
def test_each_bound_holds_to_the_character(known, fits, too_much):
    assert fits in with_skill(known, fits)
    with pytest.raises(BadInput):
        with_skill(known, too_much)


def test_a_twelfth_skill_fits_and_a_replacement_keeps_its_place():
    assert len(with_skill(skills(11), skill("new"))) == 12
    assert with_skill(skills(3), skill(1, 30)) == (skill(0), skill(1, 30), skill(2))


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ("Cafe\u0301 \u00a0\r\n  two\n", True),
        ("Café\ntwo", False),
        ("Cafe\n  two", False),
        ("Café two", False),
    ],
)
def test_only_unseen_differences_are_overlooked(other, same):
    assert reads_the_same("Café\n  two", other) is same


def draw(number, family, *failed):
    return Draw(f"case-{number}", str(family), 0, number, 0, (Side(None, failed),))


def sample(draws, seed="run"):
    return list(islice(spread(draws, seed), MOST_FAILURES))


def test_rare_families_and_criteria_are_found_among_100_000_failures():
    draws = [draw(number, "huge", "common") for number in range(100_000)]
    draws += [draw(-number, f"small-{number}", "common") for number in range(1, 6)]
    draws += [draw(-10, "huge", "rare"), draw(-11, "passing")]

    chosen = sample(draws)

    assert len({each.case_id for each in chosen}) == MOST_FAILURES
    assert {each.family for each in chosen} == {"huge", *(f"small-{number}" for number in range(1, 6))}
    assert {each.arms[0].failed for each in chosen} == {("common",), ("rare",)}


def test_families_are_spread_when_each_case_has_criteria_of_its_own():
    draws = [draw(number, max(0, number - 976), f"criterion-{number}") for number in range(1_000)]

    assert len({each.family for each in sample(draws)}) == 24


def test_one_family_fills_the_sample_if_it_is_alone():
    assert len(sample([draw(number, "only", f"criterion-{number}") for number in range(20_000)])) == 24
    assert len(sample([draw(number, "only", "a", "b") for number in range(100)])) == 24


def test_criteria_share_the_sample_and_each_run_sees_other_cases():
    draws = [draw(number, number, "common" if number % 10 else "rare") for number in range(1_000)]

    assert Counter(each.arms[0].failed for each in sample(draws)) == {("common",): 12, ("rare",): 12}
    assert sample(draws) == sample(reversed(draws)) != sample(draws, "next run")


def test_a_case_that_failed_in_several_repeats_is_shown_once():
    assert len(sample([draw(1, "f", "a", "b")._replace(repeat=repeat) for repeat in range(5)])) == 1


@pytest.mark.parametrize("padding", [0, 30_000])
def test_a_brief_stays_bounded_on_many_and_long_failures(workspace, padding):
    workspace.init()
    workspace.simulator.behaviour.reply_padding = padding
    advisers = Advisers(workspace)
    training = make_cases("train", families=30)

    improve(workspace, training + make_cases(("validation", "holdout")), "--max-calls", 61, exit=5)

    (brief,) = advisers.shown("maintainer")
    shown = sum(case["id"] in brief for case in training)
    assert 15 <= shown < MOST_FAILURES if padding else shown == MOST_FAILURES
    assert len(brief) < FAILURE_BYTES + 10_000
