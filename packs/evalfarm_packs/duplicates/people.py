"""Finds names by their capital letters: "Mrs Patel", "Hye-jin", "Rose", or one on no list.

A copy may have lost its capitals, so this reading is kept beside the one in `words`, not in its place.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from evalfarm_packs.duplicates import lexicon
from evalfarm_packs.duplicates.given_names import NAMES, WHEN_CAPITALISED
from evalfarm_packs.duplicates.words import unaccented

# In a longer case a name is a small part, and the sketches see past it.
_LONGEST = 1500
_LONGEST_GUESSED = 300
_MOST_GUESSES = 4
STAND_IN = "Tom"
_LETTER = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u024f\u1e00-\u1eff"
_SMALL = "a-z\xdf-\xf6\xf8-\u024f\u1e00-\u1eff"
_WORD = rf"(?:[OD]['’])?[A-Z\xc0-\xd6\xd8-\xde][{_SMALL}][{_LETTER}]*+(?:-[{_LETTER}]++)?"
_RUN = re.compile(rf"(?<![{_LETTER}])(?:(?:Mrs?|Ms|Dr)\. )?{_WORD}(?: {_WORD}){{0,2}}")
_NEXT = re.compile(r"(?P<owns>['’]s)? (?P<first>[a-z]+|\d)(?: (?P<second>[A-Za-z]+|[$£€]?\d++(?: [a-z]+)?))?")
_QUANTITY = re.compile(r"(?<!\d)\d{1,3}(?!\d)")
_TITLES = frozenset(("mr", "mrs", "ms", "miss", "dr"))
_NEVER = lexicon.NOT_NAMES - WHEN_CAPITALISED - _TITLES
_BEFORE_A_THING = lexicon.BEFORE_A_NOUN | {"in", "about"}
_DEEDS = lexicon.DEEDS | lexicon.DEEDS_WITH_A_NUMBER


def with_plain_names(texts: Sequence[str], known: set[str]) -> list[str] | None:
    """The texts with one listed name for every person, or None if `known` already has them all."""
    whole = "\n".join(texts)
    if len(whole) > _LONGEST:
        return None
    # Years are left out, so that a question on history is no word problem.
    sums = len(_QUANTITY.findall(whole)) > 1
    people = {name for run in _RUN.finditer(whole) if (name := _person(run, known, sums))}
    if all(name.lower() in known for name in people):
        return None
    return _renamed(texts, sorted(people, key=lambda name: (-len(name), name)))


def with_a_guessed_name(texts: Sequence[str], known: set[str]) -> Iterator[list[str]]:
    """A short case as it would read if one capitalised word were a person.

    That may be untrue of "Python" or "Peru", so a guess counts only against a case with a person there.
    """
    whole = "\n".join(texts)
    if len(whole) > _LONGEST_GUESSED:
        return
    has_a_number = _QUANTITY.search(whole) is not None
    guesses = []
    for run in _RUN.finditer(whole):
        words, before = run[0].split(), _word_before(run)
        if words[0].lower() in _NEVER:
            before = words.pop(0).lower()
        # With no number, "What did Napoleon achieve?" is about him.
        if words and before not in _BEFORE_A_THING and (has_a_number or before in ("", "to", "with")):
            guesses += [" ".join(words), *(words[1:][-1:] if has_a_number and not before else ())]
    for name in [name for name in dict.fromkeys(guesses) if name.lower() not in known][:_MOST_GUESSES]:
        yield _renamed(texts, [name])


def _renamed(texts: Sequence[str], people: list[str]) -> list[str]:
    return [_RUN.sub(lambda run: _plain(run[0], people), text) for text in texts]


def _word_before(run: re.Match[str]) -> str:
    """Empty at the start of a sentence."""
    lead = run.string[max(run.start() - 20, 0) : run.start()].rstrip(" ")
    return "" if not lead or lead[-1] in '.!?:\n"“' else "".join(lead.lower().split()[-1:])


def _plain(run: str, people: list[str]) -> str:
    name = next((name for name in people if f" {run}".endswith(f" {name}")), None)
    return run.removesuffix(name) + STAND_IN if name else run


def _person(run: re.Match[str], known: set[str], sums: bool) -> str | None:
    """The part of a run of capitalised words that names someone whom the task is not about."""
    words, before = run[0].split(), _word_before(run)
    following = _NEXT.match(run.string, run.end())
    owns, verb, then = following.groups("") if following else ("", "", "")
    starts_a_sentence = not before and len(words) > 1 and not _is_listed(words[0]) and verb not in _DEEDS
    if starts_a_sentence or words[0].lower() in _NEVER:
        before = words.pop(0).lower()
    if not words or words[0].lower() in _NEVER or before in _BEFORE_A_THING:
        return None
    listed = any(_is_listed(word) or word.lower() in known for word in words)
    if owns:
        found = verb in lexicon.SCHOOLWORK or (sums and listed)
    else:
        # Alone at the start, a listed word may be a verb: "Will 3 go into 12?", "Mark 3 on the line".
        is_no_verb = bool(before or words[1:] or "-" in words[0])
        found = _is_a_pupil(before, verb, then) or (
            sums and ((listed and is_no_verb) or _acts(before, verb, then))
        )
        found = found or (verb in lexicon.DEEDS and (then[:1].isdigit() or (listed and not words[1:])))
    return " ".join(words) if found else None


def _is_listed(word: str) -> bool:
    first = unaccented(word.lower()).rstrip(".").partition("-")[0]
    return first in NAMES or first in WHEN_CAPITALISED or first in _TITLES


def _is_a_pupil(before: str, word: str, then: str) -> bool:
    """As in "Tupaq and I", "my friend Tupaq" or "is Tupaq right"."""
    judged = before == "is" and word in lexicon.AFTER_A_PUPIL and then != "about"
    return judged or (word, then) == ("and", "I") or before in lexicon.TITLES


def _acts(before: str, verb: str, then: str) -> bool:
    """As in "Tupaq plants 3 trees", "why did Tupaq get 12" or "help Tupaq add"."""
    if before in ("did", "does", "can", "will", "should"):
        return verb in lexicon.ASKED_DEEDS or verb in lexicon.WORK
    if verb in lexicon.DEEDS or (before == "help" and verb):
        return True
    if verb in _DEEDS:
        return then in lexicon.OBJECTS or any(map(str.isdigit, then))
    # "Add numbers 3 and 4" has the same shape, but counts nothing.
    counted = then.partition(" ")[2]
    has_object = then in lexicon.OBJECTS or (len(counted) > 1 and counted not in lexicon.GRAMMAR)
    return has_object and verb.endswith(("s", "ed")) and verb not in lexicon.GRAMMAR
