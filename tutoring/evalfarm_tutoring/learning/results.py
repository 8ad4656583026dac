"""Quiz results and feedback from outside: rows as they are exported, and what each one says."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BeforeValidator, StringConstraints, ValidationError

from evalfarm_core.errors import TooLarge
from evalfarm_core.io.validation_errors import Problems, explain, label
from evalfarm_core.records import Record
from evalfarm_packs.formats.rows import DateCell, name_key
from evalfarm_tutoring.learning.columns import Columns, as_text
from evalfarm_tutoring.learning.dates import DateOrder, order_shown_by, read_date
from evalfarm_tutoring.learning.scores import Rating, is_bare, is_blank, read_rating, read_score

T = TypeVar("T")

MAX_ROWS = 100_000

_COLUMNS = Columns(
    {
        "id": ("record_id", "result_id", "response_id", "attempt_id", "submission_id"),
        "learner": ("learner_id", "student_id", "student", "user_id", "user"),
        "revision": ("revision_id", "revision_digest", "generation"),
        "session": ("session_id",),
        "at": ("timestamp", "datetime", "date", "submitted_at", "completed_at", "created_at"),
        "quiz": ("quiz_id", "quiz_name", "assessment", "test", "topic"),
        "score": ("quiz_score", "points", "correct", "marks", "mark", "grade"),
        "percent": ("percentage", "score_percent"),
        "out_of": ("max_score", "max_points", "points_possible", "maximum", "max", "total"),
        "rating": ("stars", "helpful", "thumbs", "signal"),
        "scale": ("rating_scale", "max_rating"),
        "comment": ("comments", "feedback"),
        "kind": ("type",),
    }
)
_NUMBERS = ("score", "percent", "out_of", "rating", "scale")
_SUMMARIES = {"total", "totals", "grandtotal", "subtotal", "sum", "average", "avg", "mean", "median"}
_Short = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200), BeforeValidator(as_text)]
_Long = Annotated[str, StringConstraints(strip_whitespace=True, max_length=50_000), BeforeValidator(as_text)]


class ResultRow(Record):
    """A quiz result if it has a score or percent; feedback if it has a rating or comment; or both."""

    id: _Short = ""
    learner: _Short = ""
    revision: _Short = ""
    session: _Short = ""
    at: _Short = ""
    quiz: _Short = ""
    score: _Short = ""
    percent: _Short = ""
    out_of: _Short = ""
    rating: _Short = ""
    scale: _Short = ""
    comment: _Long = ""
    kind: _Short = ""
    """With "feedback", the row's score is a rating."""


class Meaning(NamedTuple):
    at: datetime | None
    score: Fraction | None
    rating: Rating | None
    """Set for all feedback, and empty for a comment alone."""


@dataclass
class ResultFile:
    rows: list[ResultRow] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    ignored: dict[str, None] = field(default_factory=dict)
    """The headings that were not read, in order."""


def read_results(path: Path) -> ResultFile:
    """Names each row's cells. What they say is read by `meanings`."""
    from evalfarm_packs.formats import read_rows

    problems, found = Problems(), ResultFile()
    under = ("rows", "records", "results", "feedback", "data")
    for row in read_rows(path, required=(), known=_COLUMNS.known, under=under, problems=problems):
        if len(found.rows) == MAX_ROWS:
            problems.stop(row.place, f"is past the limit of {MAX_ROWS:,} rows. Split the file.", TooLarge)
        cells, others = _COLUMNS.pick(row.values)
        for name in others:
            if name not in found.ignored:
                found.ignored[name] = None
                problems.add(row.place, *_misspelt(str(name), cells))
        if row.from_table and _sums_up(next(iter(row.values.values())), cells):
            problems.add(row.place, "sums up other rows, and would count as a learner's. Remove it.")
        for name in _NUMBERS:
            if isinstance(cells.get(name), DateCell):
                problems.add(row.place, f"{name}: the spreadsheet made a date of it. Format it as Text.")
        try:
            found.rows.append(ResultRow.model_validate(cells))
            found.places.append(row.place)
        except ValidationError as error:
            problems.add(row.place, *explain(error, ResultRow))
    problems.raise_if_any()
    if not found.rows:
        problems.stop(str(path), "has no rows. Check that it is the right file.")
    return found


def _sums_up(first: str, cells: dict[str, Any]) -> bool:
    return name_key(first[:100]) in _SUMMARIES and first not in (cells.get("rating"), cells.get("comment"))


def _misspelt(name: str, cells: dict[str, Any]) -> Iterator[str]:
    """Ignoring "revison" would file every row under no revision."""
    absent = [each for each in ("revision", "session", "learner", "score", "rating") if each not in cells]
    for near in get_close_matches(name_key(name[:100]), absent, n=1, cutoff=0.85):
        yield f'"{label(name)}" is not a known column. Rename it "{near}", or remove it.'


def meanings(
    rows: Sequence[ResultRow], out_of: Fraction | None, order: DateOrder | None
) -> Iterator[Meaning | ValueError]:
    """For each row, what it says or why that is not certain."""
    order = order or order_shown_by(row.at for row in rows)
    for row in rows:
        try:
            yield _meaning(row, out_of, order)
        except ValueError as error:
            yield error


def _meaning(row: ResultRow, usual: Fraction | None, order: DateOrder | None) -> Meaning:
    score, percent, out_of, rating, scale = ("" if is_blank(t := getattr(row, n)) else t for n in _NUMBERS)
    if name_key(row.kind) in ("feedback", "rating"):
        rating, score = rating or score, ""
    share = None
    if percent and (not score or (is_bare(score) and not out_of)):
        share = _of("percent", read_score, percent, "", Fraction(100))
    elif score:
        share = _of("score", read_score, score, out_of, usual)
    feedback = Rating() if not is_blank(row.comment) else None
    if rating:
        feedback = _of("rating", read_rating, rating, scale or (out_of if share is None else ""))
    if share is None and feedback is None:
        raise ValueError("has no score, rating or comment. Fill one in, or remove the row.")
    return Meaning(None if is_blank(row.at) else _of("date", read_date, row.at, order), share, feedback)


def _of(column: str, read: Callable[..., T], *cells: Any) -> T:
    try:
        return read(*cells)
    except ValueError as error:
        raise ValueError(f"{column}: {error}") from None
