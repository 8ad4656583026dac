"""Reads dates as exports and people write them, and never guesses between day and month."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

from evalfarm_core.io.validation_errors import label

DateOrder = Literal["day-first", "month-first"]

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelled: number
    for number, name in enumerate(_MONTHS.split(), start=1)
    for spelled in (name, name[:3], "sept" if number == 9 else name)
}
_TIME = re.compile(
    r"(?:,? (?:at )?|t)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_NAMED = re.compile(
    r"(?:(?P<before>\d\d?)(?:st|nd|rd|th|\.)?[ -](?:of )?)?(?P<month>[a-z]{3,9})\.?"
    r"(?: (?P<after>\d\d?)(?:st|nd|rd|th)?)?,?[ -](?P<year>\d{4}|\d\d)"
)
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")
_EPOCH = re.compile(r"(\d{10})(?:\.\d+|\d{3})?")


def order_shown_by(texts: Iterable[str]) -> DateOrder | None:
    """The order that a file's own dates prove, as 25/03/2026 does. None if they prove neither, or both."""
    shown = set[DateOrder]()
    for text in set(texts):
        if found := _YEAR_LAST.fullmatch(_parts(text)[0]):
            first, second = int(found[1]), int(found[3])
            if min(first, second) <= 12 < max(first, second):
                shown.add("day-first" if first > 12 else "month-first")
    return shown.pop() if len(shown) == 1 else None


def read_date(text: str, order: DateOrder | None) -> datetime:
    """In UTC, which a time without a zone is taken to be. ValueError says what is wrong."""
    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    if _SERIAL.fullmatch(text):
        raise ValueError(f"{text} is a number, not a date. In a spreadsheet, format the column as dates.")
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    day, time = _parts(text)
    numbers = _year_month_day(day, order, text)
    with suppress(ValueError, OverflowError):
        if numbers:
            return _at_time(datetime(*numbers, tzinfo=UTC), time)
    as_ordered = f" when read {order}" if order and _YEAR_LAST.fullmatch(day) else ""
    raise ValueError(
        f'"{label(text)}" is not a date{as_ordered}. Write it as 2026-03-25 or 2026-03-25 14:30.'
    )


def _parts(text: str) -> tuple[str, re.Match[str] | None]:
    plain = _WEEKDAY.sub("", " ".join(text.lower().split()))
    time = _TIME.search(plain)
    return plain[: time.start()] if time else plain, time


def _year_month_day(day: str, order: DateOrder | None, text: str) -> tuple[int, int, int] | None:
    if found := _YEAR_FIRST.fullmatch(day):
        return int(found[1]), int(found[2]), int(found[3])
    if (found := _NAMED.fullmatch(day)) and bool(found["before"]) != bool(found["after"]):
        month = _MONTH_NUMBERS.get(found["month"])
        return (_year(found["year"]), month, int(found["before"] or found["after"])) if month else None
    if not (found := _YEAR_LAST.fullmatch(day)):
        return None
    first, second = int(found[1]), int(found[3])
    # Wherever dates are written with dots, the day leads.
    if order is None and found[2] != "." and first != second and max(first, second) <= 12:
        raise ValueError(
            f'in "{label(text)}" either number may be the month. Give --dates day-first or month-first.'
        )
    month_first = order == "month-first" if order else second > 12
    return (_year(found[4]), first, second) if month_first else (_year(found[4]), second, first)


def _year(digits: str) -> int:
    return int(digits) + (2000 if len(digits) == 2 else 0)


def _at_time(day: datetime, time: re.Match[str] | None) -> datetime:
    if time is None:
        return day
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = time.groups("")
    hours = int(hour) % 12 + 12 * (half == "p") if half and int(hour) <= 12 else int(hour)
    microsecond = int(fraction[:6].ljust(6, "0"))
    moment = day.replace(hour=hours, minute=int(minute), second=int(second or 0), microsecond=microsecond)
    offset = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    return moment + offset if sign == "-" else moment - offset
