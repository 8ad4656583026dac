"""A pack as a spreadsheet: a row for each criterion, with the case's cells on its first row or on all."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from evalfarm_core.io.text import warn
from evalfarm_core.io.validation_errors import Problems, label
from evalfarm_core.model.cases import MAX_CRITERIA
from evalfarm_packs.formats.cells import POINTED, from_cell, to_cells
from evalfarm_packs.formats.json_rows import parse_json, too_deep
from evalfarm_packs.formats.rows import TOO_DEEP, DateCell, Row, name_key
from evalfarm_packs.pack import MAX_CASES, Spool

COLUMNS = (
    *("id", "family", "split", "domain", "input", "image", "messages", "reference"),
    *("criterion_id", "description", "critical", "weight", "check"),
    *("vars", "tools", "max_tool_steps", "script", "persona", "max_turns", "metadata"),
)
_ALSO_CALLED = {
    "id": ("case_id", "case"),
    "family": ("family_id", "case_family"),
    "input": ("question", "prompt", "user_message", "student_message", "learner_message"),
    "reference": ("reference_answer", "expected_answer", "model_answer"),
    "criterion_id": ("rubric_id", "criterion_name", "criteria_id"),
    "description": ("criterion_description", "rubric_description", "criterion_text", "criteria_description"),
    "critical": ("criterion_critical", "rubric_critical", "is_critical", "must_pass"),
    "check": ("criterion_check", "rubric_check"),
    "weight": ("criterion_weight", "rubric_weight"),
    "image": ("images", "image_path"),
    "criterion": ("criteria",),
}
_OTHER_NAMES = {name: column for column, names in _ALSO_CALLED.items() for name in names}
HEADER_NAMES = (*COLUMNS, *_OTHER_NAMES, "criterion", "rubric")

_CRITERION_FIELDS = {
    "criterion_id": "id",
    "description": "description",
    "critical": "critical",
    "weight": "weight",
    "check": "check",
}
_AS_JSON = {
    "messages": 'a JSON list like [{"role": "user", "content": "..."}]; plain text goes in a column "input"',
    "script": 'a JSON list like ["Why?", "Is it 3?"]',
    "metadata": 'a JSON object; plain text goes in a column such as "metadata.notes"',
    "check": 'a JSON object like {"type": "contains", "text": "..."}',
    "vars": 'a JSON object; one variable\'s text goes in a column such as "vars.customer"',
    "tools": 'a JSON list like [{"name": "lookup", "result": "..."}]',
    "rubric": "a JSON list of criteria",
}
_BY_KEY = {name_key(name): _OTHER_NAMES.get(name, name) for name in HEADER_NAMES}
_NO_ID = 'id: is missing. Name each case in a column "id", or bring the sheet in with `evalfarm pack import`.'
_UNTICKED = {"false", "no", "0"}
_CONTINUED = re.compile(r"(.*) \(([0-9]{1,3})\)")
_KEY_OF_AN_OBJECT = re.compile(r"(?i)(metadata|vars)[.:] *(.+)")


@dataclass(slots=True)
class SheetCase(Row):
    criterion_places: Sequence[str] = ()


def sheet_rows(case: dict[str, Any], *, typed: bool) -> Iterator[dict[tuple[str, int], str]]:
    """A case's rows. Each cell is keyed by its column and by which part of a long text it is."""
    own = {name: value for name, value in case.items() if name != "rubric"}
    first, *rest = case["messages"]
    if not rest and first.keys() == {"role", "content"}:
        text, *images = (
            [{"text": first["content"]}] if isinstance(first["content"], str) else first["content"]
        )
        if "text" in text and all("path" in image for image in images):
            del own["messages"]
            own["input"] = text["text"]
            own |= {"image": "\n".join(image["path"] for image in images)} if images else {}
    for criterion in case["rubric"]:
        own |= {column: criterion[field] for column, field in _CRITERION_FIELDS.items() if field in criterion}
        yield {
            (column, part): cell
            for column, value in own.items()
            for part, cell in enumerate(
                to_cells(_as_text(value), typed=typed, one_line=column == "description"), start=1
            )
        }
        # With the id on every row, sorting the sheet cannot hand a criterion to another case.
        own = {"id": case["id"]}


def header_of(column: str, part: int) -> str:
    return column if part == 1 else f"{column} ({part})"


