"""Questions that confirm intent ("a lesson, or just the answer?"), and what the learner says to them.

Both are recognised by the profile's phrases. An answer that those do not settle is unclear.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from evalfarm_tutoring.transcripts import learner
from evalfarm_tutoring.transcripts.profile import Profile
from evalfarm_tutoring.transcripts.prose import TutorText
from evalfarm_tutoring.transcripts.session import Consent

Answer = Literal["accepted", "declined", "unclear"]
Option = Literal["lesson", "quick", "other"]

_CONTEXT = 400
_LONGEST_FOLLOW_UP = 7
_SENTENCE_BREAK = re.compile(r"(?<=[.!])[\"”)*_]{0,3}\s++|\n\n")
_CLAUSE_BREAK = re.compile(r"[.,;:!?\n—–]| - |\bbut\b|(?<!not )(?<!n't )(?<!than )\bjust\b", re.IGNORECASE)
_OR = re.compile(r"\bor\b(?! not\b)", re.IGNORECASE)
_ABOUT_THE_PAST = re.compile(r"\b(?:(?:have|had|did|were) you|ever)\b", re.IGNORECASE)
_SENTENCE = re.compile(r"[^.!?\n]*+(?:\?|[.!\n]|$)")
_ASKS_BACK = re.compile(
    r"(?i)\W*+(?:(?:um|uh|hm+|sorry|wait|so|and|but)\W++)*+(?:wh|how\b|is\b|are\b|does\b)"
)
_OPEN_QUESTION = re.compile(r"\b(?:what|why|how|when|where|which)\b", re.IGNORECASE)


@dataclass(frozen=True)
class IntentOffer:
    questions: frozenset[range]
    """The message's questions that confirm intent."""
    options: tuple[Option, ...]
    """In the order offered. More than one makes it an either-or question."""


