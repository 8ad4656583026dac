"""Arranges a draw for reading: the case once, then what each arm made of it, then criterion by criterion."""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.episodes import opening
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Turn, numbered
from evalfarm_core.model.criteria import Criterion
from evalfarm_core.model.images import Image, interleaved
from evalfarm_gate.exports.draw_table import holds
from evalfarm_gate.exports.episodes import DescribedDraw, EpisodeDocument, MarkDocument
from evalfarm_gate.scoring.criteria import wording_of
from evalfarm_packs.image_files import preview_url

NumberedTurns = list[tuple[int, Turn]]


class Column(NamedTuple):
    episode: EpisodeDocument
    conversations: list[NumberedTurns]
    """Without the messages that came with the case."""


class CriterionRow(NamedTuple):
    criterion: Criterion
    marks: tuple[MarkDocument | None, ...]
    """By arm. None where the episode is missing."""

    @property
    def flipped(self) -> bool:
        return len({mark.passed for mark in self.marks if mark}) > 1

    @property
    def passed(self) -> bool:
        return all(mark and mark.passed for mark in self.marks)

    def is_named(self, name: str) -> bool:
        return name.split() in (self.criterion.id.split(), ": ".join(wording_of(self.criterion)).split())

    def mentions(self, text: str) -> bool:
        rationales = (mark.rationale for mark in self.marks if mark)
        return bool(text.strip()) and holds(rationales, text.strip().casefold())


class SideBySide(NamedTuple):
    case: Case
    opening: NumberedTurns
    columns: tuple[Column, ...]
    rows: tuple[CriterionRow, ...]
    described: DescribedDraw

    def parts(self, turn: Turn) -> list[str | Image]:
        return list(interleaved(turn.content, turn.images))

    def image_url(self, image: Image) -> str:
        """The image stands in the page itself, so an export holds it and it needs no seal of its own."""
        return preview_url(self.described.image(image.digest))


def side_by_side(draw: DescribedDraw) -> SideBySide:
    (given,) = numbered(opening(draw.case))
    rows = (
        CriterionRow(criterion, tuple(each.marks[number] if each.marks else None for each in draw.episodes))
        for number, criterion in enumerate(draw.case.rubric)
    )
    columns = (Column(each, _after(given, list(numbered(each.conversations)))) for each in draw.episodes)
    return SideBySide(draw.case, given, tuple(columns), tuple(rows), draw)


def _after(given: NumberedTurns, conversations: list[NumberedTurns]) -> list[NumberedTurns]:
    if conversations and conversations[0][: len(given)] == given:
        return [conversations[0][len(given) :], *conversations[1:]]
    return conversations
