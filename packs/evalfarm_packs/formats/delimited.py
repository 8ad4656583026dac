"""Reads CSV and TSV, whichever separator they use."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO

from evalfarm_core.errors import TooLarge
from evalfarm_packs.formats.grid import HEADER_WITHIN, Line, NoHeader, grid_rows, header_score, no_header
from evalfarm_packs.formats.rows import MAX_COLUMNS, MAX_ROW_CHARACTERS, TOO_LONG, Reading, Row

_SEPARATORS = ",;\t|"
# A sheet of one column has no separator, and a spreadsheet may leave the commas in its cells unquoted.
_NO_SEPARATOR = "\0"


def delimited_rows(stream: IO[str], reading: Reading) -> Iterator[Row]:
    if csv.field_size_limit() < 2 * MAX_ROW_CHARACTERS:
        csv.field_size_limit(2 * MAX_ROW_CHARACTERS)
    start = stream.tell()
    score, skipped, separator = _find_header(stream, reading)
    if not score:
        reading.problems.stop(reading.name, no_header(reading), NoHeader)
    stream.seek(start)
    return grid_rows(_lines(stream, reading, separator, skipped), reading)


def _find_header(stream: IO[str], reading: Reading) -> tuple[int, int, str]:
    """Each line is tried alone, so that a stray quote in a title cannot swallow the header."""
    best = ((0, 0), 0, ",")
    for position, line in enumerate(stream.read(1 << 18).split("\n")[:HEADER_WITHIN]):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if (score := header_score(cells[:MAX_COLUMNS], reading)) > best[0]:
                    best = (score, position, separator if len(cells) > 1 else _NO_SEPARATOR)
        if best[0][0] and not reading.columns:
            break
    return best[0][0], best[1], best[2]


def _lines(stream: IO[str], reading: Reading, separator: str, skipped: int) -> Iterator[Line]:
    place, length = reading.line(skipped + 1), 0

    def bounded() -> Iterator[str]:
        nonlocal length
        while line := stream.readline(MAX_ROW_CHARACTERS + 1):
            length += len(line)
            if length > MAX_ROW_CHARACTERS:
                reading.problems.stop(place, TOO_LONG, TooLarge)
            yield line

    source = islice(bounded(), skipped, None)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS and any(cells[MAX_COLUMNS:]):
                reading.problems.stop(place, f"has more than {MAX_COLUMNS:,} columns.", TooLarge)
            yield place, cells[:MAX_COLUMNS]
            place, length = reading.line(skipped + reader.line_num + 1), 0
    except csv.Error:
        reading.problems.stop(
            place,
            "a cell opens with a quote but does not end with one. "
            'Put quotes around the whole cell, and double each quote inside it ("").',
        )
