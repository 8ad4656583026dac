"""Reads people's labels of recorded replies, from JSON or from a table with a column for each criterion."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from evalfarm_core.api.requests import MAX_LABELS, Label
from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.io.text import MIB, size
from evalfarm_core.io.validation_errors import Problems, explain, label
from evalfarm_packs.formats import Row, read_bool, read_rows
from evalfarm_packs.formats.json_rows import parse_json
from evalfarm_packs.formats.rows import DateCell, name_key

MAX_LABEL_BYTES = 30 * MIB
"""They travel in one request."""

_FIELDS = {name_key(name): name for name in Label.model_fields}
_PREFIX = re.compile(r"(?i)labels?[.:] *(?=.)")
_UNLABELLED = {"", "n/a", "na", "nan", "null", "none"}
_VERDICTS = {"pass": True, "passed": True, "met": True, "fail": False, "failed": False, "not met": False}
# One team's x is a tick and another's a cross; a dash is "no" or "not labelled".
_AMBIGUOUS = {"x", "-"}


class LabelFile(NamedTuple):
    labels: list[dict[str, Any]]
    """As a run's request takes them."""
    other_columns: list[str]
    """Such as notes, which label nothing."""


def read_labels(path: Path) -> LabelFile:
    """Raises BadInput with all the problems at once."""
    problems = Problems()
    rows = list(_rows(path, problems))
    others = _other_columns(rows)
    labels = []
    for row in rows:
        fields, faults = _fields(row, others)
        try:
            labels.append(Label.model_validate(fields).model_dump())
        except ValidationError as error:
            faults += explain(error, Label)
        problems.add(row.place, *faults)
    problems.raise_if_any()
    if not labels:
        raise BadInput(f"{path} has no labels. `evalfarm judge calibrate --help` shows the format.")
    return LabelFile(labels, [label(name) for name in others])


def _rows(path: Path, problems: Problems) -> Iterator[Row]:
    required, known = ("case_id", "response"), _FIELDS.values()
    rows = read_rows(path, required=required, known=known, under=["replies"], problems=problems)
    length = 0
    for number, row in enumerate(rows, start=1):
        length += len(json.dumps(row.values, default=str))
        if number > MAX_LABELS or length > MAX_LABEL_BYTES:
            limits = f"{MAX_LABELS:,} replies or {size(MAX_LABEL_BYTES)}"
            problems.stop(row.place, f"is past the limit of {limits}. Calibrate on a sample.", TooLarge)
        values = {_FIELDS.get(name_key(str(name)), name): value for name, value in row.values.items()}
        yield Row(row.place, values if len(values) == len(row.values) else row.values, row.header)


def _loose(row: Row) -> dict[str, Any]:
    """The columns that are not fields of a label: criteria and notes."""
    return {name: value for name, value in row.values.items() if name not in Label.model_fields}


def _other_columns(rows: Sequence[Row]) -> list[str]:
    """A column with mostly yes or no is a criterion's, so that a typo in it is reported, not dropped."""
    balance: Counter[str] = Counter()
    for row in rows:
        for name, value in _loose(row).items():
            try:
                balance[name] += -1 if "labels" in row.values else read_verdict(value) is not None
            except ValueError:
                balance[name] += 1 if str(value).casefold() in _AMBIGUOUS else -1
    return [name for name, votes in balance.items() if votes < 0 and not _PREFIX.match(str(name))]


def _fields(row: Row, others: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    loose = _loose(row)
    fields = {name: value for name, value in row.values.items() if name not in loose}
    faults = [
        f"{name}: the spreadsheet made a date of it. Format the cell as Text and type it again."
        for name in ("case_id", "response")
        if isinstance(fields.get(name), DateCell)
    ]
    if fields.get("source") is None:
        fields.pop("source", None)
    fields |= {name: str(fields[name]) for name in ("case_id", "source") if type(fields.get(name)) is int}
    given = fields.get("labels", {})
    if isinstance(given, str):
        with suppress(ValueError):
            given = parse_json(given)
    if isinstance(given, dict):
        columns = ((_PREFIX.sub("", str(name), 1), loose[name]) for name in loose if name not in others)
        fields["labels"] = verdicts = {}
        for name, value in (*given.items(), *columns):
            try:
                if (verdict := read_verdict(value)) is not None:
                    verdicts[name] = verdict
            except ValueError:
                faults.append(f"{label(name)}: must be true or false (yes or no, 1 or 0), or left blank.")
                verdicts[name] = False
    return fields, faults


def read_verdict(value: object) -> bool | None:
    """None where nobody gave a label: a blank is never a failure."""
    word = "" if value is None else str(value).strip().casefold()
    if word in _AMBIGUOUS:
        raise ValueError(word)
    if word in _UNLABELLED:
        return None
    return _VERDICTS[word] if word in _VERDICTS else read_bool(word)
