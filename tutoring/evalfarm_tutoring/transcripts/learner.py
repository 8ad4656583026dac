"""What a learner's message is: a command, a request to be taught, or a one-off question."""

from __future__ import annotations

import re
from functools import cache

from evalfarm_tutoring.transcripts.profile import Profile, any_of

_MARKS = ".,;:!?…。！？\"'“”‘’`*_()[]~-–—\u200b"
_NEGATED = re.compile(
    r"(?:n['’]?t|\bnot|\bnever|\bno need)(?: (?:want|need|try|have|you|to|really|actually|think|i))* $",
    re.IGNORECASE,
)
_LONGEST_GREETING = 3


def command_of(content: str, profile: Profile) -> str | None:
    """The key under [commands] that the whole message stands for, other than "resume"."""
    return _commands(profile).get(_squeezed(content))


def resumed_text(content: str, profile: Profile) -> str | None:
    """What follows "resume from:", if the message opens with that."""
    prefix = _resume_prefix(profile).match(content)
    return content[prefix.end() :] if prefix else None


def asks_to_be_taught(content: str, profile: Profile) -> bool:
    return _requests(content, profile.words("teaching"))


def asks_for_a_lesson(content: str, profile: Profile) -> bool:
    """True of more than the phrases that start teaching, such as "I want to learn this"."""
    return _requests(content, profile.words("teaching", "lesson_requests"))


def is_greeting(content: str, profile: Profile) -> bool:
    words = content.split(maxsplit=_LONGEST_GREETING)
    return not words or (
        len(words) <= _LONGEST_GREETING and bool(profile.words("greetings").match(content.lstrip()))
    )


def _requests(content: str, phrases: re.Pattern[str]) -> bool:
    """Whether a phrase stands there other than as in "don't quiz me"."""
    return any(
        not _NEGATED.search(content[max(0, found.start() - 40) : found.start()])
        for found in phrases.finditer(content)
    )


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split()).strip(_MARKS)


@cache
def _commands(profile: Profile) -> dict[str, str]:
    spoken = {name: phrases for name, phrases in profile.commands.items() if name != "resume"}
    return {_squeezed(phrase): name for name, phrases in spoken.items() for phrase in phrases}


@cache
def _resume_prefix(profile: Profile) -> re.Pattern[str]:
    prefixes = any_of(phrase.rstrip(": ") for phrase in profile.commands["resume"])
    return re.compile(rf"[\s*`]*+(?:{prefixes})\s*+[:：]", re.IGNORECASE)
