"""Finds the skill maps in a tutor's message, malformed ones included."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from evalfarm_tutoring.transcripts.profile import Profile
from evalfarm_tutoring.transcripts.rows import (
    UNASSESSED,
    SkillRow,
    header_pattern,
    is_ruled,
    read_row,
    read_topic,
    tidy,
)
from evalfarm_tutoring.transcripts.states import LearnerState

_SENTENCE_END = re.compile(r"[^\s?][.?!:…？][\"'”’)*_]{0,3}$|= ?\?$")
_LONGEST_LOOSE_NAME = 5


@dataclass(frozen=True)
class SkillMap(LearnerState):
    heading: str
    has_header: bool
    lines: range
    """Where it stands among the message's lines."""


def find_maps(lines: Sequence[str], profile: Profile) -> list[SkillMap]:
    if not any("topic" in line.lower() for line in lines):
        return []
    tidied = [tidy(line) for line in lines]
    topics = [(at, topic) for at, line in enumerate(tidied) if (topic := read_topic(line, profile))]
    topics = [(at, topic) for at, topic in topics if topic.opens_line or topic.has_header]
    maps = []
    for (start, topic), stop in zip(topics, [at for at, _ in topics[1:]] + [len(lines)], strict=False):
        rows, has_header, length = _read_body(tidied[start + 1 : stop], profile)
        has_header = has_header or topic.has_header
        if (has_header or _show_levels(rows, profile)) if rows else (has_header and topic.opens_line):
            maps.append(
                SkillMap(topic.topic, rows, tidied[start], has_header, range(start, start + 1 + length))
            )
    return maps


def _show_levels(rows: tuple[SkillRow, ...], profile: Profile) -> bool:
    """Without the header word, "Topic: Fractions" over "Question: 1" is only a heading."""
    return sum(bool(row.name) for row in rows) > 1 or any(row.bar or row.is_on_scale(profile) for row in rows)


def _read_body(lines: list[str], profile: Profile) -> tuple[tuple[SkillRow, ...], bool, int]:
    """The rows under a topic line, whether the header word is among them, and how many lines they take."""
    rows: list[SkillRow] = []
    has_header, length, adjoins = False, 0, True
    for at, line in enumerate(lines):
        if not line or is_ruled(line):
            adjoins = not rows
            continue
        following = lines[at + 1] if at + 1 < len(lines) else None
        if adjoins and (header := header_pattern(profile).match(line)):
            has_header = has_header or header["own"] is not None
        elif row := _as_row(line, adjoins, profile):
            rows.append(row)
        elif not rows and _is_caption(line, following, profile):
            continue
        elif adjoins and _is_broken_row(line, following, bool(rows), profile):
            rows.append(SkillRow(line))
        elif not (adjoins and following and _is_note(line, profile) and _as_row(following, False, profile)):
            break
        length, adjoins = at + 1, True
    return tuple(rows), has_header, length


def _as_row(line: str, adjoins: bool, profile: Profile) -> SkillRow | None:
    """Prose may follow a map directly, and a lesson on fractions is full of "3/5"."""
    row = read_row(line, profile)
    if row is None:
        return None
    sentence = _SENTENCE_END.search(line) is not None and row.tail != "arrow"
    if row.bar is not None:
        complete = row.level is not None or row.top is not None
        return row if complete or not (sentence or _is_note(line, profile)) else None
    on_scale = row.is_on_scale(profile)
    if _is_note(line, profile) and not (row.tail == "arrow" or (on_scale and row.gap == "column")):
        return None
    if (
        row.level == UNASSESSED
        and row.gap != "column"
        and (line.endswith("= ?") or not profile.map.unassessed)
    ):
        return None
    if row.gap == "column":
        runs_on = row.tail == "words"
        fits = (on_scale and not runs_on) or (adjoins and (on_scale or not (sentence and runs_on)))
    elif row.gap == "mark":
        fits = adjoins and (not sentence or (on_scale and row.tail != "words"))
    else:
        short = len(row.name.split()) <= _LONGEST_LOOSE_NAME and ":" not in row.name
        runs_on = row.tail == "words" and profile.map.cells_per_level > 0
        fits = adjoins and on_scale and short and not (sentence or runs_on)
    return row if fits else None


def _is_note(line: str, profile: Profile) -> bool:
    return line.startswith(("(", "<-")) or profile.words("notes").match(line) is not None


def _is_caption(line: str, following: str | None, profile: Profile) -> bool:
    """A line such as "Subskills:", or a table's column titles, between the topic and the rows."""
    if following is None or "?" in line:
        return False
    if line.endswith(".") and _as_row(following, False, profile):
        return True
    return line.endswith(":") or _is_note(line, profile) or ("  " in line and is_ruled(following))


def _is_broken_row(line: str, following: str | None, after_rows: bool, profile: Profile) -> bool:
    if _is_note(line, profile):
        return False
    sentence = _SENTENCE_END.search(line) is not None
    if following and _as_row(following, True, profile):
        return after_rows or not sentence or _as_row(following, False, profile) is not None
    closes_the_map = after_rows and (not following or is_ruled(following))
    return not sentence and ("  " in line or "[" in line or closes_the_map)
