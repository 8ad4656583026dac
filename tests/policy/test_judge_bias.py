import runpy
from pathlib import Path

import numpy as np
import pytest

from evalfarm_gate.policy.correction import corrected_mean
from evalfarm_gate.policy.length import LengthPair, length_effect

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "judge_bias.py"))


@pytest.mark.parametrize(
    ("better", "longer", "taste", "lowest", "highest"),
    [(0, 1.8, 1.5, 0.95, 1), (0.8, 1, 1.5, 0, 0.05), (0.8, 1.3, 0, 0, 0.1)],
)
def test_the_length_warning_follows_the_cause_of_the_gain(better, longer, taste, lowest, highest):
    rng = np.random.default_rng(0)
    warned = [BENCHMARK["warned"](50, 5, rng, better=better, longer=longer, taste=taste) for _ in range(100)]
    assert lowest <= np.mean(warned) <= highest


def test_a_gain_that_always_comes_with_length_is_warned_of_without_a_figure():
    effect = length_effect([LengthPair(str(n), 0.25, 100 + n, 900) for n in range(20)])
    assert (effect.explains_gain, effect.gain_at_equal_length) == (True, None)


@pytest.mark.parametrize(("gain", "before", "after"), [(0, 100, 900), (0.25, 900, 100), (0.25, 100, 105)])
def test_there_is_no_warning_without_a_gain_or_without_longer_replies(gain, before, after):
    assert not length_effect([LengthPair(str(n), gain, before, after) for n in range(20)]).explains_gain


def test_results_stored_without_lengths_give_no_figures():
    assert length_effect([LengthPair(str(n), 0.25, 0, 0) for n in range(20)]) is None


def test_the_corrected_interval_covers_the_gain_that_a_biased_judge_overstates():
    rng = np.random.default_rng(0)
    covered, _, judged, corrected = np.mean([BENCHMARK["correction"](50, 5, rng) for _ in range(400)], axis=0)
    assert 0.92 <= covered <= 0.99
    assert judged > 0.05
    assert abs(corrected) < 0.005


def test_labelling_everything_gives_peoples_mean_over_families_whatever_the_judge_said():
    found = corrected_mean(["big"] * 3 + ["small"], [1, 0, 1, 0.5], {0: 1, 1: 0, 2: 0.5, 3: 0})
    assert found.value == pytest.approx((0.5 + 0) / 2)
    assert found.interval is None


def test_a_judge_that_was_never_seen_to_err_still_gets_an_interval_with_width():
    names = list(map(str, range(500)))
    low, high = corrected_mean(names, [0.25] * 500, dict.fromkeys(range(20), 0.25)).interval
    assert low < 0.2
    assert high > 0.3


def test_about_the_advised_number_of_labels_settles_the_gain():
    rng, names = np.random.default_rng(1), list(map(str, range(4000)))
    people = rng.normal(0, 0.3, 4000)
    people[:40] -= people[:40].mean()
    people += 0.06
    judged = [0.2] * 4000
    few = corrected_mean(names, judged, dict(enumerate(people[:40].tolist())))
    needed = few.labels_to_settle(0)

    def settles(count):
        sample = rng.choice(4000, count, replace=False).tolist()
        return corrected_mean(names, judged, {n: people[n] for n in sample}).interval[0] > 0

    assert few.interval[0] < 0
    assert 0.6 < np.mean([settles(needed) for _ in range(50)]) < 0.97
    assert few.labels_to_settle(0.059) is None
