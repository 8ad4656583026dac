"""Streams the objects of JSON Lines, a JSON array, or an object that holds the array.

The standard decoder parses every row. The code around it finds where each row starts, because a problem
is reported by line, and streaming parsers such as ijson give no positions.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import IO, Any, NoReturn, Self

from evalfarm_core.errors import TooLarge
from evalfarm_core.io.validation_errors import label
from evalfarm_packs.formats.rows import (
    MAX_DEPTH,
    MAX_ROW_CHARACTERS,
    NOT_AN_OBJECT,
    TOO_DEEP,
    TOO_LONG,
    Reading,
    Row,
)

_CHUNK = 1 << 18
# The character at which the decoder stopped, and the usual mistake that puts it there.
_MISTAKES = {
    "/#": "it allows no comments",
    "}]": "a comma or a value is out of place before a closing bracket",
    "'“”‘’„": "it needs straight double quotes",
    "\xa0": "there is a no-break space between values",
    "\ufeff": "there is a byte-order mark here, as when files are joined; remove it",
}
_SPACE = re.compile(r"[\s\x1a]*")


class Spelled(float):
    """A number that remembers how it was written, since the id 1.10 is not the id 1.1."""

    spelling: str

    @classmethod
    def of(cls, spelling: str) -> Self:
        number = cls(spelling)
        if not math.isfinite(number):
            raise ValueError("holds NaN or an infinite number. Write null, or put it in quotes.")
        number.spelling = spelling
        return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f'"{label(key)}" is given twice in one object. Keep one.')
            seen.add(key)
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=Spelled.of, parse_constant=Spelled.of)


def parse_json(text: str) -> Any:
    """One JSON value, under the same rules as a row. A ValueError says what is wrong without quoting it."""
    try:
        # A line break typed inside a cell's quotes can only mean itself.
        value = json.loads(
            text, object_pairs_hook=_object, parse_float=Spelled.of, parse_constant=Spelled.of, strict=False
        )
    except (ValueError, RecursionError) as error:
        raise ValueError(_describe(error, 0)) from None
    if too_deep(value):
        raise ValueError(TOO_DEEP)
    return value


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [item for item in level if isinstance(item, dict | list | tuple)]
        if not nested:
            return False
        level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
    return True


def _describe(error: Exception, start: int) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if not isinstance(error, json.JSONDecodeError):
        return "holds a number with too many digits." if "digits" in str(error) else str(error)
    what = error.msg.removesuffix(" at").removesuffix(" starting")
    if what == "Invalid control character":
        what = "a quote is left open, or a line break or tab in it needs writing as \\n or \\t"
    elif what.startswith("Invalid \\"):
        what = "a backslash must be written twice, as in \\\\frac"
    elif found := error.doc[error.pos : error.pos + 1]:
        what = next((mistake for marks, mistake in _MISTAKES.items() if found in marks), what)
    below = error.doc.count("\n", start, error.pos)
    where = f"{below} line{'s' * (below > 1)} further down, " if below else ""
    return f"is not valid JSON: {what[0].lower()}{what[1:]} ({where}column {error.colno})."


def json_rows(stream: IO[str], reading: Reading) -> Iterator[Row]:
    return _Scanner(stream, reading).rows()


class _Scanner:
    """Walks the outer brackets, and leaves each row to the standard decoder."""

    def __init__(self, stream: IO[str], reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        self._text, self._at, self._line = "", 0, 1

    def rows(self) -> Iterator[Row]:
        if self._peek() == "{" and self._holds_the_list():
            yield from self._wrapped()
        while character := self._peek():
            if character == "[":
                yield from self._array()
                continue
            try:
                yield from self._row(self._place())
            except ValueError as error:
                self._reading.problems.add(self._place(), str(error))
                self._skip_to_next_object()
            self._take(",")

    def _row(self, place: str) -> list[Row]:
        value = self._value()
        if isinstance(value, dict):
            return [Row(place, value)]
        self._reading.problems.add(place, NOT_AN_OBJECT)
        return []

    def _array(self) -> Iterator[Row]:
        line, number = self._line, 0
        self._take("[")
        while not self._take("]"):
            number += 1
            # A line number says little about a file that is all on one line.
            place = f"{self._place()}, item {number}" if self._line == line else self._place()
            line = self._line
            try:
                yield from self._row(place)
            except ValueError as error:
                self._reading.problems.stop(place, str(error))
            if not self._take(",") and self._peek() != "]":
                self._stop('is not valid JSON: expecting "," or "]". Was the file cut short?')

    def _holds_the_list(self) -> bool:
        """Whether the first object has the rows under one of its keys. Consumes nothing."""
        self._more()
        at = self._at + 1
        try:
            while True:
                key, at = _DECODER.raw_decode(self._text, self._past(at, ""))
                at = self._past(at, ":")
                if isinstance(key, str) and key in self._reading.under:
                    return True
                at = self._past(_DECODER.raw_decode(self._text, at)[1], ",")
        except (ValueError, RecursionError):
            return False

    def _wrapped(self) -> Iterator[Row]:
        self._take("{")
        found = False
        while not self._take("}"):
            try:
                key = self._value()
                if not isinstance(key, str) or not self._take(":"):
                    raise ValueError('is not valid JSON: expecting a name in quotes and ":".')
                if key in self._reading.under and self._peek() == "[" and not found:
                    found = True
                    yield from self._array()
                else:
                    self._reading.check_beside(self._place(), key, self._value())
            except ValueError as error:
                self._stop(str(error))
            if not self._take(",") and self._peek() != "}":
                self._stop('is not valid JSON: expecting "," or "}". Was the file cut short?')

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos + 16 > len(self._text)
                if not (cut_short and self._more()):
                    raise ValueError(_describe(error, self._at)) from None
            except (ValueError, RecursionError) as error:
                raise ValueError(_describe(error, self._at)) from None
            else:
                if end < len(self._text) or not self._more():
                    break
        brackets = self._text.count("{", self._at, end) + self._text.count("[", self._at, end)
        if brackets > MAX_DEPTH and too_deep(value):
            raise ValueError(TOO_DEEP)
        self._move(end)
        return value

    def _skip_to_next_object(self) -> None:
        while (found := self._text.find("\n{", self._at)) < 0:
            self._move(max(self._at, len(self._text) - 1))
            if not self._more():
                found = len(self._text)
                break
        self._move(found)

    def _past(self, at: int, mark: str) -> int:
        at = self._past_space(at)
        if not self._text.startswith(mark, at):
            raise ValueError(mark)
        return self._past_space(at + len(mark))

    def _past_space(self, at: int) -> int:
        space = _SPACE.match(self._text, at)
        return space.end() if space else at

    def _peek(self) -> str:
        """The next character that is not a space; nothing at the end of the file."""
        while True:
            self._move(self._past_space(self._at))
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self._at += found
        return found

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        held = len(self._text) - self._at
        if held > MAX_ROW_CHARACTERS:
            self._reading.problems.stop(self._place(), TOO_LONG, TooLarge)
        chunk = self._stream.read(max(_CHUNK, held // 2))
        if chunk:
            self._text, self._at = self._text[self._at :] + chunk, 0
        return bool(chunk)

    def _place(self) -> str:
        return self._reading.line(self._line)

    def _stop(self, problem: str) -> NoReturn:
        self._reading.problems.stop(self._place(), problem)
