"""Which pairs `sequential` runs for its scores. They follow from the seed and sizes, never from results."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from evalfarm_core.model.goals import Goal
from evalfarm_gate.policy.protocol import FamilySizes, Look, Terms
from evalfarm_gate.policy.rules import MIN_FAMILIES

MOST_PAIRS_A_FAMILY = 100

_LIVE_TOTALS = (20, 50, 100, 200, 400, 800, 2000)
_BATCH_TOTALS = (400, 2000)
_FEWEST_PAIRS_OVER_ALL = 100
# A look may accept if it is the first to reach one of these totals with every family run, or is the last.
_ACCEPTING_TOTALS: dict[Goal, tuple[int, ...]] = {"better": (100, 400), "no-worse": (100, 400, 800)}


class Checkpoint(NamedTuple):
    """How much of a split has been run after one look."""

    families: int
    """How many have been run, from the start of the seeded order."""
    depth: int
    """About how many pairs each has had."""
    accepting: bool
    """Whether the goal is tested here. The error rate is divided among these looks."""


class Schedule:
    """The families in seeded order, and how many pairs each has been given so far."""

    def __init__(self, sizes: FamilySizes, terms: Terms) -> None:
        lots = {name: _lot(terms.seed, name) for name in sizes}
        self.sizes = {name: sizes[name] for name in sorted(lots, key=lambda name: (lots[name], name))}
        self.ordered = dict.fromkeys(self.sizes, 0)
        # Each family starts at a random case, so that a few of its pairs are a fair sample of it.
        self._first_case = {name: lots[name] % size for name, size in self.sizes.items()}
        self.steps = self._steps(
            _BATCH_TOTALS if terms.batch else _LIVE_TOTALS, _ACCEPTING_TOTALS[terms.goal]
        )

    def look_for(self, step: Checkpoint) -> Look:
        wanted = self.pairs_after(step)
        return self.look({name: pairs - self.ordered[name] for name, pairs in wanted.items()}, scored=True)

    def look(self, more: Mapping[str, int], *, scored: bool) -> Look:
        """Order this many more pairs of each family, going on from its last case."""
        pairs = {}
        for name, count in more.items():
            if count:
                start = self._first_case[name] + self.ordered[name]
                pairs[name] = range(start, start + count)
                self.ordered[name] += count
        return Look(pairs, scored)

    def pairs_after(self, step: Checkpoint) -> dict[str, int]:
        chosen = list(self.sizes.items())[: step.families]
        return {name: _in_whole_repeats(step.depth, size) for name, size in chosen}

    def _steps(self, totals: tuple[int, ...], accepting: tuple[int, ...]) -> list[Checkpoint]:
        families = len(self.sizes)
        if families < MIN_FAMILIES:
            return [Checkpoint(families, 1, accepting=True)]
        steps: list[Checkpoint] = []
        reached = 0
        for step in self._candidates(totals):
            pairs = sum(self.pairs_after(step).values())
            if not steps or pairs > sum(self.pairs_after(steps[-1]).values()):
                nominal = families * step.depth if step.families == families else 0
                steps.append(step._replace(accepting=any(reached < n <= nominal for n in accepting)))
                reached = nominal
        return [*steps[:-1], steps[-1]._replace(accepting=True)]

    def _candidates(self, totals: tuple[int, ...]) -> Iterator[Checkpoint]:
        families = len(self.sizes)
        for total in totals:
            if 3 * total <= 2 * families:
                yield Checkpoint(total, 1, accepting=False)
        depths = {-(-total // families) for total in totals if total >= _FEWEST_PAIRS_OVER_ALL}
        # However large the pack, there is a look at every family, and one more in case of doubt.
        depths |= {1, 2} if 2 * families >= totals[-1] else set()
        for depth in sorted(depths):
            yield Checkpoint(families, min(depth, MOST_PAIRS_A_FAMILY), accepting=False)


def _lot(seed: str, family: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}\n{family}".encode()).digest()[:8])


def _in_whole_repeats(depth: int, cases: int) -> int:
    """Once a family has had all its cases, it gets them equally often."""
    return depth if depth < cases else cases * ((2 * depth + cases) // (2 * cases))
