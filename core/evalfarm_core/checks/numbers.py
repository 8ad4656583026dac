"""Reads numbers as people and models write them, exactly."""

from __future__ import annotations

import re
import unicodedata
from fractions import Fraction

MAX_LENGTH = 200
MAX_EXPONENT = 999

_RAISED = re.compile("([¼-¾⅐-⅞])|[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]++(⁄)?")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac(?:\{ ?(-?[\d.]{1,40}) ?\}|(\d))(?:\{ ?(-?[\d.]{1,40}) ?\}|(\d))")
_LATEX = {"{,}": ",", r"\,": " ", r"\%": "%", r"\times": "×", r"\cdot": "×", r"\$": "$"}
_LOOKALIKES = str.maketrans("−–‒‐‑⁄∕÷’٫٬٪", "-----///'.'%")

# Thai, Lao, Tibetan, Myanmar, Khmer, Korean, Japanese and Chinese put no space before a number. Arabic and
# Hebrew join short words to it, and Hebrew does so with a hyphen that is no minus sign.
_UNSPACED = "\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u9fff"
_UNSPACED += "\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_WORD_ENDS = re.compile(
    rf"(?<=[{_UNSPACED}])(?<!\d)\.?(?=[-$€£¥\da-z])|(?<=[\u05d0-\u05ea\u0620-\u064a])(?=\d)"
)
# A full-width comma ends a clause, except in a group of thousands.
_WIDE_COMMA = re.compile(r"，(?!(?<=\d，)\d{3}(?!\d))")

_DIGITS = r"(?:\d[\d.,' ]*+|[.,]\d++ ?)"
_MIXED = re.compile(r"(\d++)(?: and | |-)(\d++) ?/ ?(\d++)")
_RATIO = re.compile(rf"({_DIGITS})/ ?(-?)({_DIGITS})")
_SCIENTIFIC = re.compile(rf"(?:({_DIGITS})e|(?:({_DIGITS})[x×*·] ?)?10 ?\^ ?)[({{]?([-+]?\d++)[)}}]?")
_GROUPED = re.compile(
    r"(?!0)(\d{1,3}(?P<mark>[,.' ])\d{3}(?:(?P=mark)\d{3})*|\d{1,2}(?:,\d\d)+,\d{3})"
    r"(?:(?!(?P=mark))[.,](?P<places>\d+))?"
)
_DECIMAL = re.compile(r"(\d*)[.,](\d+)|(\d+)")
_SIGNED = re.compile(r"([-+]?) ?[$€£¥]? ?([-+]?)(.*?) ?(%|percent|per cent|[$€£¥])?")

_RUN = r"(?:\d++(?:[.,']\d++)*+|\.\d++)"
_IN_PROSE = re.compile(
    rf"(?<![\w.^/])(?:(?<![)%])-)?[$€£¥]?(?:\d++(?: and | )\d++/\d++"
    rf"|(?!0)\d{{1,3}}(?: \d{{3}}){{1,6}}+(?![\d/.,]\d|\d)"
    rf"|{_RUN}(?:e[-+]?\d++|(?: ?[x×*·] ?10)?\^[({{]?[-+]?\d++[)}}]?| ?/ ?-?{_RUN})?)(?: ?(?:%|per ?cent\b))?"
)
_MARKED_ANSWER = re.compile(
    r"\\boxed\{|\banswer(?: is\b|\W{0,2}[:=])|^#### (?=-?\d)"
    r"|答案? ?[是为為:]|答え ?[は:]|정?답 ?[은:]|คําตอบ ?(?:คือ|:)",
    re.MULTILINE,
)


