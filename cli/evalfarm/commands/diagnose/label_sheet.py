"""The blind sheet of `judge sample`: writes it, and reads it back as people saved it."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from pathlib import Path

from evalfarm.commands.diagnose.labels import read_verdict
from evalfarm_core.api.labelling import MAX_SHEET_LABELS, SampleRow
from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.io.escape import printable
from evalfarm_core.io.validation_errors import Problems, label
from evalfarm_gate.exports.spreadsheet import cell
from evalfarm_packs.formats import read_rows
from evalfarm_packs.formats.cells import MAX_CELL
from evalfarm_packs.write import write_workbook

_COLUMNS = ("item", "conversation", "reply", "reference", "criterion", "label", "notes")
_WIDE = ("conversation", "reply", "reference", "criterion")
_CUT = "\n[The middle is left out: a cell cannot hold it.]\n"


def require_sheet_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise BadInput(f"{path} is not a spreadsheet's name. Give --output one that ends in .xlsx or .csv.")


def write_sheet(rows: Sequence[SampleRow], path: Path, suffix: str) -> None:
    columns = [name for name in _COLUMNS if name != "reference" or any(row.reference for row in rows)]
    table = [columns, *([_fitted(getattr(row, name, "")) for name in columns] for row in rows)]
    if suffix.lower() == ".xlsx":
        write_workbook(iter(table), path, "labels", _WIDE)
        return
    # Excel takes a file for UTF-8 only if it is marked so.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(cell, line) for line in table)


def read_sheets(paths: Sequence[Path]) -> dict[str, bool | None]:
    """Rows may be sorted, removed or left blank, and columns moved or added. Raises with every problem."""
    problems = Problems()
    labels: dict[str, bool | None] = {}
    for path in paths:
        for row in read_rows(path, required=("item", "label"), known=_COLUMNS, problems=problems):
            item = str(row.values.get("item", "")).casefold()
            try:
                verdict = read_verdict(row.values.get("label"))
            except ValueError:
                given = label(row.values["label"])
                problems.add(row.place, f'label: "{given}" must be yes or no, or left blank.')
                continue
            if not item:
                if verdict is not None:
                    problems.add(row.place, "has a label but no item. Restore the item, or remove the row.")
            elif labels.get(item) is None:
                labels[item] = verdict
            elif verdict not in (None, labels[item]):
                problems.add(row.place, f"{label(item)} is labelled both yes and no. Agree on one of them.")
            if len(labels) > MAX_SHEET_LABELS:
                problems.stop(row.place, f"is past the limit of {MAX_SHEET_LABELS:,} rows.", TooLarge)
    problems.raise_if_any()
    if all(verdict is None for verdict in labels.values()):
        names = ", ".join(map(str, paths))
        raise BadInput(f"{names}: nothing is labelled. Put yes or no in the column label, and save the file.")
    return labels


def _fitted(text: str) -> str:
    """A cell's limit is in UTF-16 units, of which a character may take two."""
    text, kept = printable(text.replace("\r\n", "\n")), MAX_CELL // 4 - len(_CUT)
    fits = len(text.encode("utf-16-le")) < 2 * MAX_CELL
    return text if fits else text[:kept] + _CUT + text[-kept:]
