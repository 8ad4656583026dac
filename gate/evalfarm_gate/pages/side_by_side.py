"""Arranges a draw for reading: the case once, then what each arm made of it, then criterion by criterion."""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.episodes import opening
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Conversation
from evalfarm_core.model.criteria import Criterion
from evalfarm_gate.exports.episodes import EpisodeDocument, MarkDocument, ToldDraw


class Column(NamedTuple):
    episode: EpisodeDocument
    conversations: tuple[Conversation, ...]
    """Without the messages that came with the case."""


class CriterionRow(NamedTuple):
    criterion: Criterion
    marks: tuple[MarkDocument | None, ...]
    """By arm. None where the episode is missing."""

    @property
    def flipped(self) -> bool:
        return len({mark.passed for mark in self.marks if mark}) > 1


class SideBySide(NamedTuple):
    case: Case
    opening: Conversation
    columns: tuple[Column, ...]
    rows: tuple[CriterionRow, ...]


def side_by_side(draw: ToldDraw) -> SideBySide:
    (given,) = opening(draw.case)
    rows = (
        CriterionRow(criterion, tuple(each.marks[number] if each.marks else None for each in draw.episodes))
        for number, criterion in enumerate(draw.case.rubric)
    )
    columns = (Column(each, _after(given, each.conversations)) for each in draw.episodes)
    return SideBySide(draw.case, given, tuple(columns), tuple(rows))


def _after(given: Conversation, conversations: tuple[Conversation, ...]) -> tuple[Conversation, ...]:
    if conversations and conversations[0][: len(given)] == given:
        return (conversations[0][len(given) :], *conversations[1:])
    return conversations
