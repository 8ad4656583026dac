"""What is kept of a case once it is read: hashes of its whole text, and of each word."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import IntEnum
from hashlib import blake2b
from typing import NamedTuple
from zlib import crc32

from evalfarm_core.model.cases import Case
from evalfarm_packs.duplicates.people import STAND_IN, with_a_guessed_name, with_plain_names
from evalfarm_packs.duplicates.words import (
    MARKS,
    anonymous,
    capitalised_names_in,
    names_in,
    tokens_of,
    without_small_talk,
)

# An unknown greeting or sign-off is at most this many clauses and tokens, and leaves so many words.
_ASIDE_CLAUSES = 2
_ASIDE_TOKENS = 14
_FEWEST_LEFT = 4
# A shorter conversation may be only a cue, such as "Let us go on", for a task in the system message.
_FEWEST_BESIDE_A_SETTING = 30
_NUMBERS_IN_A_ROW = re.compile("##+")


class Voice(IntEnum):
    SYSTEM = 0
    LEARNER = 1
    OTHER = 2
    """The tutor's earlier turns, the script and the persona."""


class Outline(NamedTuple):
    gist: int
    """Blind to numbers, letter case, spacing, punctuation, names and small talk."""
    keys: set[int]
    """The gist, and two variants: one keeps names and small talk, and one masks more names."""
    trimmed: set[int]
    """The gist without a message's outer clauses, without its system messages, or with a guessed name."""
    words: list[int]
    messages: list[tuple[Voice, int]]
    """Who speaks, and how many of `words`."""


def outline(case: Case) -> Outline:
    voices, texts = zip(*_speeches(case), strict=True)
    said = [tokens_of(text) for text in texts]
    names = set().union(*map(names_in, said))
    kept = [without_small_talk(anonymous(tokens, names)) for tokens in said]
    letters = [_letters(tokens) for tokens in kept]
    # A case of nothing but small talk, or nothing but symbols, is known by all that it has.
    literal = _key("".join(map(_letters, said)) or "".join("".join(texts).split()))
    gist = _key("".join(letters)) if any(letters) else literal
    keys = {literal, gist}
    if more := capitalised_names_in(". ".join(("", *texts, ""))) - names:
        rest = "".join(_letters(without_small_talk(anonymous(tokens, names | more))) for tokens in said)
        keys.add(_key(rest) if rest else literal)
    trimmed = {*_trimmed(voices, kept, letters), *_without_the_setting(voices, kept, letters)}
    if renamed := with_plain_names(texts, names):
        plain, spelled = _reread(renamed)
        keys.add(_key("".join(spelled)) if any(spelled) else literal)
        trimmed.update(_trimmed(voices, plain, spelled))
    for guess in with_a_guessed_name(renamed or texts, names | {STAND_IN.lower()}):
        if rest := "".join(_reread(guess)[1]):
            trimmed.add(_key(rest))
    return Outline(
        gist=gist,
        keys=keys,
        trimmed=trimmed,
        words=[crc32(token.encode()) for tokens in kept for token in tokens],
        messages=[(voice, len(tokens)) for voice, tokens in zip(voices, kept, strict=True) if tokens],
    )


def _reread(texts: list[str]) -> tuple[list[list[str]], list[str]]:
    said = [tokens_of(text) for text in texts]
    names = set().union(*map(names_in, said))
    kept = [without_small_talk(anonymous(tokens, names)) for tokens in said]
    return kept, [_letters(tokens) for tokens in kept]


def _speeches(case: Case) -> Iterator[tuple[Voice, str]]:
    voices = {"system": Voice.SYSTEM, "user": Voice.LEARNER, "assistant": Voice.OTHER}
    for message in case.messages:
        yield voices[message.role], message.content
    for turn in case.script:
        if turn.system:
            yield Voice.SYSTEM, turn.system
        yield Voice.OTHER, turn.say
    if case.persona:
        yield Voice.OTHER, case.persona


def _letters(tokens: list[str]) -> str:
    return "".join(tokens).replace(".", "").replace(",", "")


def _key(letters: str) -> int:
    data = _NUMBERS_IN_A_ROW.sub("#", letters).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(data, digest_size=8).digest(), "little")


def _trimmed(voices: tuple[Voice, ...], kept: list[list[str]], letters: list[str]) -> Iterator[int]:
    learner = [at for at, voice in enumerate(voices) if voice == Voice.LEARNER]
    spoken = [at for at, voice in enumerate(voices) if voice != Voice.SYSTEM]
    total = sum(len(kept[at]) for at in spoken)
    for at in {spoken[0], learner[0], learner[-1]}:
        tokens = kept[at]
        # The last message holds the question, so some of it must stay. An earlier one may be all greeting.
        most = len(tokens) if learner[0] == at < learner[-1] else len(tokens) - 1
        before, after = "".join(letters[:at]), "".join(letters[at + 1 :])
        ends = _cuts(tokens[::-1])
        for start in _cuts(tokens):
            for end in ends:
                left = total - start - end
                if 0 < start + end <= min(most, 2 * left) and left >= _FEWEST_LEFT:
                    yield _key(
                        before + _letters(without_small_talk(tokens[start : len(tokens) - end])) + after
                    )


def _without_the_setting(
    voices: tuple[Voice, ...], kept: list[list[str]], letters: list[str]
) -> Iterator[int]:
    spoken = [at for at, voice in enumerate(voices) if voice != Voice.SYSTEM]
    said = sum(len(kept[at]) for at in spoken)
    setting = sum(map(len, kept)) - said
    if said >= _FEWEST_BESIDE_A_SETTING and 0 < setting <= said:
        yield _key("".join(letters[at] for at in spoken))


def _cuts(tokens: list[str]) -> list[int]:
    """How many tokens to drop: none, or the first clauses."""
    ends = [at + 1 for at, token in enumerate(tokens[:_ASIDE_TOKENS]) if token in MARKS]
    if len(tokens) <= _ASIDE_TOKENS:
        ends.append(len(tokens))
    return [0, *ends[:_ASIDE_CLAUSES]]
