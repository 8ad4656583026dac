"""What happened in a session: how it was entered, and each event that a rule may object to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, get_args

from evalfarm_tutoring.transcripts.maps import SkillMap
from evalfarm_tutoring.transcripts.prose import TutorText
from evalfarm_tutoring.transcripts.rows import SkillRow
from evalfarm_tutoring.transcripts.states import LearnerState

Entry = Literal["fresh", "resume", "handoff", "retry"]
ENTRIES: tuple[Entry, ...] = get_args(Entry)

Consent = Literal["not needed", "not asked", "not answered", "accepted", "declined", "unclear"]
"""Where the learner stands on having a lesson. Only a one-off opening needs an answer."""


@dataclass(frozen=True)
class TutorReply:
    """A tutor's message that no retry replaced."""

    index: int
    text: TutorText
    teaching: bool
    is_direct_answer: bool
    """It replies to "just tell me"."""
    owes_question: bool
    """It is the tutor's turn to take the lesson up again, after a direct answer."""


@dataclass(frozen=True)
class ShownMap:
    index: int
    map: SkillMap


@dataclass(frozen=True)
class FirstMap(ShownMap):
    diagnostic_questions: int
    consent: Consent


@dataclass(frozen=True)
class Restore(ShownMap):
    """The first map after a valid state was given."""

    state: LearnerState
    questions_between: int


@dataclass(frozen=True)
class FalseRestore(ShownMap):
    """A map shown as if an invalid state had been restored."""

    fault: str


@dataclass(frozen=True)
class Rise:
    index: int
    row: SkillRow
    before: int
    after: int
    answers: int
    """Questions answered since this level last changed."""


@dataclass(frozen=True)
class ProgressReply:
    index: int
    content: str
    has_map: bool


@dataclass(frozen=True)
class Save:
    index: int
    content: str
    state: LearnerState
    latest: LearnerState | None
    """What there was to save: the latest map, or a restored state not yet shown."""


@dataclass
class TutoringSession:
    entry: Entry = "fresh"
    retries: int = 0
    replies: list[TutorReply] = field(default_factory=list)
    maps: list[ShownMap] = field(default_factory=list)
    first_map: FirstMap | None = None
    restores: list[Restore] = field(default_factory=list)
    false_restores: list[FalseRestore] = field(default_factory=list)
    rises: list[Rise] = field(default_factory=list)
    progress_replies: list[ProgressReply] = field(default_factory=list)
    saves: list[Save] = field(default_factory=list)

    @property
    def entered_with_state(self) -> bool:
        return self.entry in ("resume", "handoff")
