"""What every format is read into, and the limits that all of them keep."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evalfarm_core.io.text import MIB
from evalfarm_core.io.validation_errors import Problems, label

MAX_FILE_BYTES = 4096 * MIB
MAX_ROW_CHARACTERS = 4 * MIB
MAX_DEPTH = 64
MAX_COLUMNS = 1000

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep. Flatten it."
TOO_LONG = f"is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. Is a quote or bracket left open?"
NOT_AN_OBJECT = "must be an object with named fields."

_TRUE = {"true", "t", "yes", "y", "1", "1.0", "x", "on", "✓", "✔", "☑", "✅"}
_FALSE = {"false", "f", "no", "n", "0", "0.0", "", "-", "off", "☐"}
# A spreadsheet writes its own TRUE and FALSE in the language of its menus.
_TRUE |= {"wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "ja", "oui", "sí", "si", "sim"}
_FALSE |= {"falsch", "faux", "falso", "onwaar", "nein", "nee", "non", "não"}


class DateCell(str):
    """A workbook's date or time, in ISO 8601. Spreadsheets also make these of text such as 1/2."""


class ErrorCell(str):
    """Describes a workbook's cell that has no usable value, such as #REF!."""


@dataclass(slots=True)
class Row:
    place: str
    """Such as `quiz.csv, line 7`."""
    values: dict[str, Any]
    """From a table: trimmed text under each column's name, with blank cells left out."""
    header: tuple[str, ...] = ()
    """The names of a table's columns. Empty for an object in JSON or YAML."""

    @property
    def from_table(self) -> bool:
        return bool(self.header)


@dataclass(frozen=True)
class Reading:
    """One file being read: what messages call it, what is looked for, and where problems go."""

    name: str
    required: Collection[str]
    known: Collection[str]
    under: Collection[str]
    problems: Problems
    keep_spelling: bool = False

    @cached_property
    def columns(self) -> dict[str, str]:
        """The names looked for, each under its `name_key`."""
        return {name_key(name): name for name in (*self.known, *self.required)}

    def line(self, number: int) -> str:
        return f"{self.name}, line {number}"

    def check_beside(self, place: str, key: str, value: Any) -> None:
        """Allow a title or version beside the list of rows. Refuse data, which would be silently ignored."""
        if key in self.under:
            self.problems.add(place, f'"{key}" must be one list, given once.')
        elif isinstance(value, list | dict) and key != "metadata" and not key.startswith(("x-", "_", ".")):
            self.problems.add(
                place, f'"{label(key)}" stands outside the list, so it would not be read. Move or remove it.'
            )


def read_bool(value: object) -> bool:
    """True for yes, TRUE, x, 1 and the like; False for no, 0 or a blank. ValueError otherwise."""
    word = "" if value is None else str(value).strip().rstrip("\ufe0f").casefold()
    if word not in _TRUE and word not in _FALSE:
        raise ValueError("must be yes or no (true or false, 1 or 0, x or blank)")
    return word in _TRUE


def name_key(name: str) -> str:
    """What is left of a field's name without letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()
