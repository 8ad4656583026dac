"""Streams the objects of a YAML file.

Values are built here from the parser's events. PyYAML's own loader holds the whole file, keeps the
last of two equal keys, expands aliases without bound, and reads `no` as false and `1.10` as 1.1.
"""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, NoReturn

import yaml

from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.io.validation_errors import Problems, label
from evalfarm_packs.formats.json_rows import Spelled
from evalfarm_packs.formats.rows import (
    MAX_DEPTH,
    MAX_ROW_CHARACTERS,
    NOT_AN_OBJECT,
    TOO_DEEP,
    TOO_LONG,
    Reading,
    Row,
)

MAX_ALIAS_GROWTH = 100
_MAX_ANCHORED = 8 * MAX_ROW_CHARACTERS

_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]{0,20})\.([0-9]*[1-9]|0)|-?[0-9](\.[0-9]+)?e[-+][0-9]{1,3}")
_NUMBER_SIGN = re.compile(r" #[0-9]")
_TAGS = {
    None,
    "!",
    *(f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "null", "seq", "map")),
}
# The parser takes these three for line ends, as YAML did before 1.2. Noncharacters stand in for them.
_SEPARATORS, _STAND_INS = "\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2"
_HIDE, _RESTORE = str.maketrans(_SEPARATORS, _STAND_INS), str.maketrans(_STAND_INS, _SEPARATORS)


class _Node(NamedTuple):
    value: Any
    weight: int
    """About how many characters the value would take with its aliases written out."""
    height: int


def yaml_rows(stream: IO[str], reading: Reading) -> Iterator[Row]:
    try:
        yield from _Builder(stream, reading).rows()
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
        if "nesting depth" in str(error.problem):  # Newer parsers have a limit of their own.
            reading.problems.stop(reading.line(marks[0]), TOO_DEEP)
        since = f" in what starts on line {marks[-1]}" if marks[0] != marks[-1] else ""
        reading.problems.stop(
            reading.line(marks[0]),
            f"is not valid YAML: {error.problem}{since}. "
            "Use spaces, not tabs, and put quotes around text that has a colon or starts with a symbol.",
        )
    except (yaml.YAMLError, UnicodeError):
        reading.problems.stop(
            reading.name, 'holds a control character. Remove it, or write it in double quotes as "\\x1b".'
        )


def parse_yaml(text: str) -> Any:
    """One YAML value of any shape, under the same rules as a row. A ValueError says what is wrong."""
    reading = Reading("the text", (), (), (), Problems())
    try:
        value = _Builder(io.StringIO(text), reading).value()
        reading.problems.raise_if_any()
    except (BadInput, yaml.YAMLError, UnicodeError):
        raise ValueError("is not valid YAML, or is past the limits on nesting and aliases.") from None
    return value


