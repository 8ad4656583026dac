"""Finds the episodes that meet a filter."""

from __future__ import annotations

import math
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from threading import Condition
from typing import NamedTuple

from cachetools import LRUCache, cached

from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Split
from evalfarm_core.model.jobs import Place
from evalfarm_core.model.selection import parse_condition, require_field
from evalfarm_gate.exports import draw_table
from evalfarm_gate.exports.filters import EpisodeFilter
from evalfarm_gate.exports.reader import Reader, read_split
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.reports import Draw

_LISTED_IN_THE_REPORT = {"flipped", "confirmation", "stage"}
_POSITIONS_KEPT = 4_000_000


class _Found(NamedTuple):
    draws: Sequence[int]
    episodes: Sequence[int]
    """Each is its draw's position times the number of arms, plus its arm."""


class Matches:
    """The episodes that meet a filter, and the draws that hold any of them."""

    def __init__(self, run: Run, split: Split, wanted: EpisodeFilter) -> None:
        # A split's count of missing episodes takes in those that confirm losses.
        confirmation = wanted.confirmation or (None if wanted.outcome == "missing" else False)
        self.reader = read_split(run, split, stage=wanted.stage, confirmation=confirmation)
        self.wanted = wanted
        if wanted.arm and wanted.arm not in self.reader.arms:
            raise BadInput(
                f'There is no arm "{wanted.arm[:80]}". Choose from: {"; ".join(self.reader.arms)}.'
            )
        self._found = _search(self.reader, wanted) if wanted.query().keys() - _LISTED_IN_THE_REPORT else None
        if self._found is None:
            self.draw_count = self.reader.count(flipped=wanted.flipped)
            self.episode_count = self.draw_count * len(self.reader.arms)
        else:
            self.draw_count, self.episode_count = map(len, self._found)

    def draws(self, start: int, count: int) -> list[Draw]:
        if self._found is None:
            return list(islice(self.reader.draws(start=start, flipped=self.wanted.flipped), count))
        rows = draw_table.draws(self.reader)
        return [rows[position] for position in self._found.draws[start : start + count]]

    def episodes(self, start: int, count: int) -> list[tuple[Draw, int]]:
        """Each as its draw and its arm."""
        arms = len(self.reader.arms)
        if self._found is None:
            first, skipped = divmod(start, arms)
            every = [(draw, arm) for draw in self.draws(first, count // arms + 2) for arm in range(arms)]
            return every[skipped : skipped + count]
        rows = draw_table.draws(self.reader)
        return [(rows[each // arms], each % arms) for each in self._found.episodes[start : start + count]]


@cached(
    LRUCache(_POSITIONS_KEPT, lambda found: 1000 + len(found.draws) + len(found.episodes)),
    key=lambda reader, wanted: (reader.key, wanted),
    condition=Condition(),
)
def _search(reader: Reader, wanted: EpisodeFilter) -> _Found:
    arms = len(reader.arms)
    episodes = array("I", (position * arms + arm for position, arm in _Search(reader, wanted).episodes()))
    return _Found(array("I", dict.fromkeys(each // arms for each in episodes)), episodes)


class _Search:
    """The cheapest tests come first, so that a later one reads less, or nothing."""

    def __init__(self, reader: Reader, wanted: EpisodeFilter) -> None:
        self._reader, self._wanted = reader, wanted
        self._draws = draw_table.draws(reader)
        self._arms = [arm for arm, name in enumerate(reader.arms) if wanted.arm in ("", name)]

    def episodes(self) -> list[tuple[int, int]]:
        wanted, positions = self._wanted, list(range(len(self._draws)))
        for test in self._draw_tests():
            positions = list(filter(test, positions))
        found = [(position, arm) for position in positions for arm in self._arms]
        if test_outcome := self._episode_test():
            found = [each for each in found if test_outcome(*each)]
        if wanted.flag:
            found = [each for each in found if (it := self._judged(*each)) and wanted.flag in it.flags]
        return self._with_text(found, wanted.text.strip().casefold()) if wanted.text.strip() else found

    def _draw_tests(self) -> Iterator[Callable[[int], bool]]:
        wanted, draws = self._wanted, self._draws
        if family := _as_name(wanted.family):
            yield lambda position: draws[position].family == family
        if case := _as_name(wanted.case):
            yield lambda position: draws[position].case_id == case
        if wanted.scored:
            yield lambda position: draws[position].scored
        if wanted.where:
            field, value = parse_condition(wanted.where)
            values = draw_table.values(self._reader, field)
            yield lambda position: value in values[position]
        if wanted.without:
            lacking = draw_table.values(self._reader, require_field(wanted.without))
            yield lambda position: not lacking[position]
        if wanted.criterion:
            yield lambda position: self._criterion[position] is not None
        if wanted.flipped or wanted.outcome in ("lost", "won"):
            yield self._flipped
        if wanted.outcome in ("lost", "won"):
            sign = 1 if wanted.outcome == "won" else -1
            # Gains are measured against the first arm, so a filter on that arm compares all the others.
            others = [arm for arm in self._arms if arm] or range(1, len(self._reader.arms))
            yield lambda position: any(sign * self._gain(position, arm) > 0 for arm in others)

    def _episode_test(self) -> Callable[[int, int], bool] | None:
        tests: dict[str, Callable[[int, int], bool]] = {
            "failed": lambda position, arm: bool(self._failed(position, arm)),
            "passed": lambda position, arm: (
                self._is_judged(position, arm) and not self._failed(position, arm)
            ),
            "critical": self._failed_critically,
            "unsteady": lambda position, arm: (self._draws[position].case_id, arm) in self._unsteady,
            "missing": self._is_missing,
        }
        return tests.get(self._wanted.outcome)

    @cached_property
    def _rubrics(self) -> list[tuple[draw_table.RubricRow, ...]]:
        return draw_table.rubrics(self._reader)

    @cached_property
    def _criterion(self) -> list[str | None]:
        """By draw: the id of the criterion that is asked for, if its case has it."""
        # A form's list gives a description with its white space changed.
        name, found = self._wanted.criterion.split(), {}
        for key, rubric in {id(rubric): rubric for rubric in self._rubrics}.items():
            found[key] = next((row.id for row in rubric if name in (row.id.split(), row.title.split())), None)
        return [found[id(rubric)] for rubric in self._rubrics]

    def _is_judged(self, position: int, arm: int) -> bool:
        return self._draws[position].arms[arm].judgment is not None

    def _is_missing(self, position: int, arm: int) -> bool:
        """Before its stage is scored, an episode counts if its last attempt failed."""
        if self._is_judged(position, arm):
            return False
        if not self._reader.provisional:
            return True
        stop = self._reader.stop(self._draws[position], arm)
        return bool(stop and stop.gap)

    def _failed(self, position: int, arm: int) -> tuple[str, ...]:
        """The criteria that the episode failed, among those that the filter asks about."""
        failed = self._draws[position].arms[arm].failed
        if failed and self._wanted.criterion:
            return tuple(name for name in failed if name == self._criterion[position])
        return failed

    def _failed_critically(self, position: int, arm: int) -> bool:
        failed = self._failed(position, arm)
        return bool(failed) and any(row.critical and row.id in failed for row in self._rubrics[position])

    def _flipped(self, position: int) -> bool:
        draw = self._draws[position]
        return draw.flipped and len({self._failed(position, arm) for arm in range(len(draw.arms))}) > 1

    def _gain(self, position: int, arm: int) -> float:
        before, after = (
            math.fsum(row.weight for row in self._rubrics[position] if row.id in failed)
            for failed in (self._failed(position, 0), self._failed(position, arm))
        )
        return 0 if math.isclose(before, after) else before - after

    @cached_property
    def _unsteady(self) -> set[tuple[str, int]]:
        """Each case and arm whose repeats were marked differently."""
        marks = defaultdict(set)
        for position, draw in enumerate(self._draws):
            for arm in self._arms:
                if self._is_judged(position, arm):
                    marks[draw.case_id, arm].add(self._failed(position, arm))
        return {each for each, found in marks.items() if len(found) > 1}

    @cached_property
    def _judgments(self) -> list[draw_table.Judged | None]:
        return draw_table.judgments(self._reader)

    def _judged(self, position: int, arm: int) -> draw_table.Judged | None:
        return self._judgments[position * len(self._reader.arms) + arm]

    def _places(self, position: int, arm: int) -> list[Place]:
        judged = self._judged(position, arm)
        both = (self._draws[position].arms[arm].judgment, judged.execution if judged else None)
        return [place for place in both if place]

    def _with_text(self, episodes: list[tuple[int, int]], text: str) -> list[tuple[int, int]]:
        reader = self._reader
        segments = {
            (reader.stage_of(self._draws[position]), place.segment)
            for position, arm in episodes
            for place in self._places(position, arm)
        }
        places = draw_table.places_with(reader, segments, text)

        def holds(position: int, arm: int) -> bool:
            draw = self._draws[position]
            if draw_table.holds((draw.case_id, draw.family), text):
                return True
            if self._is_judged(position, arm):
                return not places.isdisjoint(self._places(position, arm))
            said, failure = reader.unfinished(draw, arm)
            asked = (message.content for message in reader.episodes.case(draw).messages)
            why = (failure.code, failure.detail, failure.reply) if failure else ()
            return draw_table.holds((*asked, *draw_table.said_in(said), *why), text)

        return [each for each in episodes if holds(*each)]


def _as_name(typed: str) -> str:
    """As a pack's names are stored."""
    return unicodedata.normalize("NFC", typed).strip()
