"""From a message's text to the words that a light edit leaves alone."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby

from evalfarm_packs.duplicates import lexicon
from evalfarm_packs.duplicates.given_names import NAMES

NUMBER, NAME, STOP, PAUSE = "#", "@", ".", ","
MARKS = frozenset((STOP, PAUSE))

# Ranges are spelled out because \w grows with each release of Unicode.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_SEPARATORS = (
    "\x00-\x60\x7b-\xbf\xd7\xf7\u2000-\u2bff\u2e00-\u303f\ud800-\udfff\ufe00-\ufe6f\U0001f000-\U0001faff"
)
_SIGNS = "#.,+/=<>^%\xd7\xf7\u2190-\u22ff"
_TOKEN = re.compile(f"[^{_SEPARATORS}{_UNSPACED}]+|[{_SIGNS}{_UNSPACED}]")
_ASCII_TOKEN = re.compile(r"[a-z]+|[#.,+/=<>^%×−]")
_PICTURE = re.compile("[\u2300-\u2bff\U0001f000-\U0001faff]")
_ASCII_MARKS = str.maketrans("!?:;\n()", ".....,,", "'`")
_OTHER_MARKS = str.maketrans("。؟।、،—–−⁄", "...,,,--/", "‘’ʼ\xad\u200b\u200c\u200d\u2060\ufeff")
_DIGITS = re.compile(r"\d+(?:[.,]\d+)*(?:(?:st|nd|rd|th)\b)?")
_BARE_DECIMAL = re.compile(r" \.#")
_HAN_NUMBER = re.compile("[〇零一二两兩三四五六七八九十百千万萬亿億]+")
_TIMES = re.compile(r"# *[x*·] *(?=#)")
_MINUS = re.compile(r"# *- *(?=#)")
_ADDRESSED = re.compile(r"[.!?] ([A-Z][a-z]+),|, ([A-Z][a-z]+)[.!?]")
_CAPITAL_IN_A_SENTENCE = re.compile(r" (?<=[a-z,] )([A-Z][a-z]{2,})")
_ACCENTS = re.compile("[\u0300-\u036f]")
_MOST_NAMES = 50
_HUNDRED_AND = re.compile(r"(hundred|thousand) and ")


def _any_of(phrases: frozenset[str]) -> re.Pattern[str]:
    normal = (unicodedata.normalize("NFKC", phrase) for phrase in phrases)
    return re.compile("|".join(sorted(normal, key=lambda phrase: (-len(phrase), phrase))))


_UNSPACED_SMALL_TALK = _any_of(lexicon.UNSPACED_SMALL_TALK)
_UNSPACED_NAMES = _any_of(lexicon.UNSPACED_NAMES)
_SPELLED = dict.fromkeys(lexicon.NUMBERS, NUMBER)
_REPLACED = dict.fromkeys(lexicon.PRONOUNS, "he") | dict.fromkeys(lexicon.FILLERS, "")
_GIVEN_NAMES = NAMES | {name + "s" for name in NAMES}
_INTRODUCTIONS = lexicon.SALUTES | {"im", "am", "thanks", "cheers", "regards"}
_NAME_CUES = lexicon.DEEDS | lexicon.DEEDS_WITH_A_NUMBER | lexicon.TITLES | _INTRODUCTIONS | {"name", "here"}
_EDGES = lexicon.COURTESIES | MARKS | {NAME}
_OPENERS = _EDGES | {"but", "so"}
_SMALL_TALK = lexicon.SMALL_TALK | _EDGES


def tokens_of(text: str) -> list[str]:
    """Words, mathematical signs and two marks, with letter case folded and each number masked.

    In a script without spaces, each character is a word. Emoji count only where there are no words.
    """
    plain = text.isascii()
    if plain:
        text = text.lower()
    else:
        # Upper case first, so that a dotless i ends up where its capital does.
        text = unicodedata.normalize("NFKC", text).upper().casefold().translate(_OTHER_MARKS)
        text = _UNSPACED_NAMES.sub(" tom ", _UNSPACED_SMALL_TALK.sub(" ", text))
    text = _DIGITS.sub(NUMBER, text.replace(NUMBER, " "))
    if not plain:
        text = _HAN_NUMBER.sub(NUMBER, text)
    text = _BARE_DECIMAL.sub(" #", " ".join(text.translate(_ASCII_MARKS).split()))
    text = _MINUS.sub("#−", _TIMES.sub("#×", text))
    if "d and " in text:
        text = _HUNDRED_AND.sub(r"\1 ", text)
    tokens = (_ASCII_TOKEN if plain else _TOKEN).findall(text)
    if not plain and MARKS.issuperset(tokens):
        return _PICTURE.findall(text)
    if not lexicon.NUMBERS.isdisjoint(tokens):
        tokens = " ".join(map(_SPELLED.get, tokens, tokens)).replace("# point #", "# #").split()
    elif "# #" not in text:
        return tokens
    return [token for token, run in groupby(tokens) for _ in (token if token == NUMBER else run)]


def unaccented(word: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFD", word))


def names_in(tokens: list[str]) -> set[str]:
    """The words that stand for people. Capitals are no help, since a copy may have changed them."""
    given = _GIVEN_NAMES.intersection(tokens)
    if not "".join(tokens).isascii():
        given |= {token for token in set(tokens) if unaccented(token) in _GIVEN_NAMES}
    before = dict(zip(tokens[:0:-1], tokens[-2::-1], strict=True)) if given else {}
    names = {name for name in given if before.get(name) not in lexicon.BEFORE_A_SUBJECT}
    padded = [STOP, STOP, *tokens, STOP, STOP]
    found = [_name_at(padded, at) for at, token in enumerate(padded) if token in _NAME_CUES]
    if NUMBER in tokens:
        found += _people_in_a_word_problem(padded)
    return names.union(word for word in found if len(word) > 1 and word not in lexicon.NOT_NAMES)


def _people_in_a_word_problem(tokens: list[str]) -> Iterator[str]:
    """As in "how many does Zuri have", or "Zuri is saving ... she"."""
    has_pronoun = not lexicon.PRONOUNS.isdisjoint(tokens)
    for cue, word, verb in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if cue == STOP:
            if has_pronoun and (verb in lexicon.STATES or (len(verb) > 4 and verb.endswith("ed"))):
                yield word
        elif verb in lexicon.ASKED_DEEDS and cue in ("does", "did", "will"):
            yield word


def _name_at(tokens: list[str], at: int) -> str:
    earlier, before, cue, after, later = tokens[at - 2 : at + 3]
    if cue in lexicon.DEEDS or (cue in lexicon.DEEDS_WITH_A_NUMBER and after == NUMBER):
        return "" if earlier in lexicon.BEFORE_A_NOUN else before
    if cue in lexicon.TITLES:
        return later if after == STOP and len(cue) <= len("mrs") else after
    if cue == "name":
        return later if after == "is" and before == "my" else ""
    if cue == "here":
        return before if earlier in MARKS and after in MARKS else ""
    return after if cue in _INTRODUCTIONS and later in (*MARKS, "and") else ""


def capitalised_names_in(text: str) -> set[str]:
    """Further names, known only by their capital: someone who is addressed, or mentioned again."""
    names = {before or after for before, after in _ADDRESSED.findall(text)}
    capitalised = sorted(set(_CAPITAL_IN_A_SENTENCE.findall(text))) if _DIGITS.search(text) else []
    for word in capitalised[:_MOST_NAMES]:
        if text.count(word) > 1 and word.lower() not in text:
            earlier = (piece[-8:].lower().split()[-1:] for piece in text.split(word)[:-1])
            if all(map(lexicon.BEFORE_A_PLACE.isdisjoint, earlier)):
                names.add(word)
    return {name.lower() for name in names} - lexicon.NOT_NAMES


def anonymous(tokens: list[str], names: set[str]) -> list[str]:
    """The tokens with names masked, in the possessive too, and fillers dropped."""
    if names:
        masks = {form: NAME for name in names for form in (name, name + "s") if form not in lexicon.GRAMMAR}
        tokens = list(map(masks.get, tokens, tokens))
    return list(filter(None, map(_REPLACED.get, tokens, tokens)))


def without_small_talk(tokens: list[str]) -> list[str]:
    """The tokens less a greeting and a sign-off.

    Cutting as much as possible makes a message end up the same whether or not more was added to it.
    """
    start, end = 0, len(tokens)
    for at, token in enumerate(tokens):
        if token not in _SMALL_TALK:
            break
        if token in _OPENERS:
            start = at + 1
    else:
        return []
    for at in range(end - 1, start, -1):
        if tokens[at] not in _SMALL_TALK:
            break
        if tokens[at] in _EDGES:
            end = at
    return tokens[start:end]
