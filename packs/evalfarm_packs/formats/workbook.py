"""Reads every visible sheet of an xlsx workbook that has the header."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from typing import IO, Any

import openpyxl
from openpyxl.utils import get_column_letter

from evalfarm_core.errors import BadInput
from evalfarm_packs.formats.archive import Layout, layouts
from evalfarm_packs.formats.grid import HEADER_WITHIN, Line, find_header, grid_rows, no_header
from evalfarm_packs.formats.rows import DateCell, ErrorCell, Reading, Row

_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_PADDED = re.compile(r"(0+)(?:\.(0+))?")


def workbook_rows(source: IO[bytes], reading: Reading) -> Iterator[Row]:
    with _damage_explained(reading.name):
        found = layouts(source, reading.name)
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(source, read_only=True, data_only=True, keep_links=False)
    with closing(workbook), _damage_explained(reading.name):
        sheets: list[Any] = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        grids = []
        for sheet in sheets:
            where = f'{reading.name}, sheet "{sheet.title}"' if len(sheets) > 1 else reading.name
            layout = found[sheet._worksheet_path]
            lines = _lines(sheet, layout, where)
            top = list(islice(lines, HEADER_WITHIN))
            score, position = find_header(top, reading)
            grids.append((score, where, layout, chain(top[position:], lines)))
        best = max((score for score, *_ in grids), default=0)
        if not best:
            reading.problems.stop(reading.name, no_header(reading))
        for score, where, layout, grid in grids:
            # A sheet of notes may use a word or two of the header.
            if score == best or (score > 2 and 2 * score >= best):
                _require_results(layout, where, reading)
                yield from grid_rows(grid, reading)


@contextmanager
def _damage_explained(name: str) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # A damaged workbook makes zipfile and openpyxl raise nearly anything.
        raise BadInput(
            f"{name} is a damaged workbook. Open it and save it again, as .xlsx or CSV."
        ) from error


def _require_results(layout: Layout, where: str, reading: Reading) -> None:
    if layout.unworked:
        row, column = layout.unworked
        reading.problems.stop(
            f"{where}, row {row}",
            f"column {get_column_letter(column)} holds a formula with no saved result. "
            "If it is meant as text, format the cell as Text; if not, save the workbook in a spreadsheet.",
        )


def _lines(sheet: Any, layout: Layout, where: str) -> Iterator[Line]:
    if not layout.rows:
        return
    merged: dict[int, tuple[int, str]] = {}
    rows, at = sheet.iter_rows(max_row=layout.rows[-1], max_col=layout.width), 0
    for number in layout.rows:
        with warnings.catch_warnings(action="ignore"):
            cells, at = next(islice(rows, number - at - 1, None)), number
        texts = ["" if cell.value is None else _text(cell) for cell in cells]
        for column, (last, text) in merged.items():
            if number <= last:
                texts[column - 1] = text
        for column, last in layout.merged.get(number, ()):
            if column <= len(texts):
                merged[column] = (last, texts[column - 1])
        yield f"{where}, row {number}", texts


def _text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return ErrorCell(value)
    if isinstance(value, str):
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
        return text.replace("\r\n", "\n").replace("\r", "\n")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return DateCell(value.date().isoformat() if value.time() == time() else value.isoformat())
    if isinstance(value, date | time | timedelta):
        return DateCell(value)
    return _number(value, cell.number_format)


def _number(value: float, number_format: str) -> str:
    """As the spreadsheet shows it (007, 1.10, 50%), but never rounded."""
    if number_format.endswith("%"):
        return f"{value * 100:.15g}%"
    if padded := _PADDED.fullmatch(number_format):
        decimals = len(padded[2] or "")
        shown = f"{value:0{len(number_format)}.{decimals}f}"
        if float(shown) == value:
            return shown
    return str(value) if isinstance(value, int) else f"{value:.15g}"
