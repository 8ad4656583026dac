import random

import pytest

from evalfarm_gate.policy import Grade, Pair
from tests.policy.support import decide
from tests.policy.test_decision import families, pair


def noisy(seed, count, cases, broken=0):
    """Half of the families gain a criterion, and the judge flips 3% of judgments."""
    rng = random.Random(seed)

    def grade(truth):
        judged = [(criterion < truth) != (rng.random() < 0.03) for criterion in range(4)]
        return Grade(sum(judged), 4, False)

    return [
        Pair(str(family), grade(3), grade(1 if family < broken else 3 + family % 2))
        for family in range(count)
        for _ in range(cases)
    ]


def suggests_large_pack(pairs):
    return any("large-pack" in note for note in decide("strict", pairs).notes)


@pytest.mark.parametrize(("count", "cases"), [(100, 5), (40, 5), (200, 1)])
def test_strict_names_the_other_policy_when_noise_explains_its_losses(count, cases):
    assert sum(suggests_large_pack(noisy(seed, count, cases)) for seed in range(20)) >= 18


def test_strict_does_not_blame_noise_for_a_broken_family():
    assert not any(suggests_large_pack(noisy(seed, 100, 5, broken=1)) for seed in range(20))


@pytest.mark.parametrize("repeats", [1, 5])
def test_strict_does_not_blame_noise_when_there_is_none(repeats):
    assert not suggests_large_pack(families(30, 2) * repeats)


def test_critical_failures_are_put_down_to_noise_only_when_no_more_frequent():
    def with_failures(*failures):
        return families(30) + [pair("risky", 2, 3, critical=critical) for critical in failures]

    assert suggests_large_pack(with_failures((False, True), (True, False)))
    assert not suggests_large_pack(with_failures((False, True), (False, True)))


def test_the_note_admits_when_large_pack_would_reject_too():
    pairs = [each for each in noisy(0, 100, 5) if int(each.family) % 2 == 0]
    assert "would not pass them either" in decide("strict", pairs).notes[0]


def test_a_pass_needs_no_note_and_too_many_ties_get_one():
    assert decide("strict", families(30)).notes == ()
    assert "at least 5 wins" in decide("strict", families(4, ties=2)).notes[0]
