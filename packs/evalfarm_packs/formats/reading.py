"""Detects a file's format, and hands it to that format's reader."""

from __future__ import annotations

import re
from collections.abc import Collection, Generator, Iterator
from pathlib import Path, PurePath
from typing import IO, Literal

from evalfarm_core.io.text import open_bytes, text_stream
from evalfarm_core.io.validation_errors import Problems
from evalfarm_packs.formats.delimited import delimited_rows
from evalfarm_packs.formats.json_rows import json_rows
from evalfarm_packs.formats.rows import MAX_FILE_BYTES, Reading, Row

_Syntax = Literal["json", "yaml", "delimited"]
_BY_SUFFIX: dict[str, _Syntax] = {
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".csv": "delimited",
    ".tsv": "delimited",
}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')
_YAML_START = re.compile(r"(\s*+#.*\n)*+\s*+(---|%YAML|-\s|[\w-]+:\s)")


def read_rows(
    path: Path,
    *,
    required: Collection[str],
    known: Collection[str],
    under: Collection[str] = (),
    name: str | None = None,
    problems: Problems | None = None,
    keep_spelling: bool = False,
) -> Generator[Row, None, None]:
    """The file's rows, one at a time, in constant memory.

    A table's header is the row that names most of `known`, and must name all of `required`. Its columns
    come back spelled as in `known`, unless `keep_spelling`; others keep their own names. With no names to
    look for, the first row is the header. Objects in JSON and YAML come back as they are, and their list
    may stand under one of the keys in `under`.

    A row that cannot be read is skipped and added to `problems`, for the caller to raise along with
    its own. Without `problems`, BadInput is raised after the last row.
    """
    reading = Reading(name or str(path), required, known, under, problems or Problems(), keep_spelling)
    with open_bytes(path, reading.name, MAX_FILE_BYTES) as source:
        yield from _rows(source, reading, path.suffix.lower())
    if problems is None:
        reading.problems.raise_if_any()


def _rows(source: IO[bytes], reading: Reading, suffix: str) -> Iterator[Row]:
    is_zip = source.read(4) == b"PK\x03\x04"
    source.seek(0)
    if is_zip:
        from evalfarm_packs.formats.workbook import workbook_rows

        yield from workbook_rows(source, reading)
        return
    with text_stream(source, reading.name) as stream:
        start = stream.tell()
        head = stream.read(4096)
        stream.seek(start)
        if head.lstrip().startswith("```"):
            reading.problems.stop(reading.name, "is inside a Markdown code fence. Remove the lines with ```.")
        if head.startswith("version https://git-lfs"):
            reading.problems.stop(reading.name, "is a Git LFS pointer, not the data. Run `git lfs pull`.")
        match _syntax(head, suffix if suffix in _BY_SUFFIX else PurePath(reading.name).suffix.lower()):
            case "json":
                yield from json_rows(stream, reading)
            case "delimited":
                yield from delimited_rows(stream, reading)
            case "yaml":
                from evalfarm_packs.formats.yaml_rows import yaml_rows

                yield from yaml_rows(stream, reading)


def _syntax(head: str, suffix: str) -> _Syntax:
    named = _BY_SUFFIX.get(suffix)
    # An upload is JSON Lines under the name of the file that it was made from.
    if head.startswith('{"') or (named != "yaml" and (_JSON_START.match(head) or not head.strip())):
        return "json"
    return named or ("yaml" if _YAML_START.match(head) else "delimited")
