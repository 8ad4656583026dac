"""How often each policy accepts a simulated candidate, decided by the gate's own code.

A case has four criteria, one of them critical. Log odds of passing are 0.6, plus a family's
N(0, 1), plus a criterion's N(0, 0.7), plus 3 if critical. The judge flips 2% of judgments.
Exits 1 if large-pack misses a target at 20 to 200 families of 5 cases.
"""

from __future__ import annotations

import argparse
import sys

import numpy as np
from numpy.typing import NDArray

from evalfarm_gate.policy import RULES_VERSION, Evidence, Grade, Pair, Terms, advance, find_policy

Odds = NDArray[np.float64]

CRITERIA = 4
JUDGE_NOISE = 0.02
# Families, cases in each, and the share of --trials that the row gets.
ROWS = [
    (6, 5, 1),
    (20, 5, 1),
    (50, 5, 1),
    (200, 5, 1),
    (50, 1, 1),
    (200, 1, 1),
    (2000, 1, 0.2),
    (2000, 5, 0.2),
]
CANDIDATES = ("Truly better", "No change", "One family broken", "Critical failures doubled")
TARGETS = {"Truly better": (0.9, 1), "No change": (0, 0.05), "One family broken": (0, 0.15)}
GRADES = [[Grade(passed, CRITERIA, failed) for failed in (False, True)] for passed in range(CRITERIA + 1)]


def changed(incumbent: Odds, candidate: str) -> Odds:
    shift = np.zeros_like(incumbent)
    if candidate == "Critical failures doubled":
        shift[:] = (-1.2, 1.5, 1.5, 1.5)
    elif candidate != "No change":
        shift[:] = 1
    if candidate == "One family broken":
        shift[0] = (1, -4, -4, -4)
    return incumbent + shift


def grades(odds: Odds, rng: np.random.Generator) -> list[Grade]:
    passed = rng.random(odds.shape) < JUDGE_NOISE + (1 - 2 * JUDGE_NOISE) / (1 + np.exp(-odds))
    counts, failures = passed.sum(axis=-1).ravel().tolist(), (~passed[..., 0]).ravel().tolist()
    return [GRADES[count][failed] for count, failed in zip(counts, failures, strict=True)]


def run(families: list[int], incumbent: Odds, candidate: Odds, rng: np.random.Generator) -> list[Pair]:
    """Each case of each listed family, once for each time that the family is listed."""
    names = [name for name in map(str, families) for _ in range(incumbent.shape[1])]
    return list(map(Pair, names, grades(incumbent[families], rng), grades(candidate[families], rng)))


def trial(families: int, cases: int, kind: str, rng: np.random.Generator) -> tuple[bool, bool, float, float]:
    """Whether strict and large-pack accept, the gain, and the share of calls that confirmation adds."""
    incumbent = rng.normal((3.6, 0.6, 0.6, 0.6), 0.7, (families, cases, CRITERIA))
    incumbent += rng.normal(size=(families, 1, 1))
    candidate = changed(incumbent, kind)
    sizes = dict.fromkeys(map(str, range(families)), cases)
    strict, large = (find_policy(name, RULES_VERSION, Terms()) for name in ("strict", "large-pack"))
    evidence = [Evidence.of(run(list(range(families)), incumbent, candidate, rng))]
    looks, decision = advance(large, sizes, evidence)
    again = [int(name) for name, pairs in (looks[-1].pairs or {}).items() for _ in range(len(pairs) // cases)]
    if again:
        _, decision = advance(large, sizes, [*evidence, Evidence.of(run(again, incumbent, candidate, rng))])
    _, under_strict = advance(strict, sizes, evidence[:1])
    assert decision
    assert under_strict
    return not under_strict.reasons, not decision.reasons, decision.mean_delta, len(again) / families


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="in each cell; a fifth at 2,000 families")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print(f"| Families × cases | {' | '.join(CANDIDATES)} | True gain | Calls added |\n{'|---' * 7}|")
    missed = []
    for families, cases, share in ROWS:
        trials = max(1, round(options.trials * share))
        means = {
            kind: np.mean([trial(families, cases, kind, rng) for _ in range(trials)], axis=0)
            for kind in CANDIDATES
        }
        cells = " | ".join(f"{strict:.0%} / {large:.0%}" for strict, large, _, _ in means.values())
        _, _, gain, added = means["Truly better"]
        print(f"| {families:,} × {cases} | {cells} | {gain:+.2f} | {added:.0%} |", flush=True)
        if 20 <= families <= 200 and cases == 5:
            missed += [
                f"{families} families, {kind}"
                for kind, (low, high) in TARGETS.items()
                if not low <= means[kind][1] <= high
            ]
    print(f"Targets missed: {'; '.join(missed) or 'none'}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
