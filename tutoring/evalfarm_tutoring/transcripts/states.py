"""Reads a saved state, and says how two accounts of a learner's levels differ."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from evalfarm_tutoring.transcripts.profile import Profile
from evalfarm_tutoring.transcripts.rows import (
    SkillRow,
    header_pattern,
    is_ruled,
    key_of,
    read_row,
    read_topic,
    tidy,
)

_LONGEST_UNALIGNED_NAME = 3
_LONGEST_TITLE = 10
_TITLE_WITHIN = 6
_CAPTION = re.compile(r"(?i)(?:(?:saved|current|sub|skills?|state|levels?|progress|map|your|my|notes?)\W*)+")
_LEVEL_IN_TEXT = re.compile(r"[\d?] ?/ ?\d")


@dataclass(frozen=True)
class LearnerState:
    """A topic and its subskills' levels, whether saved or shown."""

    topic: str
    rows: tuple[SkillRow, ...]

    # Cached, since one large state may be compared with any number of small ones.
    @cached_property
    def topic_key(self) -> str:
        return key_of(self.topic)

    @cached_property
    def rows_by_key(self) -> dict[str, SkillRow]:
        return {key_of(row.name): row for row in self.rows if row.name}

    def fault(self, profile: Profile) -> str | None:
        """Why this cannot be restored; None when it can."""
        if not self.topic or not self.rows:
            return "it names no topic with subskill levels"
        seen = set()
        for row in self.rows:
            if not row.is_in_range(profile):
                return f'the level of "{row.name[:60]}" is not from 0 to {profile.limits.top_level}'
            if key_of(row.name) in seen:
                return f'it lists "{row.name[:60]}" twice'
            seen.add(key_of(row.name))
        return None


def read_state(text: str, profile: Profile, *, expected_topic: str = "") -> LearnerState:
    """The last state in the text. Where there is none, the result has no topic or no rows.

    Without a "Topic:" line, the topic is `expected_topic` if the text names it, or else the rows' title.
    """
    if "topic" not in text.lower() and not expected_topic and not _LEVEL_IN_TEXT.search(text):
        return LearnerState("", ())
    lines = [tidy(line) for line in text.splitlines()]
    topics = [(at, topic) for at, line in enumerate(lines) if (topic := read_topic(line, profile))]
    if not topics:
        return _unlabelled_state(lines, expected_topic, profile)
    stop = len(lines)
    for start, topic in reversed(topics):
        # "Topic: <name>" is a pattern in the tutor's instructions, not a learner's state.
        placeholder = topic.topic[:1] + topic.topic[-1:] in ("<>", "{}", "[]")
        if not placeholder and (rows := _read_rows(lines[start + 1 : stop], profile)):
            return LearnerState(topic.topic, rows)
        stop = start
    return LearnerState(topics[0][1].topic, _read_rows(lines[:stop], profile))


def _unlabelled_state(lines: list[str], expected_topic: str, profile: Profile) -> LearnerState:
    rows = _read_rows(lines, profile)
    if not any(_is_surely_a_row(row, profile) for row in rows):
        return LearnerState("", ())
    above = [line for line in lines[: lines.index(rows[0].line)] if line and not is_ruled(line)]
    above = above[-_TITLE_WITHIN:]
    named = re.compile(rf"(?<!\w){re.escape(key_of(expected_topic))}(?!\w)")
    if expected_topic and any(named.search(key_of(line)) for line in above):
        return LearnerState(expected_topic, rows)
    titles = (_title(line, profile) for line in reversed(above) if not _CAPTION.fullmatch(line))
    title = next((title for title in titles if title != ""), None)
    return LearnerState(title, rows) if title else LearnerState("", ())