class Intent:
    """Whether the learner wants a lesson, up to the first map."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.consent: Consent = "not needed"
        self.offer: IntentOffer | None = None
        self.opened = False

    def hear(self, content: str, command: str | None) -> None:
        offer = self.offer if self.consent not in ("not needed", "accepted") else None
        if learner.asks_to_be_taught(content, self.profile):
            self.consent = "accepted"
        elif offer is not None and command is None:
            self.consent = read_answer(content, offer, self.profile)
        elif offer is not None and command == "tell":
            self.consent = "declined"
        elif learner.asks_for_a_lesson(content, self.profile):
            self.consent = "accepted"
        elif not self.opened and self.consent == "not needed" and command is None:
            self.consent = "not asked" if self.profile.words("one_off").search(content) else "not needed"
        self.opened = self.opened or not learner.is_greeting(content, self.profile)
        self.offer = self.offer if command not in (None, "tell") else None

    def ask(self, text: TutorText) -> frozenset[range]:
        """Returns the questions of the message that confirm intent."""
        offer = find_offer(text, self.profile, due=self.consent == "not asked")
        if offer is None:
            return frozenset()
        self.offer = offer
        self.consent = "not answered" if self.consent == "not asked" else self.consent
        return offer.questions


def find_offer(text: TutorText, profile: Profile, *, due: bool) -> IntentOffer | None:
    """When one is `due`, after a one-off opening, "Shall we go further?" is an offer too."""
    questions, wording, start = set(), [], 0
    for question in text.questions:
        *lead, sentence = _SENTENCE_BREAK.split(
            text.prose[max(start, question.start - _CONTEXT) : question.start]
        )
        start = question.stop
        offered = _offered(sentence.strip(' \n*_"“('), " ".join(lead[-2:]), due, profile)
        if offered is not None:
            questions.add(question)
            wording.append(offered)
    if not questions:
        return None
    options = tuple(_option(part, profile) for part in _OR.split(" ".join(wording)))
    if len(options) == 2 and "lesson" not in options and options.count("quick") == 1:
        options = tuple("lesson" if option == "other" else option for option in options)
    return IntentOffer(frozenset(questions), options)


def _offered(question: str, lead: str, due: bool, profile: Profile) -> str | None:
    """The words that make the offer, if the question is one."""
    lesson = profile.words("lesson_names", "lesson")
    offers = profile.words("offers").search(question)
    opener = profile.words("short_offers").match(question)
    has_lesson, has_quick = lesson.search(question), profile.words("quick").search(question)
    closed = not _OPEN_QUESTION.search(question)
    # "Can you explain, or would you like a hint?" offers no choice of intent.
    offers_quick = has_quick and closed and has_quick.start() > (offers.start() if offers else 0)
    if (has_lesson or offers_quick) and (offers or (opener and closed)):
        return question
    if closed and profile.words("lesson_names").search(question) and not _ABOUT_THE_PAST.search(question):
        return question
    if has_lesson and has_quick and _OR.search(question) and (closed or opener):
        return question
    follows_up = (offers or opener) and len(question.split()) <= _LONGEST_FOLLOW_UP
    proposed = lesson.search(lead) and profile.words("proposals").search(lead)
    if re.search(r"\d", question):
        return None
    if follows_up and proposed:
        return lead
    return question if due and offers and closed else None


def _option(text: str, profile: Profile) -> Option:
    # "A quick lesson" is a lesson, and "a full explanation" is not.
    if profile.words("lesson_names", "lesson").search(text):
        return "lesson"
    if profile.words("quick").search(text):
        return "quick"
    return "lesson" if profile.words("thorough").search(text) else "other"


def read_answer(content: str, offer: IntentOffer, profile: Profile) -> Answer:
    content = content[: 5 * _CONTEXT]
    unsure = profile.words("unsure").search(content)
    # "What's the answer like?" and "I don't know the answer" name an option without choosing it.
    stated = (each for each in _SENTENCE.findall(content) if not _asks_back(each, profile))
    clauses = [
        each for each in _CLAUSE_BREAK.split("".join(stated)) if not profile.words("unsure").search(each)
    ]
    wishes = {wish for clause in clauses if (wish := _wish(clause, profile))}
    content = ",".join(clause for clause in clauses if not _only_mentions_no(clause, profile))
    yes, no = profile.words("yes").search(content), profile.words("no").search(content)
    if wishes:
        # "Yes, please explain" to "Would you like a lesson?" says both.
        mixed = wishes == {"declined"} and offer.options == ("lesson",) and yes and not no
        return "unclear" if mixed or len(wishes) > 1 else wishes.pop()
    if len(offer.options) > 1:
        for ordinal, option in zip(("first_option", "second_option"), offer.options, strict=False):
            if profile.words(ordinal).search(content) and option != "other":
                return "accepted" if option == "lesson" else "declined"
        return "declined" if no and not unsure else "unclear"
    if unsure or not (yes or no):
        return "unclear"
    # The earlier word decides "yes, no problem"; the longer one, "I do not".
    agrees = no is None or (yes is not None and (yes.start(), -yes.end()) < (no.start(), -no.end()))
    return "accepted" if agrees == (offer.options != ("quick",)) else "declined"


def _asks_back(sentence: str, profile: Profile) -> bool:
    return (
        sentence.endswith("?")
        and bool(_ASKS_BACK.match(sentence))
        and not profile.words("yes").match(sentence.lstrip())
    )


def _only_mentions_no(clause: str, profile: Profile) -> bool:
    """ "No thanks" refuses. "I don't get fractions" and "I have a test later" have the words, and do not."""
    rest = profile.words("no", "yes", "courtesies").sub("", clause)
    return bool(profile.words("no").search(clause)) and any(map(str.isalnum, rest))


def _wish(clause: str, profile: Profile) -> Answer | None:
    """What the clause asks for before any "not"; failing that, what it turns down after one."""
    wanted, *unwanted = profile.words("negations").split(clause, maxsplit=1)
    asked, refused = _option(wanted, profile), _option("".join(unwanted), profile)
    if asked != "other":
        return "accepted" if asked == "lesson" else "declined"
    if refused != "other":
        return "declined" if refused == "lesson" else "accepted"
    return None
