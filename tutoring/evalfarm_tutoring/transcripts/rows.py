"""The lines of which maps and saved states are made: a topic line, and a row for each subskill."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Final, Literal

from evalfarm_tutoring.transcripts.profile import Profile

UNASSESSED: Final = "?"
Level = int | Literal["?"]

_MARKUP = re.compile(r"\*\*|`|[\u200b\ufe0f]")
_GAP = re.compile(r"[\s|│┃║]{2,}+|[\t|│┃║]")
_BULLETS = re.compile(r"(?:(?:[-*+–—]|#{1,6}|\d{1,2}[.)]|\[[ xX]\]) ++|[>•·◦▪‣●▶►→] *+)*+")
_RULED = re.compile(r"[-=_*~+: ─-╿—–]{3,}+")
_TOPIC = re.compile(r"(?:^[*_]?(?i:(?:current |saved )?topic)|\b(?:Topic|TOPIC))[*_]? ?[:：]")
_BLOCKS = re.compile(r"[▀-▟■□▰▱]++")
_BRACKETS = re.compile(r"\[([^\[\]]*+)\]")
_LEVEL = r"(?P<level>[-−]?\d++(?:\.\d++)?|\?)(?: ?/ ?(?P<top>\d++))?+(?![\w/%]|[:-]\d)"
_LEVEL_AFTER_BAR = re.compile(rf"[ :(]*+{_LEVEL}")
_LEVEL_AFTER_NAME = re.compile(
    rf"(?P<gap> {{0,2}}[:=] {{0,2}}| {{1,2}}[-–—] {{1,2}}|  ?)(?i:level )?{_LEVEL}"
)
_SET_OFF = re.compile(r"[.,;]?$| *+(?P<arrow><-|←|⬅|◀)|  | [-–—] \D| ?[(\[✓✔✅]")
_CLOSERS = {")": "(", "]": "[", "}": "{"}


@dataclass(frozen=True)
class SkillRow:
    line: str
    name: str = ""
    level: Level | None = None
    """None when the row has no whole number or "?" in the level's place."""
    top: int | None = None
    """The 5 of 3/5."""
    bar: str | None = None
    """With its brackets, if it has them."""
    gap: Literal["column", "mark", "space"] = "space"
    """What stands between name and level: two spaces or more, a mark such as a colon, or one space."""
    tail: Literal["arrow", "note", "words"] = "note"
    """What follows the level: a "<-" note, at most a note that is set off, or words that run on."""

    def is_on_scale(self, profile: Profile) -> bool:
        """It is written as a level is, "n/5" or "?", whatever n may be."""
        return self.top == profile.limits.top_level or self.level == UNASSESSED

    def is_in_range(self, profile: Profile) -> bool:
        if self.top not in (None, profile.limits.top_level):
            return False
        if isinstance(self.level, int):
            return 0 <= self.level <= profile.limits.top_level
        return self.level == UNASSESSED and profile.map.unassessed


@dataclass(frozen=True)
class TopicLine:
    topic: str
    opens_line: bool
    has_header: bool
    """It carries the profile's header word, such as "overall:"."""


def tidy(line: str) -> str:
    """Without markup or bullets, and with each gap between columns as two spaces."""
    if not line or line.isspace():
        return ""
    line = _GAP.sub("  ", _MARKUP.sub("", line).replace("\xa0", " ")).strip()
    bullets = None if is_ruled(line) else _BULLETS.match(line)
    return line[bullets.end() :] if bullets else line


def is_ruled(line: str) -> bool:
    return _RULED.fullmatch(line) is not None


def key_of(name: str) -> str:
    """Names are the same whatever their case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("’", "'").split())


@cache
def header_pattern(profile: Profile) -> re.Pattern[str]:
    """The profile's header word (group "own"), or another profile's, and what marks it as one."""
    own = re.escape(profile.map.header.rstrip(": "))
    return re.compile(rf"\b(?:(?P<own>{own}) ?:|(?:overall|target) ?:|overall \d++%)", re.IGNORECASE)


def read_topic(line: str, profile: Profile) -> TopicLine | None:
    label = _TOPIC.search(line)
    if label is None:
        return None
    headers = list(header_pattern(profile).finditer(line, label.end()))
    topic = line[label.end() : headers[0].start() if headers else None].strip(" *_.,;·([—–-─━═=")
    topic = _without_notes(topic).strip(' *_.,;"“”')
    opens_line = not any(character.isalnum() for character in line[: label.start()])
    return TopicLine(topic, opens_line, any(header["own"] for header in headers))


def _without_notes(topic: str) -> str:
    """Drops bracketed notes from the end, but not the brackets of "f(x)"."""
    end = len(topic)
    while end and topic[end - 1] in _CLOSERS:
        closer, depth = topic[end - 1], 0
        for start in reversed(range(end)):
            depth += (topic[start] == closer) - (topic[start] == _CLOSERS[closer])
            if depth == 0:
                break
        if start == 0 or topic[start - 1] != " ":
            break
        end = start
        while end and topic[end - 1] == " ":
            end -= 1
    return topic[:end]


def read_row(line: str, profile: Profile) -> SkillRow | None:
    """The tidy line as a row, if it has a bar or a level. Whether it is meant as one depends on its place."""
    if bar := _find_bar(line, profile):
        level = _LEVEL_AFTER_BAR.match(line, bar.end())
        return (
            _row(line, bar.start(), level, bar[0])
            if level
            else SkillRow(line, _name(line[: bar.start()]), bar=bar[0])
        )
    arrow = line.find("<-")
    levels = list(_LEVEL_AFTER_NAME.finditer(line, 1, arrow if arrow > 0 else len(line)))
    if not levels:
        return None

    def likelihood(level: re.Match[str]) -> tuple[bool, bool, bool]:
        # A name or a note may hold numbers too, as in "Adding 1/2 and 1/5  3/5  missed 2/5".
        set_off = _SET_OFF.match(line, level.end()) is not None
        return level["gap"] != " " and set_off, _whole(level["top"]) == profile.limits.top_level, set_off

    best = max(levels, key=likelihood)
    return _row(line, best.start(), best, None)


def _find_bar(line: str, profile: Profile) -> re.Match[str] | None:
    cells = profile.map.filled_cells + profile.map.empty_cells + " "
    for brackets in _BRACKETS.finditer(line):
        if _BLOCKS.search(brackets[1]) or (len(brackets[1]) > 1 and not brackets[1].strip(cells)):
            return brackets
    return _BLOCKS.search(line, 1)


def _row(line: str, name_end: int, level: re.Match[str], bar: str | None) -> SkillRow:
    gap = level.groupdict().get("gap", "  ")
    set_off = _SET_OFF.match(line, level.end())
    return SkillRow(
        line,
        _name(line[:name_end]),
        UNASSESSED if level["level"] == UNASSESSED else _whole(level["level"]),
        _whole(level["top"]),
        bar,
        "space" if gap == " " else "column" if gap == "  " else "mark",
        "words" if not set_off else "arrow" if set_off["arrow"] else "note",
    )


def _name(text: str) -> str:
    return text.rstrip(" :.[=–—-").strip(" *_")


def _whole(digits: str | None) -> int | None:
    if digits is None or "." in digits:
        return None
    return int(digits.replace("−", "-")[:12])