def read_number(text: str) -> Fraction | None:
    """The number that the whole text states, or None.

    Takes 3/8, 1 1/2, ⅜, 0.375, .375, 0,375, 37.5%, 1,234.5, 1.234,5, 1 000 and 6.02e23. Where one mark
    could separate thousands or decimals, English use decides: 1,500 is 1500 and 1.500 is 1.5.
    """
    text = text.strip()
    if len(text) > MAX_LENGTH:
        return None
    plain = " ".join(_plain(text).split()).removeprefix("=").strip("*`\"' ").removesuffix(".")
    if plain.startswith("$") and plain.endswith("$"):
        plain = plain.strip("$ ")
    signed = _SIGNED.fullmatch(plain)
    if signed is None or (signed[1] and signed[2]):
        return None
    size = _unsigned(signed[3])
    if size is None:
        return None
    if signed[4] in ("%", "percent", "per cent"):
        size /= 100
    return -size if "-" in (signed[1], signed[2]) else size


def readings(text: str) -> set[Fraction]:
    """Every number that the whole text may mean: two for 1,500 or 1.500, none for what is no number."""
    swapped = text.translate(str.maketrans(",.", ".,"))
    return {number for number in (read_number(text), read_number(swapped)) if number is not None}


def numbers_in(text: str) -> list[str]:
    """Each stretch of prose that reads as a number, in order."""
    return [found for found in _IN_PROSE.findall(_plain(text)) if read_number(found) is not None]


def final_answer(text: str) -> str | None:
    """The number on the line of the last "answer:", "answer is" or \\boxed; else the last number."""
    plain = _plain(text)
    marks = list(_MARKED_ANSWER.finditer(plain))
    line = plain[marks[-1].end() :].lstrip().partition("\n")[0] if marks else ""
    # In "the answer is 2 + 3 = 5" the answer follows the equals sign.
    sentence = re.split(r"[.,;!?] |[(。、]", line.lstrip("\\( "), maxsplit=1)[0].rpartition("=")[2]
    return next(iter(numbers_in(sentence) or numbers_in(plain)[-1:]), None)


def _plain(text: str) -> str:
    """Lower case, with typographic and LaTeX spellings of numbers made plain."""
    # Compatibility folding alone would make 102 of 10² and 11/2 of 1½.
    text = _RAISED.sub(lambda raised: ("\0" if raised[1] or raised[2] else "^") + raised[0], text)
    text = unicodedata.normalize("NFKC", _WIDE_COMMA.sub(", ", text)).translate(_LOOKALIKES).lower()
    text = text if text.isascii() else _WORD_ENDS.sub(r"\g<0> ", text)
    text = _LATEX_FRACTION.sub(lambda part: f"\0{part[1] or part[2]}/{part[3] or part[4]}", text)
    for spelling, plain in _LATEX.items():
        text = text.replace(spelling, plain)
    # NUL marks where a fraction starts: after a digit it is the space of a mixed number.
    return re.sub(r"(?<=\d)\0", " ", text).replace("\0", "")


def _unsigned(text: str) -> Fraction | None:
    if mixed := _MIXED.fullmatch(text):
        whole, above, below = map(int, mixed.groups())
        return whole + Fraction(above, below) if above < below else None
    if ratio := _RATIO.fullmatch(text):
        numerator, denominator = _decimal(ratio[1]), _decimal(ratio[3])
        if numerator is None or not denominator:
            return None
        return numerator / (-denominator if ratio[2] else denominator)
    if scientific := _SCIENTIFIC.fullmatch(text):
        digits, exponent = _decimal(scientific[1] or scientific[2] or "1"), int(scientific[3])
        return None if digits is None or abs(exponent) > MAX_EXPONENT else digits * Fraction(10) ** exponent
    return _decimal(text)


def _decimal(text: str) -> Fraction | None:
    text = text.strip()
    grouped = _GROUPED.fullmatch(text)
    if grouped and (grouped["mark"] != "." or grouped["places"] or text.count(".") > 1):
        whole, places = re.sub(r"\D", "", grouped[1]), grouped["places"] or ""
    elif decimal := _DECIMAL.fullmatch(text):
        whole, places = decimal[1] or decimal[3] or "", decimal[2] or ""
    else:
        return None
    return Fraction(int(whole + places), 10 ** len(places))
