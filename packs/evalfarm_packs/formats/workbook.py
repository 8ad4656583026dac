"""Reads every visible sheet of an xlsx workbook that has the header."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from typing import IO, Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import WorkSheetParser

from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.io.text import MIB, size
from evalfarm_core.io.validation_errors import label
from evalfarm_packs.formats.grid import HEADER_WITHIN, Line, NoHeader, find_header, grid_rows, no_header
from evalfarm_packs.formats.rows import MAX_COLUMNS, DateCell, ErrorCell, Reading, Row

MAX_UNPACKED_BYTES = 512 * MIB
MAX_SHARED_TEXT_BYTES = 128 * MIB
MAX_COMPRESSION = 300
MAX_SHEET_ROWS = 1 << 20

_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_PADDED = re.compile(r"(0+)(?:\.(0+))?")


def workbook_rows(source: IO[bytes], reading: Reading) -> Iterator[Row]:
    with _damage_explained(reading.name):
        _require_size(source, reading.name)
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(source, read_only=True, data_only=True, keep_links=False)
    with closing(workbook), _damage_explained(reading.name):
        sheets: list[Any] = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        grids = []
        for sheet in sheets:
            where = f'{reading.name}, sheet "{sheet.title}"' if len(sheets) > 1 else reading.name
            lines = _lines(sheet, where)
            top = list(islice(lines, HEADER_WITHIN))
            score, position = find_header(top, reading)
            grids.append((score, chain(top[position:], lines)))
        best = max((score for score, _ in grids), default=0)
        if not best:
            reading.problems.stop(reading.name, no_header(reading), NoHeader)
        for score, grid in grids:
            # A sheet of notes may use a word or two of the header.
            if score == best or (score > 2 and 2 * score >= best):
                yield from grid_rows(grid, reading)


def _require_size(source: IO[bytes], name: str) -> None:
    """The declared sizes can be trusted, since zipfile never yields more of a part than it declares."""
    with zipfile.ZipFile(source) as archive:
        sizes = [(part.filename, part.file_size) for part in archive.infolist()]
    if not any(part.startswith("xl/") and part.endswith(".xml") for part, _ in sizes):
        raise BadInput(f"{name} is a zip archive but not an xlsx workbook. Save it as .xlsx or CSV.")
    allowed = min(MAX_UNPACKED_BYTES, 16 * MIB + MAX_COMPRESSION * source.seek(0, 2))
    if sum(count for _, count in sizes) > allowed:
        limit = f"{size(MAX_UNPACKED_BYTES)}, or {MAX_COMPRESSION} times its size"
        raise _too_large(name, f"unpacks to more than the limit of {limit}")
    if sum(count for part, count in sizes if "sharedstrings" in part.lower()) > MAX_SHARED_TEXT_BYTES:
        raise _too_large(name, f"has over {size(MAX_SHARED_TEXT_BYTES)} of text")


def _too_large(name: str, what: str) -> TooLarge:
    return TooLarge(f"{name} {what}. Remove what is not needed, or save the sheet as CSV.")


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


class _Parser(WorkSheetParser):
    """openpyxl's streaming parser. Unlike `iter_rows`, it pads no row, and it collects the merged cells."""

    def __init__(self, sheet: Any) -> None:
        book = sheet.parent
        super().__init__(
            sheet._get_source(),
            sheet._shared_strings,
            True,
            book.epoch,
            book._date_formats,
            book._timedelta_formats,
        )

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        # A formula with no saved result would pass for a blank. One whose result is empty text has t="str".
        if cell["value"] is None and element.get("t") != "str" and element.find("{*}f") is not None:
            cell.update(value="=", data_type="f")
        return cell

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        rows = self.parse()
        while True:
            with warnings.catch_warnings(action="ignore"):
                row = next(rows, None)
            if row is None:
                return
            yield row


def _lines(sheet: Any, where: str) -> Iterator[Line]:
    # A sheet lists its merged cells after its rows, so finding them takes a pass of its own.
    first_pass = _Parser(sheet)
    if any(number > MAX_SHEET_ROWS for number, _ in first_pass.rows()):
        raise _too_large(where, f"has over {MAX_SHEET_ROWS:,} rows")
    merges = first_pass.merged_cells.mergeCell if first_pass.merged_cells else ()
    last_rows = {(merge.min_row, merge.min_col): merge.max_row for merge in merges}
    merged: dict[int, tuple[int, str]] = {}
    for number, cells in _Parser(sheet).rows():
        texts = {
            cell["column"]: _text(ReadOnlyCell(sheet, **cell)) for cell in cells if cell["value"] is not None
        }
        if not texts:
            continue
        if max(texts) > MAX_COLUMNS:
            raise _too_large(where, f"has a value in row {number}, past the limit of {MAX_COLUMNS:,} columns")
        texts |= {column: text for column, (last, text) in merged.items() if number <= last}
        merged |= {
            column: (last_rows[number, column], texts[column])
            for column in texts
            if (number, column) in last_rows
        }
        yield f"{where}, row {number}", [texts.get(column, "") for column in range(1, max(texts) + 1)]


def _text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return ErrorCell(f"the spreadsheet error {label(value)}")
    if cell.data_type == "f":
        return ErrorCell("a formula with no saved result (a spreadsheet saves one with the workbook)")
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
