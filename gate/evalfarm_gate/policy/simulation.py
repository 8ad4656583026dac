"""Forecasts for `plan`: simulated packs of a given shape, put through a policy's own rules."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from evalfarm_core.errors import BadInput
from evalfarm_core.model.goals import Goal
from evalfarm_gate.policy.confirmation import WORST_ONE_IN, confirmation_pairs
from evalfarm_gate.policy.evidence import Tally
from evalfarm_gate.policy.pack_model import Counts, PackModel, SimulatedFamilies
from evalfarm_gate.policy.protocol import Forecast, GatePolicy, PackShape, Terms
from evalfarm_gate.policy.rules import LEVEL, MIN_FAMILIES
from evalfarm_gate.policy.simulated_pack import SimulatedPack
from evalfarm_gate.policy.statistics import significant

_JUDGE_NOISE = 0.02
_MANY_FAMILIES = 500
_TRIALS = 1000
_TRIALS_WITH_MANY_FAMILIES = 300
# Playing a policy look by look is slower, so it gets fewer trials, on a sample of a very large pack.
_MOST_PLAYS = 200
_FEWEST_PLAYS = 20
_FAMILIES_IN_ALL_PLAYS = 20_000
_MOST_FAMILIES_PLAYED = 2_000


class _Trial(NamedTuple):
    tally: Tally
    confirmation_episodes: int
    """What testing its losing families would take."""


def forecast_fixed(shape: PackShape, terms: Terms, gain: float, passes: Callable[[Tally], bool]) -> Forecast:
    """For a policy that runs every case once, and then decides."""
    return _forecast(shape, terms, gain, passes)[0]


def forecast_confirming(
    shape: PackShape, terms: Terms, gain: float, passes: Callable[[Tally], bool]
) -> Forecast:
    """For a policy that goes on to test the losing families of a split that `passes`."""
    forecast, passed = _forecast(shape, terms, gain, passes)
    most = _most_confirmation_episodes(np.array(shape.family_sizes, dtype=np.int64), terms.goal)
    usual = round(sum(trial.confirmation_episodes for trial in passed) / len(passed)) if passed else 0
    return forecast._replace(later_episodes=min(usual, most), most_later_episodes=most)


@lru_cache(8)
def forecast_by_playing(
    policy: GatePolicy, shape: PackShape, gain: float, *, first_pairs: int, most_pairs: int
) -> Forecast:
    """For a policy whose looks depend on the results so far."""
    model, rng = _model(shape, policy.terms, gain), np.random.default_rng(0)
    count = min(len(shape.family_sizes), _MOST_FAMILIES_PLAYED)
    sizes = np.sort(shape.family_sizes)[(2 * np.arange(count) + 1) * len(shape.family_sizes) // (2 * count)]
    trials = max(_FEWEST_PLAYS, min(_MOST_PLAYS, _FAMILIES_IN_ALL_PLAYS // count))
    packs = (
        SimulatedPack(sizes, *model.pass_rates(count, model.kinds_of_case(sizes), rng), shape.critical)
        for _ in range(trials)
    )
    plays = [pack.play(policy, rng) for pack in packs]
    passed = [play.pairs for play in plays if not play.decision.reasons]
    usual = fmean(passed or [play.pairs for play in plays]) * len(shape.family_sizes) / count
    method = (
        f"The policy chooses its own repeats. Its calls are the mean of {trials} simulated runs, or of those "
        "that passed; one that is rejected usually stops much sooner."
    )
    return Forecast(
        chance=len(passed) / trials,
        first_episodes=2 * first_pairs,
        later_episodes=2 * max(0, min(round(usual), most_pairs) - first_pairs),
        most_later_episodes=2 * (most_pairs - first_pairs),
        assumptions=(*_assumptions(model), method),
    )


def _forecast(
    shape: PackShape, terms: Terms, gain: float, passes: Callable[[Tally], bool]
) -> tuple[Forecast, list[_Trial]]:
    model = _model(shape, terms, gain)
    trials = _trials(shape.family_sizes, terms.repeats, model)
    passed = [trial for trial in trials if passes(trial.tally)]
    episodes = 2 * terms.repeats * sum(shape.family_sizes)
    return Forecast(len(passed) / len(trials), episodes, 0, 0, _assumptions(model)), passed


# A plan asks every policy, and a pack's splits often have one shape.
@lru_cache(8)
def _trials(family_sizes: tuple[int, ...], repeats: int, model: PackModel) -> list[_Trial]:
    rng = np.random.default_rng(0)
    pool = model.draw(np.array(family_sizes, dtype=np.int64), repeats, rng)
    pool = pool.at(np.argsort(pool.delta, kind="stable"))
    many = len(family_sizes) > _MANY_FAMILIES
    # Over many families, the pool's own sampling error would outweigh a pack's.
    correction = model.score(model.levels[1]) - model.score(model.levels[0]) - pool.delta.mean()
    trials = []
    for _ in range(_TRIALS_WITH_MANY_FAMILIES if many else _TRIALS):
        pack, copies = _a_pack(pool, len(family_sizes), rng)
        tally = _tally(pack, copies, repeats, correction if many else 0.0)
        trials.append(_Trial(tally, _confirmation_episodes(pack, copies, tally.losses)))
    return trials


def _model(shape: PackShape, terms: Terms, gain: float) -> PackModel:
    sizes, criteria, critical = shape
    if not sizes or min(sizes) < 1 or terms.repeats < 1 or criteria < 1 or not 0 <= critical <= criteria:
        raise BadInput("A plan needs at least one case in each family, one criterion and one repeat.")
    if not -1 <= gain <= 1:
        raise BadInput(f"A gain is a change in a score from 0 to 1, not {gain}. For ten points, give 0.1.")
    return PackModel(criteria, critical, _JUDGE_NOISE, gain)


def _a_pack(
    pool: SimulatedFamilies, families: int, rng: np.random.Generator
) -> tuple[SimulatedFamilies, Counts]:
    """Families from the pool, still worst first, and how many times each was drawn."""
    size = len(pool.delta)
    if families > 5 * size:
        return pool, rng.multinomial(families, np.full(size, 1 / size))
    copies = np.bincount(rng.integers(size, size=families))
    drawn = np.flatnonzero(copies)
    return pool.at(drawn), copies[drawn]


def _tally(pack: SimulatedFamilies, copies: Counts, repeats: int, correction: float) -> Tally:
    families = int(copies.sum())
    mean = float(copies @ pack.delta) / families
    return Tally(
        families=families,
        wins=int(copies[pack.delta > 0].sum()),
        losses=int(copies[pack.delta < 0].sum()),
        gain=Fraction(f"{mean + correction:.12f}"),
        pairs=int(copies @ pack.cases) * repeats,
        critical_both=int(copies @ pack.critical_both),
        critical_worse=int(copies @ pack.critical_worse),
        critical_better=int(copies @ pack.critical_better),
        variance=float(copies @ (pack.delta - mean) ** 2) / max(1, families - 1),
        cases=families**2 / float(copies @ (1 / pack.cases)),
    )


def _episodes(cases: Counts, pairs: int) -> Counts:
    return 2 * cases * -(-pairs // cases)


def _confirmation_episodes(pack: SimulatedFamilies, copies: Counts, losing: int) -> int:
    if not losing:
        return 0
    lost = pack.delta < 0
    delta, cases, copies = pack.delta[lost], pack.cases[lost], copies[lost]
    ranks = np.cumsum(copies)[np.searchsorted(delta, delta, side="right") - 1]
    worst, rest = confirmation_pairs(losing, 1), confirmation_pairs(losing, losing)
    among_worst = ranks * WORST_ONE_IN <= losing
    return int(copies @ np.where(among_worst, _episodes(cases, worst), _episodes(cases, rest)))


def _most_confirmation_episodes(sizes: Counts, goal: Goal) -> int:
    """As many families lose as the goal allows, and they are those that cost most to run again."""
    families = len(sizes)
    losing = bisect_left(range(families), True, key=lambda n: not significant(families - n, n, LEVEL)) - 1
    if goal == "no-worse" and families >= MIN_FAMILIES:
        losing = families
    if losing < 1:
        return 0
    usual = _episodes(sizes, confirmation_pairs(losing, losing))
    extra = _episodes(sizes, confirmation_pairs(losing, 1)) - usual
    return int(np.sort(usual)[::-1][:losing].sum() + np.sort(extra)[::-1][: losing // WORST_ONE_IN].sum())


def _assumptions(model: PackModel) -> tuple[str, ...]:
    incumbent, candidate = map(model.score, model.levels)
    return (
        f"Simulated, not measured on your cases: the incumbent scores {incumbent:.2f} "
        f"and the candidate {candidate:.2f}, on average.",
        f"Each case has {model.criteria} criteria, {model.critical} of them critical. "
        "Families and cases differ in difficulty, and critical criteria are the easiest.",
        "The candidate's odds change alike on every criterion. No family is broken, "
        "so confirmation is taken to clear every loss.",
        f"Each episode is a fresh draw, and the judge flips {model.judge_noise * 100:g}% of judgments. "
        "A steadier actor and judge pass more often, above all under strict.",
        "The chances are for one split. A promotion must pass validation and then the holdout.",
    )
