"""Lays out a search's plot: each candidate by its round and its gain, joined to its parent."""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.api.search import SearchCandidate, SearchDocument

HEIGHT = 200
_TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_MOST_TICKS = 6


class Point(NamedTuple):
    candidate: SearchCandidate
    gain: float
    x: str
    """A share of the width."""
    y: int


class SearchPlot(NamedTuple):
    points: dict[int, Point]
    """By candidate's number. One that never ran has none."""
    rounds: list[tuple[int, str]]
    ticks: list[tuple[float, int]]


def search_plot(search: SearchDocument) -> SearchPlot | None:
    """A candidate's height is the gain of the leader that it met, plus its own against that leader."""
    leaders = {each.round + 1: each.gain for each in search.history}
    gains = {0: 0.0} | {
        each.number: leaders[each.round] + found.gain
        for each in search.candidates
        if (found := each.check or each.race)
    }
    if len(gains) == 1:
        return None
    low, high = min(gains.values()), max(0.05, *gains.values())
    last = max(each.round for each in search.candidates)

    def across(round_number: float) -> str:
        return f"{100 * (round_number + 0.4) / (last + 0.8):.2f}%"

    def down(gain: float) -> int:
        return round(12 + (HEIGHT - 24) * (high - gain) / (high - low))

    points = {}
    for number, gain in gains.items():
        candidate = search.candidates[number]
        peers = [each for each in gains if search.candidates[each].round == candidate.round]
        offset = 0.5 * ((peers.index(number) + 0.5) / len(peers) - 0.5)
        points[number] = Point(candidate, gain, across(candidate.round + offset), down(gain))
    step = next((each for each in _TICKS if (high - low) / each <= _MOST_TICKS), 1)
    ticks = [n * step for n in range(int(low / step), int(high / step) + 1)]
    rounds = range(0, last + 1, 1 + last // 12)
    return SearchPlot(
        points, [(each, across(each)) for each in rounds], [(each, down(each)) for each in ticks]
    )
