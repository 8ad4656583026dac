"""Looks through a workbook's archive before openpyxl does.

openpyxl holds a whole row, or a whole part, in memory, and pads a sheet out to its furthest cell.
It also shows a formula that was never worked out, and most of a merged cell, as blank.
"""

from __future__ import annotations

import zipfile
from array import array
from contextlib import suppress
from typing import IO
from xml.parsers import expat

from openpyxl.utils import coordinate_to_tuple, range_boundaries

from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.io.text import MIB, size
from evalfarm_packs.formats.rows import MAX_COLUMNS, MAX_DEPTH

MAX_UNPACKED_BYTES = 512 * MIB
MAX_SHARED_TEXT_BYTES = 128 * MIB
MAX_COMPRESSION = 300
MAX_SHEET_ROWS = 1 << 20
_MAX_PARTS = 2000
_MAX_HELD_BYTES = 16 * MIB
_MAX_HELD_ELEMENTS = 200_000
# The root of each part that is streamed or never read, and the element that it has many of.
_UNITS = {"worksheet": "row", "sst": "si", "calcChain": "c", "pivotCacheRecords": "r"}


class Layout:
    """Where a part has values. Rows and columns count from 1."""

    def __init__(self, name: str) -> None:
        self.rows = array("I")
        self.width = 0
        self.merged: dict[int, list[tuple[int, int]]] = {}
        """First row -> the column and last row of each cell that is merged downwards from it."""
        self.unworked: tuple[int, int] | None = None
        """The first formula that has no result saved with it."""
        self._name = name
        self._root = self._tag = ""
        self._depth = self._units = self._elements = self._bytes = self._row = self._column = 0
        self._formula = self._filled = False

    def scan(self, part: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = self._text, self._doctype
        # Pictures are no XML, and openpyxl reports the XML that is damaged.
        with suppress(expat.ExpatError):
            while chunk := part.read(1 << 16):
                self._bytes += len(chunk)
                if self._bytes > _MAX_HELD_BYTES:
                    raise self._too_large(f"has a row or part of over {size(_MAX_HELD_BYTES)}")
                if self._root == "sst" and part.tell() > MAX_SHARED_TEXT_BYTES:
                    raise self._too_large(f"has over {size(MAX_SHARED_TEXT_BYTES)} of text")
                parser.Parse(chunk)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tag = tag = tag.rpartition(":")[2]
        self._root = self._root or tag
        self._depth += 1
        self._elements += 1
        if self._elements > _MAX_HELD_ELEMENTS or self._depth > MAX_DEPTH:
            raise self._too_large("has a row or part with too much in it")
        if self._root != "worksheet":
            return
        if tag == "c":
            self._column = coordinate_to_tuple(attributes["r"])[1] if "r" in attributes else self._column + 1
            # A formula whose result is empty text is marked as text.
            self._formula, self._filled = False, attributes.get("t") == "str"
        elif tag == "f":
            self._formula = True
        elif tag == "row":
            row = int(float(attributes.get("r", self._row + 1)))
            if row <= self._row:
                raise ValueError("rows out of order")
            self._row, self._column = row, 0
            if row > MAX_SHEET_ROWS:
                raise self._too_large(f"has a sheet of over {MAX_SHEET_ROWS:,} rows")
        elif tag == "mergeCell":
            column, first, _, last = range_boundaries(attributes["ref"])
            if column and first and last and last > first:
                self.merged.setdefault(first, []).append((column, last))

    def _text(self, _: str) -> None:
        self._filled = self._filled or self._tag in ("v", "t")

    def _end(self, tag: str) -> None:
        tag, self._tag = tag.rpartition(":")[2], ""
        self._depth -= 1
        if tag == _UNITS.get(self._root):
            self._elements = self._bytes = 0
            self._units += 1
            if self._units > 4 * MAX_SHEET_ROWS:
                raise self._too_large("has too many cells")
        elif tag == "c" and self._root == "worksheet":
            self._end_cell()

    def _end_cell(self) -> None:
        if not self._filled:
            if self._formula:
                self.unworked = self.unworked or (self._row, self._column)
            return
        if self._column > MAX_COLUMNS:
            raise self._too_large(
                f"has a value in row {self._row}, past the limit of {MAX_COLUMNS:,} columns"
            )
        self.width = max(self.width, self._column)
        if not self.rows or self.rows[-1] != self._row:
            self.rows.append(self._row)

    def _doctype(self, *_: object) -> None:
        raise ValueError("entities")

    def _too_large(self, what: str) -> TooLarge:
        return _too_large(self._name, what)


def layouts(source: IO[bytes], name: str) -> dict[str, Layout]:
    """The layout of each part, by its path. Raises TooLarge before anything large is held."""
    with zipfile.ZipFile(source) as archive:
        parts = archive.infolist()
        if not any(part.filename.startswith("xl/") and part.filename.endswith(".xml") for part in parts):
            raise BadInput(f"{name} is a zip archive but not an xlsx workbook. Save it as .xlsx or CSV.")
        # zipfile never yields more of a part than the size that it declares.
        unpacked = sum(part.file_size for part in parts)
        packed = source.seek(0, 2)
        if len(parts) > _MAX_PARTS:
            raise _too_large(name, f"has over {_MAX_PARTS:,} parts")
        if unpacked > min(MAX_UNPACKED_BYTES, _MAX_HELD_BYTES + MAX_COMPRESSION * packed):
            limit = f"{size(MAX_UNPACKED_BYTES)}, or {MAX_COMPRESSION} times its size"
            raise _too_large(name, f"unpacks to more than the limit of {limit}")
        found = {}
        for part in parts:
            found[part.filename] = Layout(name)
            with archive.open(part) as stream:
                found[part.filename].scan(stream)
        return found


def _too_large(name: str, what: str) -> TooLarge:
    return TooLarge(f"{name} {what}. Remove what is not needed, or save the sheet as CSV.")
