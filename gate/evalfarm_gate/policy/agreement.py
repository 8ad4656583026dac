"""How well the judge agrees with given labels, with intervals that respect clusters."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from evalfarm_core.records import Record
from evalfarm_gate.policy.statistics import t_quantile


class Estimate(Record):
    """A figure and its 95% interval. Each is None where the labels leave it undefined."""

    value: float | None
    low: float | None
    high: float | None


class Agreement(Record):
    n: int
    agreement: Estimate
    kappa: Estimate
    """Cohen's."""
    false_pass: Estimate
    """Of the replies labelled as failing, the share that the judge passed."""
    false_fail: Estimate
    """Of the replies labelled as passing, the share that the judge failed."""


class _Counts(NamedTuple):
    both_fail: int
    false_pass: int
    false_fail: int
    both_pass: int


_UNDEFINED = Estimate(value=None, low=None, high=None)


def agreement(pairs: Iterable[tuple[str, bool, bool]]) -> Agreement:
    """From (cluster, label, judged) triples, in any order. One cluster alone gives no interval."""
    cells: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    for cluster, label, judged in pairs:
        cells[cluster][2 * label + judged] += 1
    clusters = [_Counts(*counts) for counts in cells.values()]

    def share(counted: Callable[[_Counts], tuple[int, int]]) -> Estimate:
        return _share([(hits, size) for hits, size in map(counted, clusters) if size])

    agreed = share(lambda c: (c.both_fail + c.both_pass, sum(c)))
    return Agreement(
        n=sum(map(sum, clusters)),
        agreement=agreed,
        kappa=_kappa(clusters, agreed),
        false_pass=share(lambda c: (c.false_pass, c.false_pass + c.both_fail)),
        false_fail=share(lambda c: (c.false_fail, c.false_fail + c.both_pass)),
    )


def _share(clusters: Sequence[tuple[int, int]]) -> Estimate:
    """Wilson's interval, on the effective sample size of the clustered replies."""
    if not clusters:
        return _UNDEFINED
    hits, size = map(sum, zip(*clusters, strict=True))
    value, count = hits / size, len(clusters)
    if count < 2:
        return Estimate(value=value, low=None, high=None)
    if hits in (0, size):
        # Nothing shows how alike a cluster's replies are, so take them to be wholly alike.
        effective = size**2 / sum(part**2 for _, part in clusters)
    else:
        variance = math.fsum((some - value * part) ** 2 for some, part in clusters) / size**2
        variance *= count / (count - 1)
        effective = min(size, value * (1 - value) / variance) if variance else size
    pull = t_quantile(count) ** 2 / effective
    centre = (value + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return _estimate(value, centre - reach, centre + reach, floor=0.0)


def _kappa(clusters: Sequence[_Counts], agreed: Estimate) -> Estimate:
    """The wider of a jackknife over clusters and the agreement's interval, rescaled.

    The jackknife alone has no width when the judge is always right or always gives one answer.
    """
    if not clusters:
        return _UNDEFINED
    total = _Counts(*map(sum, zip(*clusters, strict=True)))
    value = _kappa_of(total)
    if value is None or agreed.low is None or agreed.high is None:
        return Estimate(value=value, low=None, high=None)
    room = _chance_disagreements(total) / sum(total) ** 2
    low, high = 1 - (1 - agreed.low) / room, 1 - (1 - agreed.high) / room
    rests = (_Counts(*(whole - part for whole, part in zip(total, each, strict=True))) for each in clusters)
    without = [kappa for kappa in map(_kappa_of, rests) if kappa is not None]
    if len(without) > 1:
        mean = math.fsum(without) / len(without)
        variance = math.fsum((kappa - mean) ** 2 for kappa in without) * (len(without) - 1) / len(without)
        reach = t_quantile(len(without)) * math.sqrt(variance)
        low, high = min(low, value - reach), max(high, value + reach)
    return _estimate(value, low, high, floor=-1.0)


def _kappa_of(counts: _Counts) -> float | None:
    by_chance = _chance_disagreements(counts)
    return 1 - (counts.false_pass + counts.false_fail) * sum(counts) / by_chance if by_chance else None


def _chance_disagreements(counts: _Counts) -> int:
    """Among all pairings of one label with one judgment."""
    labelled, judged = counts.both_pass + counts.false_fail, counts.both_pass + counts.false_pass
    return labelled * (sum(counts) - judged) + judged * (sum(counts) - labelled)


def _estimate(value: float, low: float, high: float, *, floor: float) -> Estimate:
    low, high = min(value, round(low, 6)), max(value, round(high, 6))
    return Estimate(value=value, low=max(floor, low), high=min(1.0, high))
