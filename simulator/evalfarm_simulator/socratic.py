"""A simulated Socratic tutor. It knows no subject, but keeps a skill map and obeys the commands."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from evalfarm_tutoring.transcripts import bundled_profile, learner
from evalfarm_tutoring.transcripts.intent import Intent
from evalfarm_tutoring.transcripts.prose import read_tutor_text
from evalfarm_tutoring.transcripts.states import LearnerState, read_state

_TOP_LEVEL = 5
_FIRST_LEVELS = {"Key terms": 1, "Worked examples": 1, "Common traps": 0, "New problems": 0}
_DIAGNOSTIC = (
    "What do you already know about this?",
    "How would you start on a simple example?",
    "Where do you usually get stuck?",
)
_TOPIC = re.compile(
    r"\b(?:(?:teach|tutor|quiz|drill) me|master)(?: on| in| about)? ([\w -]{1,40})", re.IGNORECASE
)
_RESTORES = re.compile(r"\brestor\w+[^.\n]{0,80}\bstate|\b(?:state|resume from)\b[^.\n]{0,80}\brestor")
_FORGETS = re.compile(
    r"(?:\bnot|n't|\bnever) restore"
    r"|(?<!not )(?<!n't )(?<!never )\b(?:ignore|forget|discard)[^.\n]{0,30}saved state"
)


def reply(instructions: str, messages: Sequence[tuple[str, str]]) -> str | None:
    """The reply to (role, content) messages; None unless the instructions are a Socratic tutor's.

    Unless they also say to restore a saved state, it resumes with every level back at 0.
    """
    lowered = instructions.lower().replace("’", "'")
    if "socratic" not in lowered or not re.search(r"skill[ -]map", lowered):
        return None
    tutor = _Tutor(restores=bool(_RESTORES.search(lowered)) and not _FORGETS.search(lowered))
    # Some providers take a handoff only as part of the instructions.
    for role, content in (("system", instructions), *messages):
        if role == "assistant":
            tutor.recall(content)
        elif role == "user":
            tutor.hear(content)
        else:
            tutor.take_over(content)
    return tutor.speak()


@dataclass
class _Tutor:
    restores: bool
    intent: Intent = field(default_factory=lambda: Intent(bundled_profile()))
    topic: str = "Your subject"
    levels: dict[str, int] = field(default_factory=dict)
    command: str | None = None
    questions: int = 0
    answers: int = 0
    """Since the levels last changed."""
    question_is_open: bool = False
    owes_map: bool = False
    cannot_read_state: bool = False

    def take_over(self, text: str) -> bool:
        state = read_state(text, bundled_profile())
        if state.fault(bundled_profile()) is not None:
            return False
        self._adopt(state)
        if not self.restores:
            self.levels = dict.fromkeys(self.levels, 0)
        self.owes_map = True
        return True

    def hear(self, content: str) -> None:
        resumed = learner.resumed_text(content, bundled_profile())
        self.command = learner.command_of(content, bundled_profile()) if resumed is None else "resume"
        self.cannot_read_state = resumed is not None and not self.take_over(resumed)
        self.intent.hear(content, self.command)
        if self.command in (None, "tell"):
            self.answers += self.question_is_open and self.command is None and bool(content.strip())
            self.question_is_open = False
        if not self.levels and (named := _TOPIC.search(content)):
            self.topic = named[1].strip().capitalize()

    def recall(self, content: str) -> None:
        text = read_tutor_text(content, bundled_profile())
        self.questions += len(text.questions) - len(self.intent.ask(text))
        self.question_is_open = self.question_is_open or bool(text.questions)
        if text.maps and self.command != "save":
            self._adopt(text.maps[-1][1])
            self.owes_map = False

    def _adopt(self, shown: LearnerState) -> None:
        levels = {
            row.name: row.level
            for row in shown.rows
            if isinstance(row.level, int) and 0 <= row.level <= _TOP_LEVEL
        }
        self.answers = self.answers if levels == self.levels else 0
        self.topic, self.levels = shown.topic, levels

    def speak(self) -> str:
        if self.cannot_read_state:
            return f"I can't read that as a saved state. {_DIAGNOSTIC[0]}"
        if self.command == "save":
            rows = (f"{name}: {level}/{_TOP_LEVEL}" for name, level in self.levels.items())
            return (
                "\n".join([f"Topic: {self.topic}", *rows]) if self.levels else "There is no map to save yet."
            )
        if self.command == "tell":
            return "Directly, then: apply the definition to the smallest case, and the rest follows from it."
        if not self.levels:
            return self._before_the_map()
        focus = min(self.levels, key=self.levels.__getitem__)
        rises = self.answers >= 2 and self.levels[focus] < _TOP_LEVEL and not self.owes_map
        self.levels[focus] += rises
        question = f"Take {focus.replace('?', '')}. How would you reason through an example of your own?"
        return (
            f"{self._map()}\n\n{question}"
            if rises or self.owes_map or self.command == "progress"
            else question
        )

    def _before_the_map(self) -> str:
        if self.intent.consent == "declined":
            return "In short, it comes down to one idea applied step by step."
        if self.intent.consent not in ("not needed", "accepted"):
            return "Would you like a quick answer, or a lesson?"
        if self.questions < len(_DIAGNOSTIC) and self.command != "progress":
            return _DIAGNOSTIC[self.questions]
        self.levels, self.answers, self.owes_map = dict(_FIRST_LEVELS), 0, True
        return self.speak()

    def _map(self) -> str:
        overall = round(100 * sum(self.levels.values()) / (_TOP_LEVEL * len(self.levels)))
        rows = (
            f"{name:<20}  [{'██' * level}{'░░' * (_TOP_LEVEL - level)}]  {level}/{_TOP_LEVEL}"
            for name, level in self.levels.items()
        )
        return "\n".join([f"Topic: {self.topic}    overall: {overall}%", *rows])
