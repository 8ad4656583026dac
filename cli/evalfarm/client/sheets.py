"""The rows of a `try`, for the Python client."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalfarm.client.http import Connection
from evalfarm.client.runs import Source, send_pack
from evalfarm.client.values import plain
from evalfarm_core.errors import BadInput

if TYPE_CHECKING:
    from evalfarm_packs.trying import Rows

Rubric = str | os.PathLike[str] | Sequence[str]
"""A rubric file's text, its path, or a list of criteria."""


def source_of(
    kind: str,
    cases: Rows | None,
    rubric: Rubric | None,
    columns: Mapping[str, str] | None,
    instructions: Sequence[str | None],
) -> Source | None:
    if any(isinstance(text, os.PathLike) for text in instructions):
        raise BadInput("Give instructions as text, not as a path: read the file with `path.read_text()`.")
    if kind == "try" and cases is not None:
        return partial(_send_sheet, cases, rubric, columns, instructions)
    if rubric is not None or columns is not None or not isinstance(cases, str | os.PathLike | None):
        raise BadInput(
            f'{kind} takes a pack by its path or name. Only "try" takes rows, a rubric or columns.'
        )
    return cases


def _send_sheet(
    rows: Rows,
    rubric: Rubric | None,
    columns: Mapping[str, str] | None,
    instructions: Sequence[str | None],
    gate: Connection,
) -> str:
    """Uploads the rows as a pack, and returns its digest."""
    from evalfarm_packs.importers.columns import chosen_columns
    from evalfarm_packs.importers.rubric import read_rubric, rubric_lines
    from evalfarm_packs.trying import rows_to_try

    if isinstance(rubric, os.PathLike):
        rubric = read_rubric(Path(rubric))
    elif isinstance(rubric, str):
        # A file's name is no criterion, however easily it passes for one.
        rubric = read_rubric(Path(rubric)) if os.path.isfile(rubric) else rubric_lines(rubric, "The rubric")
    chosen = chosen_columns((columns or {}).items())
    rows = rows if isinstance(rows, str | os.PathLike) else _records(rows)
    with rows_to_try(rows, chosen, rubric or (), instructions).pack as pack:
        return str(send_pack(gate, pack)["digest"])


def _records(rows: Any) -> Iterator[Mapping[str, Any]]:
    """Those of a data frame, or of a list of dicts."""
    for number, row in enumerate(rows.to_dict("records") if hasattr(rows, "iloc") else rows, start=1):
        if not isinstance(row, Mapping):
            raise BadInput(f'Row {number} is not a dict. Write each row as {{"question": TEXT, ...}}.')
        yield plain(row)