class _Builder:
    def __init__(self, stream: IO[str], reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        self._anchors: dict[str, _Node] = {}
        self._characters = self._row_start = self._aliased = self._anchored = 0
        self._line, self._hid_separators = 1, False
        self._number_signs: deque[int] = deque()
        self._tail = ""
        self._events = yaml.parse(self, getattr(yaml, "CSafeLoader", yaml.SafeLoader))

    def read(self, count: int = 1 << 14, /) -> str:
        """Feeds the parser."""
        text = self._stream.read(count)
        joined, start = self._tail + text, self._characters - len(self._tail)
        self._number_signs.extend(start + found.start() for found in _NUMBER_SIGN.finditer(joined))
        self._tail = joined[-2:]
        self._characters += len(text)
        if self._characters - self._row_start > MAX_ROW_CHARACTERS:
            self._stop(TOO_LONG, TooLarge)
        if any(separator in text for separator in _SEPARATORS):
            self._hid_separators = True
            return text.translate(_HIDE)
        return text

    def rows(self) -> Iterator[Row]:
        for event in self._events:
            if isinstance(event, yaml.SequenceStartEvent):
                yield from self._list()
            elif isinstance(event, yaml.MappingStartEvent):
                yield from self._document(self._reading.line(_line_of(event)))
            elif isinstance(event, yaml.NodeEvent) and self._node(event, 1).value is not None:
                self._stop(NOT_AN_OBJECT)

    def value(self) -> Any:
        nodes = (self._node(event, 1) for event in self._events if isinstance(event, yaml.NodeEvent))
        values = [node.value for node in nodes]
        return values[0] if len(values) == 1 else values

    def _list(self) -> Iterator[Row]:
        for event in self._children():
            place, value = self._reading.line(_line_of(event)), self._node(event, 1).value
            self._row_start = self._characters
            if isinstance(value, dict):
                yield Row(place, value)
            elif value is not None:
                self._reading.problems.add(place, NOT_AN_OBJECT)

    def _document(self, place: str) -> Iterator[Row]:
        """An object at the top is a row, unless it holds the list of rows."""
        pairs, found = [], False
        for event in self._children():
            key, start = self._key(event), next(self._events)
            if key in self._reading.under and isinstance(start, yaml.SequenceStartEvent) and not found:
                found = True
                yield from self._list()
            else:
                pairs.append((key, _line_of(event), self._node(start, 2)))
        self._row_start = self._characters
        if found:
            anchored = {id(node.value) for node in self._anchors.values()}
            for key, line, node in pairs:
                # What only defines anchors is read through the rows that refer to it.
                if not _holds_any(node.value, anchored):
                    self._reading.check_beside(self._reading.line(line), key, node.value)
        else:
            yield Row(place, self._mapping(pairs).value)

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _node(self, event: Any, depth: int) -> _Node:
        self._line = _line_of(event)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth)
        if event.tag not in _TAGS:
            self._stop('has a YAML tag, which is not read. Put quotes around text that starts with "!".')
        if isinstance(event, yaml.ScalarEvent):
            self._require_whole(event)
            node = _Node(self._scalar(event), len(event.value) + 4, 0)
        elif depth > MAX_DEPTH:
            self._stop(TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self._node(child, depth + 1) for child in self._children()]
            node = self._collection([item.value for item in items], items)
        else:
            node = self._mapping(
                [
                    (self._key(key), _line_of(key), self._node(next(self._events), depth + 1))
                    for key in self._children()
                ]
            )
        if event.anchor:
            self._anchors[event.anchor] = node
            self._anchored += node.weight
            if self._anchored > _MAX_ANCHORED:
                self._stop(f"anchors hold over {_MAX_ANCHORED:,} characters. Use fewer.", TooLarge)
        return node

    def _require_whole(self, event: Any) -> None:
        """YAML ends `Solves problem #3` at the number sign, which its author will not have meant."""
        signs, end = self._number_signs, event.end_mark.index
        while signs and signs[0] < end:
            signs.popleft()
        if signs and signs[0] == end and not event.style:
            self._reading.problems.add(
                self._reading.line(event.end_mark.line + 1),
                'a "#" and a number would start a comment. Put quotes around the text, or a space after "#".',
            )

    def _alias(self, anchor: str, depth: int) -> _Node:
        if anchor not in self._anchors:
            self._stop(
                'refers to an anchor that is not defined. Put quotes around text that starts with "*".'
            )
        node = self._anchors[anchor]
        self._aliased += node.weight
        if self._aliased > MAX_ROW_CHARACTERS + MAX_ALIAS_GROWTH * self._characters:
            self._stop(f"aliases make the file over {MAX_ALIAS_GROWTH} times larger. Use fewer.", TooLarge)
        if depth + node.height > MAX_DEPTH + 1:
            self._stop(TOO_DEEP)
        return node

    def _mapping(self, pairs: list[tuple[str, int, _Node]]) -> _Node:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, line, node in pairs:
            parents = node.value if isinstance(node.value, list) else [node.value]
            if key is _MERGE and all(isinstance(parent, dict) for parent in parents):
                for parent in parents:
                    inherited = parent | inherited
                continue
            if key in own:
                self._reading.problems.add(
                    self._reading.line(line),
                    f'"{label(key)}" is given twice in one object. Keep one, or start a new item with "- ".',
                )
            own[str(key)] = node.value
        return self._collection(inherited | own, [node for _, _, node in pairs], sum(map(len, own)))

    def _collection(self, value: Any, children: list[_Node], keys: int = 0) -> _Node:
        weight = 4 + keys + sum(child.weight for child in children)
        if weight > MAX_ROW_CHARACTERS:
            self._stop(f"is over {MAX_ROW_CHARACTERS:,} characters with its aliases written out.", TooLarge)
        return _Node(value, weight, 1 + max((child.height for child in children), default=0))

    def _key(self, event: Any) -> str:
        self._line = _line_of(event)
        if not isinstance(event, yaml.ScalarEvent):
            self._stop('has a key that is not text. Put quotes around text that starts with "{" or "[".')
        return _MERGE if event.value == _MERGE and not event.style else self._text(event)

    def _text(self, event: yaml.ScalarEvent) -> str:
        return event.value.translate(_RESTORE) if self._hid_separators else event.value

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        """Only what is spelled as JSON would spell it is a number or a boolean, so no text is altered."""
        text = self._text(event)
        if event.style or event.tag in ("!", "tag:yaml.org,2002:str"):
            return text
        if _INTEGER.fullmatch(text):
            return int(text)
        if _FRACTION.fullmatch(text) and abs(float(text)) < float("inf"):
            return Spelled.of(text)
        return _WORDS.get(text, text)

    def _stop(self, problem: str, kind: type[BadInput] = BadInput) -> NoReturn:
        self._reading.problems.stop(self._reading.line(self._line), problem, kind)


class _MergeKey(str):
    """A bare `<<`, as opposed to a key that is spelled so in quotes."""


_MERGE = _MergeKey("<<")


def _holds_any(value: Any, ids: set[int]) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return id(value) in ids or any(id(item) in ids for item in inner)


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1
