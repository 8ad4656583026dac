"""How often the sequential policy accepts a simulated candidate, and for how many pairs.

The gate's own policy code plays every look. A case has four criteria, the first of them critical.

even:   log odds of passing are 0.6, plus a family's N(0, 1), plus a criterion's N(0, 0.7), plus 3 if
        critical. The judge flips 2% of judgments. A candidate shifts every family alike.
uneven: the policy's constants were not chosen on this one. Family sizes are geometric about the row's
        mean. The last criterion is a deterministic check, and the judge flips 4% of the others. Each
        family's shift is the candidate's plus its own N(0, 0.4), unless the candidate is unchanged.

It exits 1 if a share on the even model misses its target by more than two standard errors.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from evalfarm_core.model.goals import DEFAULT_MARGIN, Goal
from evalfarm_core.settings.schema import Policy
from evalfarm_gate.policy import RULES_VERSION, Terms, find_policy
from evalfarm_gate.policy.pack_model import Floats
from evalfarm_gate.policy.simulated_pack import SimulatedPack

# Families, cases in each, and the share of --trials that the row gets.
ROWS = [(20, 5, 1), (50, 5, 1), (200, 5, 0.5), (2000, 5, 0.1), (200, 1, 0.5), (2000, 1, 0.1)]
KINDS_OF_CASE = 12


class Change(NamedTuple):
    """In log odds."""

    shift: float = 0
    broken: bool = False
    """One family drops by 4 on the criteria that are not critical."""
    careless: bool = False
    """The critical criterion drops by 1.2, which about doubles its failures, and the others gain 0.5 more."""


Model = Callable[[int, int, Change, np.random.Generator], SimulatedPack]


class Column(NamedTuple):
    title: str
    goal: Goal
    change: Change | None
    """None for the shift that loses exactly the margin."""
    lowest: float = 0
    highest: float = 1
    policy: Policy = "sequential"


COLUMNS = [
    Column("Better", "better", Change(1), lowest=0.98),
    Column("The same under `large-pack`", "better", Change(1), policy="large-pack"),
    Column("Unchanged", "better", Change(), highest=0.02),
    Column("One family broken", "better", Change(1, broken=True), highest=0.07),
    Column("Critical failures doubled", "better", Change(1, careless=True), highest=0.02),
    Column("Unchanged", "no-worse", Change(), lowest=0.95),
    Column("Worse by the margin", "no-worse", None, highest=0.05),
    Column("One family broken", "no-worse", Change(broken=True), highest=0.07),
    Column("Critical failures doubled", "no-worse", Change(careless=True), highest=0.02),
]


def log_odds(families: int, cases: int, change: Change, rng: np.random.Generator) -> tuple[Floats, Floats]:
    before = rng.normal((3.6, 0.6, 0.6, 0.6), 0.7, (families, cases, 4)) + rng.normal(size=(families, 1, 1))
    after = before + change.shift
    if change.careless:
        after[..., 0] = before[..., 0] - 1.2
        after[..., 1:] += 0.5
    if change.broken:
        after[0, :, 1:] = before[0, :, 1:] - 4
    return before, after


def even(families: int, cases: int, change: Change, rng: np.random.Generator) -> SimulatedPack:
    before, after = (0.02 + 0.96 * expit(odds) for odds in log_odds(families, cases, change, rng))
    return SimulatedPack(np.full(families, cases), before, after, critical=1)


def uneven(families: int, cases: int, change: Change, rng: np.random.Generator) -> SimulatedPack:
    odds = log_odds(families, min(KINDS_OF_CASE, cases**2), change, rng)
    if change.shift:
        odds[1][:] += rng.normal(0, 0.4, (families, 1, 1))
    hurdle = rng.logistic(size=odds[0].shape[:2])
    before, after = (0.04 + 0.92 * expit(arm) for arm in odds)
    before[..., -1], after[..., -1] = (arm[..., -1] > hurdle for arm in odds)
    return SimulatedPack(rng.geometric(1 / cases, families), before, after, critical=1)


@cache
def losing_the_margin(model: Model) -> Change:
    def excess(shift: float) -> float:
        pack = model(100_000, 1, Change(shift), np.random.default_rng(0))
        return float((pack.candidate - pack.incumbent).mean()) + DEFAULT_MARGIN

    return Change(brentq(excess, -1, -0.01, xtol=1e-3))


def cell(
    model: Model,
    families: int,
    cases: int,
    column: Column,
    trials: int,
    *,
    seed: int = 0,
    batch: bool = False,
) -> tuple[float, float, float]:
    """The share accepted, and the mean number of pairs and of looks."""
    rng, change = np.random.default_rng(seed), column.change or losing_the_margin(model)
    outcomes = []
    for trial in range(trials):
        terms = Terms(seed=f"{seed}.{trial}", goal=column.goal, batch=batch)
        played = model(families, cases, change, rng).play(
            find_policy(column.policy, RULES_VERSION, terms), rng
        )
        outcomes.append((not played.decision.reasons, played.pairs, played.looks))
    accepted, pairs, looks = np.mean(outcomes, axis=0).tolist()
    return accepted, pairs, looks


def standard_error(share: float, trials: int) -> float:
    """With one success and one failure added, so that a share of 0 or 1 still has an error."""
    adjusted = (share * trials + 1) / (trials + 2)
    return math.sqrt(adjusted * (1 - adjusted) / trials)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", choices=["even", "uneven"], default="even")
    parser.add_argument("--trials", type=int, default=1000, help="in each cell of the smallest packs")
    parser.add_argument("--most-families", type=int, default=2000, help="leave out the larger rows")
    parser.add_argument("--batch", action="store_true", help="with the few large looks of --batch")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    model = even if options.model == "even" else uneven
    missed, most_looks = [], 0.0
    for goal in ("better", "no-worse"):
        columns = [column for column in COLUMNS if column.goal == goal]
        print(f"\n| `--goal {goal}` | {' | '.join(column.title for column in columns)} |")
        print("|---" * (len(columns) + 1) + "|")
        for families, cases, share in (row for row in ROWS if row[0] <= options.most_families):
            trials, texts = max(1, round(options.trials * share)), []
            for column in columns:
                accepted, pairs, looks = cell(
                    model, families, cases, column, trials, seed=options.seed, batch=options.batch
                )
                error, most_looks = standard_error(accepted, trials), max(most_looks, looks)
                texts.append(f"{100 * accepted:.1f} ± {100 * error:.1f} ({pairs:,.0f})")
                if not column.lowest - 2 * error <= accepted <= column.highest + 2 * error:
                    missed.append(f"{families} × {cases}, {goal}, {column.title}")
            print(f"| {families:,} × {cases} | {' | '.join(texts)} |", flush=True)
    print("\nPer cent accepted ± one standard error (mean pairs).")
    print(f"The most looks in a cell, on average: {most_looks:.1f}")
    print(f"Targets missed by more than two standard errors: {'; '.join(missed) or 'none'}")
    return bool(missed and model is even)


if __name__ == "__main__":
    sys.exit(main())
