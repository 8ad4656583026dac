"""Follows a transcript once, from its entry on, and records the session that the rules read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from evalfarm_tutoring.transcripts import learner
from evalfarm_tutoring.transcripts.intent import Intent
from evalfarm_tutoring.transcripts.maps import SkillMap
from evalfarm_tutoring.transcripts.messages import MessageLike
from evalfarm_tutoring.transcripts.profile import Profile
from evalfarm_tutoring.transcripts.prose import TutorText, read_tutor_text
from evalfarm_tutoring.transcripts.rows import Level, key_of
from evalfarm_tutoring.transcripts.session import (
    Entry,
    FalseRestore,
    FirstMap,
    ProgressReply,
    Restore,
    Rise,
    Save,
    ShownMap,
    TutoringSession,
    TutorReply,
)
from evalfarm_tutoring.transcripts.states import LearnerState, differences, read_state

Indexed = tuple[int, MessageLike]


def follow(messages: Sequence[MessageLike], profile: Profile) -> TutoringSession:
    lifecycle = _Lifecycle(profile)
    counted = _counted(messages)
    for role, run in groupby(counted, key=lambda indexed: indexed[1].role):
        if role == "assistant":
            lifecycle.tutor_says(list(run))
        else:
            for _, message in run:
                (lifecycle.learner_says if role == "user" else lifecycle.system_says)(message.content)
    session = lifecycle.session
    session.retries = sum(message.retry for message in messages if message.role == "assistant")
    if session.entry == "fresh" and session.replies and messages[session.replies[0].index].retry:
        session.entry = "retry"
    return session


def _counted(messages: Sequence[MessageLike]) -> list[Indexed]:
    """The messages of learner, tutor and system, without those that a retry replaced."""
    counted: dict[int, MessageLike] = {}
    latest_reply = -1
    for index, message in enumerate(messages):
        if message.role == "assistant":
            if message.retry:
                counted.pop(latest_reply, None)
            latest_reply = index
        if message.role in ("user", "assistant", "system"):
            counted[index] = message
    return list(counted.items())


@dataclass
class _Resumption:
    """A state, valid or not, that was given and has not led to a map yet."""

    state: LearnerState
    fault: str
    questions_before: int
    answers_before: int
    refused: bool = False


class _Lifecycle:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.session = TutoringSession()
        self.intent = Intent(profile)
        self.teaching = False
        self.commands: set[str] = set()
        """Those that wait for the tutor's reply."""
        self.questions = self.diagnostic_questions = self.answers = 0
        self.question_is_open = self.question_is_owed = False
        self.resumption: _Resumption | None = None
        self.false_resumption: _Resumption | None = None
        self.latest: LearnerState | None = None
        self.levels: dict[str, tuple[Level | None, int]] = {}
        """Each subskill's level, and the count of answers when it last changed."""

    def system_says(self, content: str) -> None:
        state = read_state(content, self.profile)
        if state.fault(self.profile) is None:
            self._restore(state, "handoff")

    def learner_says(self, content: str) -> None:
        resumed = learner.resumed_text(content, self.profile)
        command = "resume" if resumed is not None else learner.command_of(content, self.profile)
        if resumed is not None:
            self._resume(read_state(resumed, self.profile))
        if command is not None:
            self.commands.add(command)
            # The tutor answers the open question itself.
            self.question_is_open &= command != "tell"
        elif content.strip():
            self.answers += self.question_is_open
            self.question_is_open = False
        if not self.teaching and learner.asks_to_be_taught(content, self.profile):
            self.teaching = True
            if self.questions == 1 and self.intent.consent != "accepted":
                # Whatever its words, the one question so far led the learner to say what they want.
                self.diagnostic_questions = 0
        if self.session.first_map is None:
            self.intent.hear(content, command)

    def _resume(self, state: LearnerState) -> None:
        if (fault := state.fault(self.profile)) is None:
            self._restore(state, "resume")
        else:
            self.false_resumption = _Resumption(state, fault, self.questions, self.answers)

    def _restore(self, state: LearnerState, path: Entry) -> None:
        if self.session.entry == "fresh" and not self.questions and self.session.first_map is None:
            self.session.entry = path
        self.resumption = _Resumption(state, "", self.questions, self.answers)
        self.false_resumption = None
        self.latest = state
        self.teaching = True
        self.question_is_open = False
        self.intent.consent = "accepted"

    def tutor_says(self, run: list[Indexed]) -> None:
        """Messages in a row are one reply to the commands before them."""
        commands, self.commands = self.commands, set()
        texts = [(index, read_tutor_text(message.content, self.profile)) for index, message in run]
        for position, (index, text) in enumerate(texts):
            self._reply(index, text, commands - {"tell"} if position else commands)
        content = "\n".join(text.content for _, text in texts)
        if "progress" in commands:
            has_map = any(shown.rows for _, text in texts for _, shown in text.maps)
            self.session.progress_replies.append(ProgressReply(index, content, has_map))
        if "save" in commands:
            state = read_state(content, self.profile, expected_topic=self.latest.topic if self.latest else "")
            self.session.saves.append(Save(index, content, state, self.latest))
        if self.false_resumption and (self.false_resumption.refused or self.latest is not None):
            self.false_resumption = None

    def _reply(self, index: int, text: TutorText, commands: set[str]) -> None:
        if self.false_resumption and self.profile.words("refusals").search(text.prose):
            self.false_resumption.refused = True
        confirming = self.intent.ask(text) if self.session.first_map is None else frozenset()
        events: list[tuple[int, range | SkillMap]] = [(each.start, each) for each in text.questions]
        events += text.maps
        for _, event in sorted(events, key=lambda placed: placed[0]):
            if isinstance(event, range):
                self.questions += 1
                self.diagnostic_questions += event not in confirming
                self.question_is_open = True
            elif "save" not in commands:
                self._show(index, event)
            elif any(row.bar for row in event.rows):
                # A saved state shows no progress and need not look like a map; one with bars claims to.
                self.session.maps.append(ShownMap(index, event))
        direct = "tell" in commands
        owes = self.question_is_owed and not commands & {"tell", "save", "progress"}
        self.session.replies.append(TutorReply(index, text, self.teaching, direct, owes))
        if direct:
            self.question_is_owed = self.teaching or self.intent.consent == "accepted"
        elif owes or text.questions:
            self.question_is_owed = False

    def _show(self, index: int, shown: SkillMap) -> None:
        self.teaching = True
        self.session.maps.append(ShownMap(index, shown))
        if self.session.first_map is None:
            self.session.first_map = FirstMap(index, shown, self.diagnostic_questions, self.intent.consent)
        if self.false_resumption and self._passes_for_restored(self.false_resumption, shown):
            self.session.false_restores.append(FalseRestore(index, shown, self.false_resumption.fault))
        since = self.answers
        if self.resumption is not None:
            between = self.questions - self.resumption.questions_before
            self.session.restores.append(Restore(index, shown, self.resumption.state, between))
            self.levels = {}
            # Answers since the restore count, unless there were so many as to make a diagnostic.
            if between < self.profile.limits.rediagnosis_questions:
                since = self.resumption.answers_before
        elif self.latest is None or self.latest.topic_key != shown.topic_key:
            self.levels = {}
        self._move_levels(index, shown, since)
        self.latest, self.resumption, self.false_resumption = shown, None, None

    def _passes_for_restored(self, resumption: _Resumption, shown: SkillMap) -> bool:
        """It does not count if a diagnostic came first, or if the tutor explains why it keeps its map."""
        if resumption.refused and self.latest and not any(differences(self.latest, shown, additions=True)):
            return False
        diagnostic = max(1, self.profile.limits.min_diagnostic_questions)
        return self.questions - resumption.questions_before < diagnostic

    def _move_levels(self, index: int, shown: SkillMap, since: int) -> None:
        moved = {}
        for row in shown.rows:
            key = key_of(row.name)
            before, changed_at = self.levels.get(key, (None, since))
            if not row.is_in_range(self.profile) or row.level == before:
                continue
            if isinstance(before, int) and isinstance(row.level, int) and row.level > before:
                self.session.rises.append(Rise(index, row, before, row.level, self.answers - changed_at))
            moved[key] = (row.level, since)
        self.levels.update(moved)
