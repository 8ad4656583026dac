"""Escapes text so that a spreadsheet does not change it, cut it or run it as a formula."""

from __future__ import annotations

import json
import re

from evalfarm_packs.formats.json_rows import parse_json

MAX_CELL = 32_767
POINTED = re.compile(r"[0-9]+\.0")

_PREFIX = "json:"
_FRAGILE = re.compile(
    r"\A(?:[\s\ufeff=+\-@'＝＋－＠]|json:\"|\Z)|\s\Z"  # Trimmed, or taken for a formula.
    r"|[\x00-\x08\x0b-\x1f\ufffe\uffff]|_x[0-9A-Fa-f]{4}_|x005F_"  # Not kept by xlsx.
)
_NOT_KEPT = re.compile(r"[\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)|(?<=x005F)_")
# What a spreadsheet turns into a number or date on opening a CSV file, and saves another way.
_RETYPED = re.compile(r"(?!(?:0|[1-9][0-9]{0,10})\Z)[(.$]?[0-9][0-9.,:/eE%+\-) ]*|(?i:true|false)")


def to_cells(text: str, *, typed: bool, one_line: bool = False) -> list[str]:
    """One cell, or several for a long text. `typed` says that the format marks cells as text.

    With `one_line`, line breaks are escaped too.
    """
    cells: list[str] = []
    while text or not cells:
        length = MAX_CELL
        while len((cell := _escaped(text[:length], typed, one_line)).encode("utf-16-le")) > 2 * MAX_CELL:
            length = length * 3 // 4
        cells.append(cell)
        text = text[length:]
    return cells


def _escaped(text: str, typed: bool, one_line: bool) -> str:
    fragile = _FRAGILE.search(text) or (one_line and "\n" in text)
    if not fragile and not (POINTED if typed else _RETYPED).fullmatch(text):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return _PREFIX + _NOT_KEPT.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)


def from_cell(cell: str) -> str:
    """Raises ValueError for an escape that was damaged."""
    return str(parse_json(cell.removeprefix(_PREFIX))) if cell.startswith(_PREFIX + '"') else cell
