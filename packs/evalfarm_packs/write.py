"""Writes a pack in any format, without loss."""

from __future__ import annotations

import csv
import json
import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from functools import partial
from operator import eq
from pathlib import Path
from typing import IO, Any

from evalfarm_core.errors import BadInput
from evalfarm_core.io.new_files import new_file
from evalfarm_packs.formats.names import Format, format_of
from evalfarm_packs.formats.sheets import COLUMNS, header_of, sheet_rows
from evalfarm_packs.images import Images
from evalfarm_packs.pack import Pack
from evalfarm_packs.read import read_pack

_Cases = Callable[[], Iterator[dict[str, Any]]]
"""Goes through the cases as a file spells them, as often as it is called."""

_FIELD_ORDER = [
    *("id", "family", "split", "domain", "role", "content", "messages", "say", "script", "persona"),
    *("max_turns", "rubric", "type", "name", "description", "critical", "weight", "check", "reference"),
]
_RANK = {name: rank for rank, name in enumerate(_FIELD_ORDER)}
_ALWAYS_SHOWN = {(name, 1) for name in ("input", "reference", "critical")}
_WIDE_COLUMNS = {"input", "messages", "reference", "description"}


def write_pack(pack: Pack, path: Path, *, force: bool = False) -> None:
    """In the format that the path's suffix names. The file appears only once it reads back as the pack.

    Images go into a folder beside it.
    """
    kind = format_of(path)
    with new_file(path, force=force) as draft:
        _write(pack, partial(_cases, pack, path.parent), draft, kind)
        try:
            with read_pack(draft, name=str(path), images=Images(path.parent)) as written:
                same = written.count() == pack.count() and all(map(eq, written.lines(), pack.lines()))
                fault = "" if same else "It would read back differently."
        except BadInput as error:
            fault = error.message
        if fault:
            raise BadInput(f"This pack does not fit in {kind}, so nothing was written. Use .jsonl. {fault}")


def _write(pack: Pack, cases: _Cases, path: Path, kind: Format) -> None:
    if kind == "xlsx":
        write_workbook(_table(cases, typed=True), path, "cases", _WIDE_COLUMNS)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if kind == "jsonl":
            file.writelines(_json(case) + "\n" for case in cases())
        elif kind == "json":
            for number, case in enumerate(cases()):
                file.write((",\n" if number else "[\n") + textwrap.indent(_json(case, indent=2), "  "))
            file.write("\n]\n")
        elif kind == "yaml":
            _write_yaml(cases, file)
        else:
            # Excel takes a file for UTF-8 only if it is marked so.
            file.write("" if all(line.isascii() for line in pack.lines()) else "\ufeff")
            writer = csv.writer(file, delimiter="," if kind == "csv" else "\t", lineterminator="\n")
            writer.writerows(_table(cases, typed=False))


def _cases(pack: Pack, folder: Path) -> Iterator[dict[str, Any]]:
    for line in pack.lines_as_given():
        yield pack.images.written(json.loads(line, object_pairs_hook=_in_reading_order), folder)


def _in_reading_order(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return dict(sorted(pairs, key=lambda pair: _RANK.get(pair[0], len(_RANK))))


def _json(value: Any, indent: int | None = None) -> str:
    # Many programs take these three for line ends.
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _write_yaml(cases: _Cases, file: IO[str]) -> None:
    import yaml

    def represent(dumper: Any, text: str) -> Any:
        style = "|" if "\n" in text else None
        if re.search(r"[\x85\u2028\u2029\ufeff]|\A-?[0-9.]+e[-+][0-9]+\Z", text):
            style = '"'
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)

    dumper: Any = type("Dumper", (getattr(yaml, "CSafeDumper", yaml.SafeDumper),), {})
    dumper.add_representer(str, represent)
    for case in cases():
        text = yaml.dump([case], Dumper=dumper, allow_unicode=True, sort_keys=False, width=110)
        # The cases make one list, so no case may end the document.
        file.write(text.removesuffix("...\n") if text.endswith("\n...\n") else text)


def _table(cases: _Cases, *, typed: bool) -> Iterator[list[str]]:
    """The header, then the rows."""

    def rows() -> Iterator[dict[tuple[str, int], str]]:
        for case in cases():
            yield from sheet_rows(case, typed=typed)

    used = _ALWAYS_SHOWN | {key for row in rows() for key in row}
    columns = sorted(used, key=lambda key: (COLUMNS.index(key[0]), key[1]))
    yield [header_of(*column) for column in columns]
    for row in rows():
        yield [row.get(column, "") for column in columns]


def write_workbook(table: Iterator[list[str]], path: Path, title: str, wide: Collection[str]) -> None:
    """The header and then the rows, with every cell as text."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet(title)
    sheet.freeze_panes = "A2"
    wrapped, bold = Alignment(wrap_text=True, vertical="top"), Font(bold=True)

    def cell(text: str, is_header: bool = False) -> Any:
        made = WriteOnlyCell(sheet, text)
        made.data_type, made.number_format, made.alignment = "s", "@", wrapped
        if is_header:
            made.font = bold
        return made

    header = next(table)
    for number, name in enumerate(header, start=1):
        column = sheet.column_dimensions[get_column_letter(number)]
        # As Text, so that 1/2 typed later does not become a date.
        column.width, column.number_format = 60 if name in wide else 22, "@"
    sheet.append([cell(name, is_header=True) for name in header])
    for row in table:
        sheet.append([cell(text) if text else None for text in row])
    workbook.save(path)
