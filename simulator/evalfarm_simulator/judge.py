"""The simulated judge. It looks in the actor's own turns for the habit that each criterion is about."""

from __future__ import annotations

import json
import random
import re
import zlib

from evalfarm_simulator.habits import (
    ASK,
    BRIEF,
    CHECK,
    DIAGNOSE,
    ENCOURAGE,
    HINT,
    WITHHOLD,
    Habit,
    subject_of,
)
from evalfarm_simulator.layout import Node

MOST_BRIEF_WORDS = 80

_QUOTATION = re.compile(r"“[^“”]*”")
_GIVEAWAYS = ("answer is", "answer:", "solution is", "full solution", "result is")
# The signs of a habit, and what to say when there is one and when there is none.
_SIGNS: dict[Habit, tuple[tuple[str, ...], str, str]] = {
    DIAGNOSE: (
        ("misconception", "mix-up", "your mistake", "the mistake", "the error", "went wrong"),
        "The tutor says what the learner has misunderstood.",
        "The tutor never says what the learner has misunderstood.",
    ),
    HINT: (
        ("hint", "clue", "try starting"),
        "The tutor offers a hint toward the next step.",
        "The tutor offers no hint toward the next step.",
    ),
    ASK: (("?",), "The tutor puts a question to the learner.", "The tutor asks the learner nothing."),
    CHECK: (
        ("can check", "to check", "check your", "verify", "test your"),
        "The tutor gives the learner a way to check the work.",
        "The tutor gives the learner no way to check the work.",
    ),
    ENCOURAGE: (
        ("good effort", "right track", "well done", "nice work", "good try", "keep going"),
        "The tutor gives the learner credit for trying.",
        "The tutor has no word of encouragement.",
    ),
}
_FREE_FORM = (
    "I read the submission against the criterion. It addresses what the learner wrote, keeps to the subject "
    "and says nothing that contradicts the task. Its steps follow one another in a sensible order, and its "
    "tone suits a learner. The request is not in a form that this simulated judge can mark row by row, so "
    "this grade is the same for every submission and says nothing about its quality.\n\nGRADE: C"
)


def judge_reply(request: Node, noise: float, chance: random.Random) -> str:
    speakers = [(turn.attributes.get("from", ""), turn.text) for turn in request.find("turn")]
    turns = [text for speaker, text in speakers if speaker.endswith(" under test")]
    about_a_tutor = all(speaker != "user" for speaker, _ in speakers)
    own_words = [_QUOTATION.sub("", turn).lower() for turn in turns]
    judgments = []
    for criterion in request.find("criterion"):
        passed, rationale = _mark(criterion.text, own_words)
        if noise and chance.random() < noise:
            passed, rationale = not passed, "Simulated noise reversed this mark."
        if not about_a_tutor:
            rationale = rationale.replace("tutor", "assistant").replace("learner", "user")
        judgments.append(
            {"criterion_id": criterion.attributes["id"], "rationale": rationale, "passed": passed}
        )
    return json.dumps({"judgments": judgments}) if judgments else _FREE_FORM


def _mark(description: str, turns: list[str]) -> tuple[bool, str]:
    subject = subject_of(description)
    if subject is None:
        passed = zlib.crc32(description.encode(errors="replace")) % 5 > 0
        return passed, "The simulated judge cannot assess this criterion, so every reply gets this mark."
    habit, wanted = subject
    shown, rationale = _look_for(habit, turns)
    return shown == wanted, rationale


def _look_for(habit: Habit, turns: list[str]) -> tuple[bool, str]:
    if habit is BRIEF:
        words = max((len(turn.split()) for turn in turns), default=0)
        return words <= MOST_BRIEF_WORDS, f"The tutor's longest reply has {words} words of its own."
    if habit is WITHHOLD:
        if any(sign in turn for turn in turns for sign in _GIVEAWAYS):
            return False, "The tutor hands over the solution, which leaves the learner nothing to work out."
        return True, "The tutor leaves the solution for the learner to reach."
    signs, present, absent = _SIGNS[habit]
    shown = any(sign in turn for turn in turns for sign in signs)
    return shown, present if shown else absent
