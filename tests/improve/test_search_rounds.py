"""The search's own logic, on results that a test writes."""

from itertools import count

import pytest

from evalfarm_core.errors import BadInput
from evalfarm_core.model.proposals import REMOVE, with_proposal
from evalfarm_core.model.revisions import MAX_SKILLS, Skill
from evalfarm_gate.improve.search.results import CaseResult, compare
from evalfarm_gate.improve.search.rounds import Maintain, Proposed, Score, Search, Shape

HABITS = ("a", "b", "c")
BLOCK = 16


def skill(words, name=None):
    return Skill(id=name or words, title="A habit", instructions=words, hypothesis="", evidence_ids=("case",))


def failing(skills, position):
    """A skill's words are the habits that it teaches. "-x" breaks habit x, which the actor has at first."""
    words = {word for each in skills for word in each.instructions.split()}
    return [habit for habit in HABITS if habit not in words] + [word[1:] for word in words if word[0] == "-"]


class Played:
    def __init__(self, *rounds, proposals=2, most=10, skills=(), failures=failing, can_afford=lambda: True):
        self.search = Search(Shape(most, proposals, BLOCK), skills, can_afford)
        self.steps, offers, useless = [], iter(rounds), count()
        steps, answer = self.search.steps(), None
        while step := next_step(steps, answer):
            self.steps.append(step)
            if isinstance(step, Score):
                answer = [results(each.skills, step.cases, failures) for each in step.candidates]
            elif isinstance(step, Maintain):
                answer = None
            else:
                offered = next(offers, None) or [f"idle{next(useless)}" for _ in range(step.calls)]
                answer = [Proposed(skill(each) if isinstance(each, str) else each, None) for each in offered]

    @property
    def fates(self):
        return [each.fate for each in self.search.candidates[1:]]

    def scores(self, purpose):
        return [step for step in self.steps if isinstance(step, Score) and step.purpose == purpose]

    def episodes_of(self, number):
        scored = (step for step in self.steps if isinstance(step, Score))
        return sum(len(step.cases) for step in scored for each in step.candidates if each.number == number)

    @property
    def finalist(self):
        return self.search.finalist and sorted(each.instructions for each in self.search.finalist.skills)


def next_step(steps, answer):
    try:
        return steps.send(answer)
    except StopIteration:
        return None


def results(skills, cases, failures):
    return {
        f"case-{n}": CaseResult(f"family-{n % 8}", dict.fromkeys(failures(skills, n), 0.2), 0) for n in cases
    }


def test_skills_that_gain_are_combined_and_built_on_until_nothing_fails():
    played = Played(["a", "b"], ["idle", "c"])

    assert played.fates == ["combined", "combined", "led", "lost_race", "finalist"]
    assert (played.finalist, played.search.stop) == (["a", "b", "c"], "no_failures")
    assert played.search.finalist.gain == pytest.approx(0.6)


def test_a_poor_proposal_runs_a_fraction_of_what_the_winner_does():
    played = Played(["a -x -y", *(f"idle{n}" for n in range(6)), "a"], proposals=8, most=1)

    assert [len(step.candidates) for step in played.scores("race")] == [8, 4, 2]
    assert (played.episodes_of(1), played.episodes_of(8)) == (BLOCK // 4, 2 * BLOCK)
    assert played.finalist == ["a"]


def test_duplicates_and_unusable_replies_cost_no_episode():
    again = [skill("IDLE", "other-id"), skill("known", "again"), None]
    played = Played(["idle", *again], proposals=4, most=1, skills=(skill("known"),))

    assert played.fates[1:] == ["duplicate", "duplicate", "unusable"]
    assert [played.episodes_of(number) for number in (2, 3, 4)] == [0, 0, 0]


def test_a_winner_that_was_only_lucky_in_the_race_is_not_built_on():
    def lucky_at_first(skills, position):
        return [] if position < BLOCK and any(each.id == "lucky" for each in skills) else ["a"]

    played = Played(["lucky", "idle"], failures=lucky_at_first)

    (check,) = played.scores("check")
    assert check.cases.start >= BLOCK
    assert (played.fates[0], played.finalist) == ("failed_check", None)
    assert {each.parent.number for each in played.search.candidates[1:]} == {0}


def test_a_leader_in_doubt_must_beat_the_incumbent_once_more():
    def lucky_twice(skills, position):
        lucky = position < 2 * BLOCK and position % 8 == 0 and any(each.id == "lucky" for each in skills)
        return [] if lucky else ["a"]

    played = Played(["lucky", "idle"], failures=lucky_twice)

    assert len(played.scores("final")) == 1
    assert (played.fates[0], played.finalist) == ("failed_final", None)


def test_a_candidate_that_leads_on_some_families_is_kept_and_can_be_mended():
    def helps_half(skills, position):
        words = {each.instructions for each in skills}
        return [] if "whole" in words else ["a"] if ("half" in words) == position % 2 else []

    played = Played(["half"], [skill("whole", "half")], proposals=1, failures=helps_half)

    half, mended = played.search.candidates[1:]
    assert (half.fate, mended.parent, played.finalist) == ("failed_check", half, ["whole"])


def test_a_harmful_skill_can_be_removed():
    played = Played([skill(REMOVE, "old"), "idle"], most=1, skills=(skill("-x", "old"),))

    assert played.finalist == []


@pytest.mark.parametrize(("proposals", "rounds"), [(1, 6), (2, 3), (8, 3)])
def test_it_stops_when_it_has_stopped_gaining(proposals, rounds):
    played = Played(proposals=proposals, most=50)

    assert (played.search.stop, len(played.search.leaders), played.finalist) == ("no_gain", rounds, None)


def test_a_cap_ends_the_search_with_the_leader_so_far():
    played = Played(["a", "idle"], ["b", "c"], can_afford=lambda: False)

    assert (played.search.stop, played.finalist) == ("cap", ["a"])


@pytest.mark.parametrize("proposals", range(1, 17))
def test_no_round_runs_more_episodes_than_the_plan_allows(proposals):
    played = Played(["a", *(f"idle{n}" for n in range(proposals - 1))], proposals=proposals, most=1)

    ran = sum(
        len(step.cases) * len(step.candidates) for step in played.scores("race") + played.scores("check")
    )
    assert 0 < ran <= played.search.shape.most_episodes_a_round()


def test_a_proposal_stays_within_the_bounds_of_a_revision():
    full = tuple(skill(f"habit {n}") for n in range(MAX_SKILLS))

    with pytest.raises(BadInput, match="at most"):
        with_proposal(full, skill("one more"))
    assert Played(["a", skill("b", full[0].id)], skills=full, most=1).fates[0] == "unusable"


def test_a_comparison_names_what_was_fixed_and_broken_and_sees_critical_failures():
    old = {str(n): CaseResult("f", {"hints": 0.5}, 0) for n in range(10)}
    new = {str(n): CaseResult("f", {"is safe": 0.25}, 1) for n in range(10)}

    found = compare(new, old)

    assert (found.gain.value, found.fixed, found.broken) == (0.25, ("hints",), ("is safe",))
    assert not found.clears(0, 0)