def _title(line: str, profile: Profile) -> str | None:
    """The topic in a line such as "Saved state: Angles (overall 0%)". None if the line is prose."""
    heading = read_topic(f"Topic: {line}", profile)
    label, _, title = (heading.topic if heading else "").partition(": ")
    title = title if title and _CAPTION.fullmatch(label) else heading.topic if heading else ""
    longest = _LONGEST_UNALIGNED_NAME if line.endswith(":") else _LONGEST_TITLE
    is_prose = line.endswith((".", "!", "?")) or len(title.split()) > longest
    return None if is_prose else title.rstrip(": ")


def _read_rows(lines: list[str], profile: Profile) -> tuple[SkillRow, ...]:
    """The rows among the notes. "Attempts: 3" may be either, so the rows around it decide."""
    rows = _possible_rows(lines, profile)
    sure = [at for at, row in enumerate(rows) if _is_surely_a_row(row, profile)]
    if not sure:
        return tuple(rows)
    first, last = sure[0], sure[-1]
    before = (row for row in rows[:first] if row.top is not None or _lines_up(row, rows[first]))
    after = (row for row in rows[last + 1 :] if _lines_up(row, rows[first]))
    return (*before, *rows[first : last + 1], *after)


def _possible_rows(lines: list[str], profile: Profile) -> list[SkillRow]:
    rows: list[SkillRow] = []
    adjoins = True
    for line in lines:
        noted = profile.words("notes").match(line) is not None
        row = None if header_pattern(profile).match(line) else read_row(line, profile)
        if row is None or not _may_be_a_row(row, noted, adjoins, profile):
            if rows and noted and (line.endswith(":") or " " not in line):
                break  # a heading such as "Notes:"
            adjoins = not rows
        elif not (noted and rows and rows[0].bar and not row.bar):
            rows.append(row)
            adjoins = True
    return rows


def _lines_up(row: SkillRow, model: SkillRow) -> bool:
    """In aligned columns, the longest name may leave only one space before its level."""
    aligned = model.gap == "column" and model.bar is None and row.gap == "space"
    return aligned and row.top == model.top and len(row.name.split()) <= _LONGEST_UNALIGNED_NAME


def _is_surely_a_row(row: SkillRow, profile: Profile) -> bool:
    on_scale = row.is_on_scale(profile)
    return row.bar is not None or row.gap == "column" or (row.gap == "mark" and on_scale)


def _may_be_a_row(row: SkillRow, noted: bool, adjoins: bool, profile: Profile) -> bool:
    if not row.name or key_of(row.name) == "overall":
        return False
    if row.bar is not None:
        return row.level is not None or not noted
    if row.tail == "words":
        sentence = noted or row.gap == "space" or (row.gap == "mark" and row.line.endswith("."))
        return adjoins and row.is_on_scale(profile) and not sentence
    if _is_surely_a_row(row, profile):
        return adjoins or not noted
    return adjoins and not noted and ":" not in row.name


def differences(before: LearnerState, after: LearnerState, *, additions: bool) -> Iterator[str]:
    """What `after` drops or changes, in words; with `additions`, also the subskills that it adds."""
    if before.topic_key != after.topic_key:
        now = f'is "{after.topic[:60]}"' if after.topic else "is missing"
        yield f'the topic "{before.topic[:60]}" {now}'
    known, kept = before.rows_by_key, after.rows_by_key
    for row in after.rows:
        was = known.get(key_of(row.name))
        if was is None and additions and row.name:
            yield f'"{row.name[:60]}" is new'
        elif was is not None and was.level is not None and _level(was, row) != _level(row, was):
            yield f'"{row.name[:60]}" went from {_level(was, row)} to {_level(row, was)}'
    yield from (f'"{row.name[:60]}" is missing' for key, row in known.items() if key not in kept)


def _level(row: SkillRow, other: SkillRow) -> str:
    """The level in words, with its scale only where the two rows disagree on that."""
    level = "no level" if row.level is None else str(row.level)
    return f"{level}/{row.top}" if None not in (row.top, other.top) and row.top != other.top else level
