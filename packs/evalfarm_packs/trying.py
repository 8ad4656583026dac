"""The pack that `try` runs: every row of a sheet as a training case, except those marked holdout."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalfarm_core.errors import BadInput
from evalfarm_core.model.variables import placeholders
from evalfarm_packs.importers.columns import Chosen
from evalfarm_packs.importers.sheet import SheetOptions, read_sheet, sheet_of
from evalfarm_packs.pack import Pack, pack_of

Rows = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
"""A file's path, or the rows themselves."""


@dataclass(frozen=True)
class TriedRows:
    pack: Pack
    columns: Chosen
    """The columns that gave each field."""
    unused: list[str]
    """The columns that are only metadata."""
    held_out: int
    """Cases that were left out, being marked holdout."""


def rows_to_try(
    rows: Rows, columns: Chosen, rubric: Sequence[str], instructions: Iterable[str | None]
) -> TriedRows:
    """A column that is named as a variable of the `instructions` fills it."""
    variables = sorted({name for text in instructions for name in placeholders(text or "")})
    options = SheetOptions(columns, rubric, variables)
    sheet = (
        read_sheet(Path(rows), options) if isinstance(rows, str | os.PathLike) else sheet_of(rows, options)
    )
    unfilled = [name for name in variables if not {"vars", f"vars.{name}"} & {*sheet.columns, *columns}]
    if unfilled:
        sheet.pack.close()
        name = unfilled[0]
        raise BadInput(
            f'The instructions use {{{{{name}}}}}, and there is no column "{name}". Add one, or name it with '
            f"--column vars.{name}=NAME. If the braces are meant as text, add --column vars.{name}="
        )
    if "holdout" not in sheet.splits.values():
        return TriedRows(sheet.pack, sheet.columns, sheet.unused, 0)
    with sheet.pack as whole:
        if list(sheet.splits.values()).count("holdout") == whole.families():
            raise BadInput("Every row is marked holdout, and a holdout is never tried. Add other rows.")
        kept = (case for case in whole.cases_as_given() if sheet.splits.get(case.family) != "holdout")
        pack = pack_of(kept, whole.images)
    return TriedRows(pack, sheet.columns, sheet.unused, whole.count() - pack.count())
