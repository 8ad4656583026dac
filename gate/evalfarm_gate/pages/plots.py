"""Lays out the plot of gain by family. Positions across are percentages, so its text never shrinks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from evalfarm_core.api.runs import SplitDocument
from evalfarm_gate.policy import FamilyResult
from evalfarm_gate.scoring.families import Families

MOST_ROWS = 24
"""Beyond this many families, the plot counts them in bins instead of naming each."""

_TICK_STEPS = (0.05, 0.1, 0.25, 0.5)
_MOST_STEPS = 5
_BINS_A_STEP = 5
_WIDEST_BIN = 0.05
_LABEL_SHARE = 0.016
"""Of the plot's width, for each character of a bin's count."""


class Bin(NamedTuple):
    centre: float
    low: float
    high: float
    families: int


@dataclass(frozen=True)
class GainPlot:
    ticks: tuple[float, ...]
    bin_width: float
    mean: float
    interval: tuple[float, float] | None
    rows: tuple[FamilyResult, ...]
    bins: tuple[Bin, ...]

    def x(self, gain: float) -> str:
        return f"{self._share(gain):.2%}"

    def width(self, one: float, other: float) -> str:
        return f"{abs(self._share(one) - self._share(other)):.2%}"

    def labelled(self) -> list[Bin]:
        """The bins whose count has room above them: it would touch no bar that is as tall."""
        tallest_first = sorted(self.bins, key=lambda each: -each.families)
        chosen = tallest_first[:1]
        for number, each in enumerate(tallest_first[1:], 1):
            room = min(
                abs(self._share(each.centre) - self._share(it.centre)) for it in tallest_first[:number]
            )
            if room > _LABEL_SHARE * len(f"{each.families:,}"):
                chosen.append(each)
        return chosen

    def _share(self, gain: float) -> float:
        low, high = self.ticks[0] - self.bin_width, self.ticks[-1] + self.bin_width
        return (min(max(gain, low), high) - low) / (high - low)


def gain_plot(split: SplitDocument, families: Families) -> GainPlot | None:
    """Without families, as for a sealed holdout, it shows the mean alone."""
    if split.mean_delta is None:
        return None
    shown = [0, split.mean_delta, *(split.interval or ()), *families.gains]
    # Few families can give an interval that is wider than any gain could be.
    low, high = max(min(shown), -1), min(max(shown), 1)
    step = next(step for step in _TICK_STEPS if (high - low) / step <= _MOST_STEPS)
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    if first == last:
        first, last = -1, 1
    named, width = len(families) <= MOST_ROWS, min(step / _BINS_A_STEP, _WIDEST_BIN)
    return GainPlot(
        ticks=tuple(number * step for number in range(first, last + 1)),
        bin_width=width,
        mean=split.mean_delta,
        interval=split.interval,
        rows=tuple(families.between(0, MOST_ROWS)) if named else (),
        bins=() if named else _bins(families.gains, width),
    )


def _bins(gains: Mapping[float, int], width: float) -> tuple[Bin, ...]:
    """The bin at zero holds ties alone: the smallest loss is still drawn as a loss."""
    members: dict[int, list[float]] = {}
    for gain in sorted(gains):
        number = max(1, math.floor(abs(gain) / width + 0.5 + 1e-9)) if gain else 0
        members.setdefault(-number if gain < 0 else number, []).append(gain)
    return tuple(
        Bin(number * width, found[0], found[-1], sum(gains[gain] for gain in found))
        for number, found in members.items()
    )
