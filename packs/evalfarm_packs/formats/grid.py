"""Finds the header in a grid of cells, and names each cell below it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from evalfarm_core.errors import BadInput
from evalfarm_core.io.validation_errors import label
from evalfarm_packs.formats.rows import ErrorCell, Reading, Row, name_key

HEADER_WITHIN = 50
_RULE = re.compile(r":?-{2,}:?")  # Under the header of a Markdown table.

Line = tuple[str, Sequence[str]]
"""A place, and the cells there."""


def header_score(cells: Sequence[str], reading: Reading) -> tuple[int, int]:
    """How many of the columns looked for these cells name; then how many are filled, to outrank a title."""
    keys = {name_key(cell) for cell in cells if len(cell) < 100}
    return len(keys & reading.columns.keys() if reading.columns else keys - {""}), len(keys - {""})


def find_header(top: Sequence[Line], reading: Reading) -> tuple[int, int]:
    """The score and position of the first line that is most like a header."""
    scores = [header_score(cells, reading) for _, cells in (top if reading.columns else top[:1])] or [(0, 0)]
    return max(scores)[0], scores.index(max(scores))


class NoHeader(BadInput):
    """No row names any of the columns that were looked for."""


def no_header(reading: Reading) -> str:
    names = ", ".join(reading.required or list(reading.known)[:3])
    advice = f"Add a row that names the columns{names and ', such as ' + names}."
    return f"has no header in its first {HEADER_WITHIN} rows. {advice}"


def grid_rows(lines: Iterator[Line], reading: Reading) -> Iterator[Row]:
    """The rows below the first line, which is the header."""
    place, header = next(lines)
    names = _column_names(place, header, reading)
    keys = {name: name_key(name) for name in names if name}
    named = tuple(keys)
    for place, cells in lines:
        try:
            values = _named(cells, names)
        except ValueError as error:
            reading.problems.add(place, str(error))
            continue
        # Files that were joined, or printed in pages, have their header more than once.
        repeated = len(values) == len(keys) > 1 and all(
            name_key(text[:100]) == keys[name] for name, text in values.items()
        )
        ruled = len(values) == len(keys) > 1 and all(map(_RULE.fullmatch, values.values()))
        if values and not repeated and not ruled:
            yield Row(place, values, named)


def _named(cells: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    values = {}
    for column, cell in enumerate(cells):
        if not cell or not (text := _trimmed(cell)):
            continue
        name = names[column] if column < len(names) else ""
        if name and isinstance(text, ErrorCell):
            raise ValueError(
                f"{label(name)}: holds {text}. "
                "If it is meant as text, format the cell as Text and type it again."
            )
        if name:
            values[name] = text
        elif column > 0 or not text.isdigit():  # Data frames number their rows in a nameless column.
            raise ValueError(
                f"column {column + 1} has a value but no header. "
                "Name the column, or put quotes around a cell that holds the separator."
            )
    return values


def _trimmed(cell: str) -> str:
    """Without the spaces around it. A cell that has none keeps its class, such as `DateCell`."""
    text = cell.strip()
    return cell if len(text) == len(cell) else text


def _column_names(place: str, header: Sequence[str], reading: Reading) -> list[str]:
    names = [reading.columns.get(name_key(cell), _trimmed(cell)) for cell in header]
    if reading.keep_spelling:
        names = [_trimmed(cell) for cell in header]
    if reading.columns:
        # Two columns of notes may share a name. Only one that is looked for would be in doubt.
        names = [
            f"{name}, column {at + 1}"
            if name and name in names[:at] and name_key(name) not in reading.columns
            else name
            for at, name in enumerate(names)
        ]
    others = [label(name) for name in names if name not in reading.columns.values()]
    faults = [
        f'the column "{label(name)}" is there twice. Keep one.'
        for name in dict.fromkeys(names)
        if name and names.count(name) > 1
    ]
    for name in reading.required:
        if name not in names:
            near = get_close_matches(name, others, n=1)
            advice = f'Rename "{near[0]}" if that is it.' if near else "Add it."
            faults.append(f'the header has no column "{name}". {advice}')
    if faults:
        reading.problems.add(place, *faults)
        reading.problems.raise_if_any()
    return names
