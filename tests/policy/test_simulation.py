import runpy
from pathlib import Path

import numpy as np
import pytest

from evalfarm_core.errors import BadInput
from evalfarm_gate.policy import PackShape
from tests.policy.support import policy


def chances(sizes, criteria, critical, repeats, gain, name="large-pack"):
    return policy(name, repeats=repeats).forecast(PackShape(tuple(sizes), criteria, critical), gain)


@pytest.mark.parametrize(("families", "cases"), [(6, 5), (20, 5), (50, 1)])
def test_chances_agree_with_deciding_packs_episode_by_episode(families, cases):
    trial = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "gate_power.py"))["trial"]
    rng = np.random.default_rng(3)
    strict, large, _, added = np.mean(
        [trial(families, cases, "Truly better", rng) for _ in range(500)], axis=0
    )
    power = chances([cases] * families, 4, 1, 1, 0.12)
    under_strict = chances([cases] * families, 4, 1, 1, 0.12, "strict")
    assert (under_strict.chance, power.chance) == pytest.approx((strict, large), abs=0.07)
    assert power.chance * power.later_episodes == pytest.approx(added * 2 * families * cases, rel=0.15)


def test_more_gain_families_or_repeats_raise_the_chance():
    base = chances([2] * 15, 4, 1, 1, 0.08).chance
    for families, repeats, gain in ((15, 1, 0.15), (60, 1, 0.08), (15, 5, 0.08)):
        assert chances([2] * families, 4, 1, repeats, gain).chance > base + 0.1


def test_no_gain_or_too_few_families_does_not_pass():
    assert chances([5] * 30, 4, 1, 1, 0).chance <= 0.05
    assert chances([5] * 5, 4, 1, 1, 0.5).chance == 0


def test_a_huge_pack_is_decided_by_the_threshold_alone():
    assert [chances([1] * 200_000, 4, 0, 1, gain).chance for gain in (0.047, 0.053)] == [0, 1]


def test_the_most_confirmation_is_that_of_as_many_losses_as_the_sign_test_allows():
    # 15 wins and 5 losses pass, 14 and 6 do not; one of the five may be the worst fifth.
    assert chances([5] * 20, 4, 1, 1, 0.1).most_later_episodes == 2 * (4 * 20 + 60)


def test_a_large_gain_lowers_the_assumed_incumbent_and_says_so():
    assert "scores 0.43 and the candidate 0.93" in chances([1] * 6, 4, 1, 1, 0.5).assumptions[0]


def test_the_same_seed_gives_the_same_answer():
    assert chances([1, 2, 30] * 5, 3, 3, 2, 0.1) == chances([30, 2, 1] * 5, 3, 3, 2, 0.1)


@pytest.mark.parametrize("gain", [10, float("nan")])
def test_a_gain_that_no_score_can_make_is_refused(gain):
    with pytest.raises(BadInput, match=r"give 0\.1"):
        chances([5] * 20, 4, 1, 1, gain)
