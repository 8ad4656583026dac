"""Grades an answer by what it means, against keys that are kept only as digests."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from fractions import Fraction

from evalfarm_core.checks.numbers import numbers_in, read_number, readings
from evalfarm_core.records import Digest, Record, canonical_json, digest_of

_LEAD = re.compile(r"(?:(?:the |my )?answer(?: is\b| ?[:=])|it is\b|it['’]s\b|[a-z] ?=) ?", re.IGNORECASE)
_FILLERS = {"of", "a", "an", "the", "time"}
# After a number these change what it says, so they are no unit even if the question uses them.
_NOT_UNITS = {"or", "not", "half", "third", "quarter", "fifth", "eighth", "tenth", "hundred", "thousand"}


class Item(Record):
    id: str
    prompt: str
    numeric: bool
    keys: tuple[Digest, ...]
    """Of each accepted spelling and value."""


def sealed_item(item_id: str, prompt: str, answers: Sequence[str], *, exact: bool, salt: str) -> Item:
    """An `exact` item takes an answer only as it is spelled, not every number that equals it."""
    values = [read_number(answer) for answer in answers]
    meanings: list[str | Fraction] = [*map(spelling, answers)]
    meanings += [value for value in values if value is not None and not exact]
    keys = sorted({_seal(salt, item_id, meaning) for meaning in meanings})
    return Item(id=item_id, prompt=prompt, numeric=None not in values, keys=tuple(keys))


def is_correct(item: Item, answer: str, salt: str) -> bool:
    def accepted(meaning: str | Fraction) -> bool:
        return _seal(salt, item.id, meaning) in item.keys

    if accepted(spelling(answer)):
        return True
    number = stated_number(answer, item.prompt)
    if number is None:
        return False
    if accepted(spelling(number)):
        return True
    # 6/16 has the value that "Simplify 6/16" asks for, and shows nothing.
    repeats_question = spelling(number) in map(spelling, numbers_in(item.prompt))
    return not repeats_question and any(map(accepted, readings(number)))


def stated_number(answer: str, prompt: str) -> str | None:
    """The one number that an answer gives, without "it is" before it or the question's unit after it."""
    words = _LEAD.sub("", text, 1).split() if _LEAD.match(text := " ".join(answer.split())) else text.split()
    units = ({_singular(word) for word in re.findall(r"[^\W\d_]+", prompt)} | _FILLERS) - _NOT_UNITS
    while words and not readings(" ".join(words)):
        if _singular(words.pop().rstrip(".!")) not in units:
            return None
    return " ".join(words) or None


def echoes(prompt: str, answers: Sequence[str]) -> Iterator[str]:
    """The numbers in a question that equal its answer, and will be marked wrong for repeating it."""
    values, spellings = set(map(read_number, answers)), set(map(spelling, answers))
    for number in dict.fromkeys(numbers_in(prompt)):
        if read_number(number) in values and spelling(number) not in spellings:
            yield number


def spelling(text: str) -> str:
    """How something is written, apart from case, spacing, typography and the choice of decimal mark."""
    if readings(text):
        found = numbers_in(" ".join(text.split()))
        if len(found) == 1 and readings(found[0]) == readings(text):
            number = re.sub(r" ?([/%]) ?", r"\1", found[0].replace(",", "."))
            return re.sub(r"^(-?)0\.", r"\1.", re.sub(r"^([^.]*\.\d*[1-9])0+$", _unpadded, number))
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())
    return re.sub(r" ?([^\w ]) ?", r"\1", plain.strip("\"'`“” ").removesuffix(".") or plain)


def _unpadded(decimal: re.Match[str]) -> str:
    # The zeros of 1.500 stay, since it may mean fifteen hundred.
    return decimal[0] if len(readings(decimal[0])) > 1 else decimal[1]


def _singular(word: str) -> str:
    return word.casefold().removesuffix("s") or word


def _seal(salt: str, item_id: str, meaning: str | Fraction) -> Digest:
    kind = "value" if isinstance(meaning, Fraction) else "spelling"
    return digest_of(canonical_json([salt, item_id, kind, str(meaning)]))
