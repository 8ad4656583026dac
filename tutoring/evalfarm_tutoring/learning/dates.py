"""Reads dates as exports and people write them, and never guesses between day and month."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from evalfarm_core.io.validation_errors import label

DateOrder = Literal["day-first", "month-first"]

_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
_HAS_A_YEAR_OR_MONTH = re.compile(r"(?i)\d{4}[-/.]\d|\b(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)")
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")
_EPOCH = re.compile(r"(\d{10})(?:\.\d+|\d{3})?")


def order_shown_by(texts: Iterable[str]) -> DateOrder | None:
    """The order that a file's own dates prove, as 25/03/2026 does. None if they prove neither, or both."""
    shown = set[DateOrder]()
    for found in filter(None, map(_YEAR_LAST.search, set(texts))):
        first, second = int(found[1]), int(found[3])
        if min(first, second) <= 12 < max(first, second):
            shown.add("day-first" if first > 12 else "month-first")
    return shown.pop() if len(shown) == 1 else None


def read_date(text: str, order: DateOrder | None) -> datetime:
    """In UTC, which a time without a zone is taken to be. ValueError says what is wrong."""
    from dateutil.parser import parse

    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    if _SERIAL.fullmatch(text):
        raise ValueError(f"{text} is a number, not a date. In a spreadsheet, format the column as dates.")
    with suppress(ValueError, OverflowError):
        return _in_utc(datetime.fromisoformat(text))
    plain = _YEAR_LAST.sub(lambda found: _year_first(found, order), text, count=1)
    # dateutil reads "GMT+1" as POSIX does, an hour behind UTC.
    plain = re.sub(r"(?i)(?:utc|gmt)(?=[-+])", "", plain)
    with suppress(ValueError, ArithmeticError):
        # It also fills in what is left out. Two defaults agree only if the text gives the whole date.
        one, other = (
            parse(plain, default=datetime(2000 + n, n, n, tzinfo=UTC), tzinfos=_zone) for n in (1, 3)
        )
        if one == other and _HAS_A_YEAR_OR_MONTH.search(plain):
            return _in_utc(one)
    as_ordered = f" when read {order}" if order and _YEAR_LAST.search(text) else ""
    raise ValueError(
        f'"{label(text)}" is not a date{as_ordered}. Write it as 2026-03-25 or 2026-03-25 14:30.'
    )


def _year_first(found: re.Match[str], order: DateOrder | None) -> str:
    """Rewrites 25/03/26 as 2026-03-25, since dateutil takes an order as a hint and may use the other."""
    first, second, year = map(int, re.findall(r"\d+", found[0]))
    # Wherever dates are written with dots, the day leads.
    if order is None and found[2] != "." and first != second and max(first, second) <= 12:
        raise ValueError(
            f'in "{label(found.string)}" either number may be the month. '
            "Give --dates day-first or month-first."
        )
    month, day = (first, second) if (order == "month-first" if order else second > 12) else (second, first)
    return f"{year + 2000 * (year < 100)}-{month:02}-{day:02}"


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError("An abbreviation such as CST names several zones.")
    return offset or 0


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