def _as_text(value: Any) -> str:
    if value is True:
        return "yes"
    if isinstance(value, float) and value.is_integer() and value < 1e9:
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def sheet_cases(rows: Iterable[Row], problems: Problems) -> Iterator[Row]:
    """Each case as the object that JSON would hold. Its rows need not be next to each other."""
    groups: dict[str, list[int]] = {}
    extra: dict[str, None] = {}
    lists: list[str] = []
    with closing(Spool()) as spool:
        case_id, pointed = None, True
        for row in rows:
            cells = _cells(row, extra, problems)
            if "\n" in cells.get("description", "").strip() and not _is_escaped(row):
                lists.append(row.place)
            if cells.keys() <= {"critical"} and name_key(cells.get("critical", "no")) in _UNTICKED:
                continue
            if "id" in cells:
                case_id = cells["id"] = _composed(cells["id"])
                pointed = pointed and case_id in row.values.values() and bool(POINTED.fullmatch(case_id))
            if case_id is None:
                problems.add(row.place, _NO_ID)
                continue
            group = groups.setdefault(case_id, [])
            if len(groups) > MAX_CASES or len(group) > 2 * MAX_CRITERIA:
                limit = f"{MAX_CASES:,} cases, and {MAX_CRITERIA} criteria a case"
                problems.stop(row.place, f"is past the limit of {limit}. Does each case have its own id?")
            group.append(spool.append(json.dumps([row.place, cells]).encode()))
        _warn_of(list(extra), lists)
        for group in groups.values():
            if case := _case((json.loads(spool.read(number)) for number in group), problems):
                # A data frame writes every id as 7.0 once its column has a blank.
                if pointed:
                    case.values["id"] = case.values["id"].removesuffix(".0")
                yield case


def _is_escaped(row: Row) -> bool:
    """`pack convert` writes a criterion of several lines in quotes, which shows that it is meant as one."""
    return any(cell.startswith('json:"') for header, cell in row.values.items() if header == "description")


def _warn_of(extra: list[str], lists: list[str]) -> None:
    if extra:
        names = ", ".join(f'"{label(name)}"' for name in extra)
        warn(f"Kept as metadata, which no model sees, since a case has no such field: {names}.")
    if lists:
        others = f" The same goes for {len(lists) - 1:,} more." if len(lists) > 1 else ""
        warn(
            f"{lists[0]}: a cell of several lines is one criterion, which passes or fails as a whole. "
            f"If it lists several, give each a row of its own.{others}"
        )


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _agree(column: str, one: str, other: str) -> bool:
    plain = name_key if column == "split" else _composed
    return one == other or plain(one) == plain(other)


@lru_cache(maxsize=4096)
def column_of(header: str) -> tuple[str | None, int]:
    """The pack's column that a header names, if any, and which part of a long text it holds."""
    if found := _KEY_OF_AN_OBJECT.fullmatch(header):
        return f"{found[1].lower()}.{found[2]}", 1
    continued = _CONTINUED.fullmatch(header)
    name, part = (continued[1], int(continued[2])) if continued else (header, 1)
    return _BY_KEY.get(name_key(name)), part


def _cells(row: Row, extra: dict[str, None], problems: Problems) -> dict[str, str]:
    """The row's text by column, with escapes undone and long texts joined. Adds to `extra` columns."""
    cells: dict[str, str] = {}
    for header in sorted(row.values, key=lambda header: column_of(header)[1]):
        (column, part), cell = column_of(header), row.values[header]
        if column is None:
            if header not in extra:
                _require_no_typo(header, row, problems)
            column, extra[header] = f"metadata.{header}", None
        if isinstance(cell, DateCell) and not column.startswith("metadata."):
            problems.add(
                row.place,
                f"{column}: the spreadsheet holds a date or time here, as it does when 1/2 is typed. "
                "Format the column as Text and type it again.",
            )
        if part == 1 and column in cells:
            problems.add(row.place, f"{column}: two columns give it. Keep one.")
        try:
            cells[column] = cells.get(column, "") + from_cell(cell)
        except ValueError as error:
            problems.add(row.place, f'{column}: starts with json:" but {error}')
    return _with_criterion_named(cells)


