"""How well the length warning and the corrected gain work, on simulated judges and the gate's own code.

A case has four criteria. Log odds of passing are 0.6, plus a family's N(0, 1), plus a criterion's N(0, 0.7).
A reply's log length is its case's N(6, 0.5) plus its own N(0, 0.3). A judge that likes length adds 1.5
times the log of a reply's length, relative to its case's usual one. It exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import math
import sys

import numpy as np
from scipy.special import expit

from evalfarm_gate.policy.correction import corrected_mean
from evalfarm_gate.policy.length import LengthPair, length_effect
from evalfarm_gate.policy.pack_model import Floats

SHAPES = [(20, 5), (50, 5), (200, 1), (200, 5)]
JUDGE_NOISE = 0.05
LENIENCY = 0.25
"""The share of the candidate's true failures that the biased judge passes."""


def log_odds(families: int, cases: int, rng: np.random.Generator) -> Floats:
    by_family = rng.normal(size=(families, 1, 1))
    return (rng.normal(0.6, 0.7, (families, cases, 4)) + by_family).reshape(-1, 4)


def names(families: int, cases: int) -> list[str]:
    return [str(family) for family in range(families) for _ in range(cases)]


def warned(
    families: int, cases: int, rng: np.random.Generator, *, better: float, longer: float, taste: float
) -> bool:
    odds, usual = log_odds(families, cases, rng), rng.normal(6, 0.5, families * cases)
    scores, lengths = [], []
    for shift, stretch in ((0.0, 1.0), (better, longer)):
        extra = rng.normal(math.log(stretch), 0.3, len(usual))
        scores.append((rng.random(odds.shape) < expit(odds + shift + taste * extra[:, None])).mean(axis=1))
        lengths.append(np.exp(usual + extra).astype(int).tolist())
    pairs = list(map(LengthPair, names(families, cases), (scores[1] - scores[0]).tolist(), *lengths))
    effect = length_effect(pairs)
    return effect is not None and effect.explains_gain


def true_gain(shift: float) -> float:
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    odds = 0.6 + math.hypot(1, 0.7) * points
    return float(np.average(expit(odds + shift) - expit(odds), weights=weights))


def correction(
    families: int, cases: int, rng: np.random.Generator, *, labelled: int = 100, shift: float = 0.25
) -> tuple[bool, float, float, float]:
    """Whether the interval covers the true gain, its width, and the judge's error and its own."""
    odds = log_odds(families, cases, rng)
    truth = [rng.random(odds.shape) < expit(odds + each) for each in (0, shift)]
    marks = [arm ^ (rng.random(odds.shape) < JUDGE_NOISE) for arm in truth]
    marks[1] |= rng.random(odds.shape) < LENIENCY
    people, judged = ((after.mean(axis=1) - before.mean(axis=1)).tolist() for before, after in (truth, marks))
    sample = rng.choice(len(people), labelled, replace=False).tolist()
    found = corrected_mean(names(families, cases), judged, {item: people[item] for item in sample})
    low, high = found.interval or (math.nan, math.nan)
    gain = true_gain(shift)
    return low <= gain <= high, high - low, found.judged - gain, found.value - gain


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, trials = np.random.default_rng(options.seed), options.trials

    def cell(share: float) -> str:
        return f"{100 * share:.1f} ± {100 * math.sqrt(max(share * (1 - share), 1 / trials) / trials):.1f}"

    titles = [
        "Only longer (×1.8): warned",
        "Better, same length: warned",
        "Better and longer (×1.3), fair judge: warned",
        "Corrected interval covers",
        "Its width",
        "Bias: judge's / corrected",
    ]
    print(f"| Families × cases | {' | '.join(titles)} |\n{'|---' * 7}|")
    missed = []
    for shape in SHAPES:
        only_longer, better, both = (
            float(np.mean([warned(*shape, rng, better=b, longer=n, taste=t) for _ in range(trials)]))
            for b, n, t in ((0, 1.8, 1.5), (0.8, 1, 1.5), (0.8, 1.3, 0))
        )
        covered, width, judged, corrected = np.mean([correction(*shape, rng) for _ in range(trials)], axis=0)
        shares = " | ".join(map(cell, (only_longer, better, both, covered)))
        print(f"| {shape[0]} × {shape[1]} | {shares} | {width:.3f} | {judged:+.3f} / {corrected:+.3f} |")
        if only_longer < 0.95 or better > 0.05 or covered < 0.93:
            missed.append(f"{shape[0]} × {shape[1]}")
    print(f"\nPer cent ± one standard error. Targets missed: {'; '.join(missed) or 'none'}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
