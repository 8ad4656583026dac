"""Reads a quiz score or a rating. ValueError says why one cannot be read with certainty."""

from __future__ import annotations

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from evalfarm_core.checks.numbers import readings
from evalfarm_core.io.validation_errors import label

_LARGEST = 10**6
_LONGEST_WORD = 40
_OUT_OF = re.compile(r"([\d.,]+|\d+ \d+/\d+) ?(?:/|out of|of) ?([\d.,]+)")
_UNIT = re.compile(r" ?(?:points?|pts?|marks?|stars?)$")
_PERCENT = re.compile(r"(?:%|per ?cent)$")
_NO_VALUE = {"", "-", "--", "–", "—", "n/a", "na", "nan", "null", "none", "\\n"}
_SAME_WORD = {"true": "yes", "false": "no", "👍": "thumbs up", "👎": "thumbs down"}


class Rating(NamedTuple):
    value: Fraction | None = None
    scale: Fraction | None = None
    word: str | None = None


def is_blank(text: str) -> bool:
    return text.casefold() in _NO_VALUE


@lru_cache(maxsize=4096)
def read_score(text: str, out_of: str, usual: Fraction | None) -> Fraction:
    """As a share of 1. `out_of` is the row's own maximum, and `usual` the file's."""
    value, scale = _read(text, out_of, usual, Fraction(1))
    if scale is None and value > 1:
        raise ValueError(
            f'"{label(text)}" does not say what it is out of. '
            "Write it as 7/10 or 70%, add a column out_of, or give --out-of."
        )
    if value < 0:
        raise ValueError(f'"{label(text)}" is below zero. Correct it.')
    return value / (scale or 1)


def is_bare(text: str) -> bool:
    """Whether a score is written without its maximum."""
    plain = _plain(text)
    return not (_OUT_OF.fullmatch(plain) or _PERCENT.search(plain))


@lru_cache(maxsize=4096)
def read_rating(text: str, out_of: str) -> Rating:
    """A number, on its scale if that is stated; or a word such as "helpful", which is only counted."""
    if re.search(r"\d", _plain(text)):
        return Rating(*_read(text, out_of, None, None))
    word = " ".join(re.sub(r"[_-]", " ", text.casefold().replace("\ufe0f", "")).split())
    if len(word) > _LONGEST_WORD:
        raise ValueError("is too long for a rating. Name the column comment if it holds free text.")
    return Rating(word=_SAME_WORD.get(word, word))


def _read(
    text: str, out_of: str, usual: Fraction | None, likely: Fraction | None
) -> tuple[Fraction, Fraction | None]:
    plain = _plain(text)
    scale = _maximum(out_of) if out_of else None
    if _PERCENT.search(plain):
        plain, scale = _PERCENT.sub("", plain), Fraction(100)
    elif parts := _OUT_OF.fullmatch(plain):
        if scale not in (None, _maximum(parts[2])):
            raise ValueError(f'"{label(text)}" disagrees with its maximum, {label(out_of)}. Correct one.')
        plain, scale = parts[1], _maximum(parts[2])
    scale = scale or usual
    value = _number(plain, text, scale or likely)
    if scale and value > scale:
        raise ValueError(f'"{label(text)}" is above its maximum, {float(scale):g}. Correct it.')
    return value, scale


def _maximum(text: str) -> Fraction:
    value = _number(_plain(text), text, None)
    if value < Fraction(1, _LARGEST):
        raise ValueError(f'its maximum, "{label(text)}", must be above zero.')
    return value


def _number(plain: str, text: str, most: Fraction | None) -> Fraction:
    found = {value for value in readings(plain) if abs(value) <= _LARGEST}
    if not found:
        raise ValueError(f'"{label(text)}" is not a number. Write it as 7/10, 70% or 0.7.')
    possible = {value for value in found if most is None or value <= most} or {min(found)}
    if len(possible) > 1:
        low, high = sorted(map(float, possible))
        raise ValueError(f'"{label(text)}" may mean {low:g} or {high:g}. Write {low:.4f} or {high:g}.')
    return possible.pop()


def _plain(text: str) -> str:
    # ½ is left for `readings`, which knows that 7½ is not 71/2.
    folded = "".join(each if each in "¼½¾" else unicodedata.normalize("NFKC", each) for each in text)
    return _UNIT.sub("", " ".join(folded.lower().split()).removeprefix("'"))