def _require_no_typo(header: str, row: Row, problems: Problems) -> None:
    """A misspelled "critical" must not pass for a note, since that would silently weaken the pack."""
    present = {column_of(name)[0] for name in row.header}
    absent = [column for column in COLUMNS if column not in present]
    if near := get_close_matches(header[:100].lower(), absent, n=1, cutoff=0.8):
        problems.add(
            row.place,
            f'{label(header)}: is not a known column. Did you mean "{near[0]}"? '
            f'If not, name it "metadata.{label(header)}".',
        )


def _with_criterion_named(cells: dict[str, str]) -> dict[str, str]:
    """A column "criterion" or "rubric" gives whichever of the id and description the others do not."""
    for column in ("rubric", "criterion"):
        if column in cells and not (column == "rubric" and re.match(r"\[\s*\{", cells[column])):
            free = [name for name in ("description", "criterion_id") if name not in cells]
            if free:
                cells[free[0]] = cells.pop(column)
    return cells


def _case(rows: Iterable[tuple[str, dict[str, str]]], problems: Problems) -> Row | None:
    given: dict[str, tuple[str, str]] = {}
    notes: dict[str, dict[str, str]] = {}
    rubric, places = [], []
    for place, cells in rows:
        places.append(place)
        criterion = {
            field: cells.pop(column) for column, field in _CRITERION_FIELDS.items() if column in cells
        }
        if criterion:
            rubric.append((place, criterion))
        for column, text in cells.items():
            if column.startswith("metadata."):
                notes.setdefault(column.removeprefix("metadata."), {}).setdefault(_composed(text), text)
                continue
            first_place, first = given.setdefault(column, (place, text))
            if not _agree(column, text, first):
                problems.add(
                    place,
                    f"{column}: differs from the same case's {first_place.rpartition(', ')[2]}. "
                    "Repeat it or leave it blank; if this row starts a new case, give it a new id.",
                )
                return None
    try:
        case = _assembled(given, rubric, places[0])
    except _BadCell as error:
        problems.add(*error.args)
        return None
    for name, texts in notes.items():
        # A note may differ from criterion to criterion. Sorted, the notes do not depend on the rows' order.
        value = sorted(texts) if len(texts) > 1 else next(iter(texts.values()))
        case.values.setdefault("metadata", {})[name] = value
    return case


class _BadCell(Exception):
    """Carries a place and a problem."""


def _assembled(
    given: dict[str, tuple[str, str]], rubric: list[tuple[str, dict[str, str]]], place: str
) -> Row:
    case = {column: _value(column, text, where) for column, (where, text) in given.items()}
    for column in [column for column in case if column.startswith("vars.")]:
        case.setdefault("vars", {})[column.removeprefix("vars.")] = case.pop(column)
    try:
        attach_images(case)
    except ValueError as error:
        raise _BadCell(place, str(error)) from None
    if rubric and "rubric" in case:
        raise _BadCell(place, "rubric: is given both as JSON and as rows. Keep one.")
    criteria = [
        {field: _value(field, text, where) for field, text in cells.items()} for where, cells in rubric
    ]
    if not any("id" in criterion for criterion in criteria):
        for number, criterion in enumerate(criteria, start=1):
            criterion["id"] = f"c{number}"
    case.setdefault("rubric", criteria)
    if too_deep(case):
        raise _BadCell(place, TOO_DEEP)
    return SheetCase(place, case, criterion_places=[where for where, _ in rubric])


def attach_images(case: dict[str, Any]) -> None:
    """Puts the files that "image" names, one a line, after the text of "input"."""
    if "image" not in case:
        return
    if "messages" in case or isinstance(case.get("input"), list):
        raise ValueError('image: goes with the text in "input". In messages, make it a part of "content".')
    given = case.pop("image")
    names = [str(name).strip() for name in (given if isinstance(given, list) else str(given).split("\n"))]
    parts = [
        {"type": "image_url", "image_url": name}
        if re.match(r"data:|\w+://", name)
        else {"type": "image", "path": name}
        for name in filter(None, names)
    ]
    case["input"] = [{"type": "text", "text": str(case.get("input", ""))}, *parts]


def _value(column: str, text: str, place: str) -> Any:
    if column not in _AS_JSON:
        return text
    if not text.startswith("{" if column in ("metadata", "check", "vars") else "["):
        raise _BadCell(place, f"{column}: must be {_AS_JSON[column]}.")
    try:
        return parse_json(text)
    except ValueError as error:
        raise _BadCell(place, f"{column}: {error}") from None
