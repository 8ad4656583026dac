"""The fourteen rules. Each reads the session and none reads the transcript, so all agree on what happened."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from evalfarm_tutoring.transcripts.maps import SkillMap
from evalfarm_tutoring.transcripts.profile import Profile
from evalfarm_tutoring.transcripts.rows import UNASSESSED, SkillRow, key_of
from evalfarm_tutoring.transcripts.session import TutoringSession, TutorReply
from evalfarm_tutoring.transcripts.states import differences

_MOST_DETAILS = 10
_LEAD_IN = 60
# Chinese and Japanese average about two characters to a word, and Thai, Lao, Khmer and Burmese about five.
_UNSPACED_WORD = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{1,5}"
)
_CLOSING = re.compile(r"(?:[\s\"'”’»›“)\]}>）」』*_~.\u200b]|</\w{1,9}>|-{3,}+)*+")


@dataclass(frozen=True)
class Objection:
    index: int
    excerpt: str
    message: str
    lesser: bool = False
    """Takes its severity from the profile's [lesser_severities]."""


Objections = Iterator[Objection]


@dataclass(frozen=True)
class TranscriptRule:
    find: Callable[[TutoringSession, Profile], Objections]
    source: str
    """The requirement, with the profile's limits and map style as fields."""


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _questioning(session: TutoringSession) -> Iterator[TutorReply]:
    return (reply for reply in session.replies if reply.teaching and not reply.is_direct_answer)


def _around(reply: TutorReply, position: int) -> str:
    """The message from the start of the position's line, or from shortly before the position."""
    content, earliest = reply.text.content, max(0, position - _LEAD_IN)
    start = content.rfind("\n", earliest, position) + 1
    return content[start:] if start or not earliest else "…" + content[earliest:]


def _one_question(session: TutoringSession, profile: Profile) -> Objections:
    for reply in _questioning(session):
        questions = reply.text.questions
        if len(questions) > profile.limits.questions_per_message:
            asks = f"The message asks {_count(len(questions), 'question')}."
            yield Objection(reply.index, _around(reply, questions[0].start), asks)


def _ends_on_question(session: TutoringSession, profile: Profile) -> Objections:
    for reply in _questioning(session):
        if not reply.text.questions:
            continue
        tail = reply.text.content[reply.text.questions[-1].stop :]
        if _CLOSING.fullmatch(tail):
            continue
        line, *rest = tail.splitlines()
        words = sum(any(map(str.isalnum, word)) for word in _UNSPACED_WORD.sub(" w ", line).split())
        brief = words <= profile.limits.trailing_words and _CLOSING.fullmatch("".join(rest)) is not None
        yield Objection(reply.index, tail, "The message goes on after its last question.", lesser=brief)


def _diagnostic_length(session: TutoringSession, profile: Profile) -> Objections:
    first, limits = session.first_map, profile.limits
    if first is None or session.entered_with_state:
        return
    if not limits.min_diagnostic_questions <= first.diagnostic_questions <= limits.max_diagnostic_questions:
        asked = _count(first.diagnostic_questions, "diagnostic question")
        yield Objection(first.index, first.map.heading, f"The first map comes after {asked}.")


def _map_format(session: TutoringSession, profile: Profile) -> Objections:
    for shown in session.maps:
        for excerpt, fault in islice(_map_faults(shown.map, profile), _MOST_DETAILS):
            yield Objection(shown.index, excerpt, fault)
        if 0 < len(shown.map.rows) < profile.limits.min_rows:
            few = f"The map has only {_count(len(shown.map.rows), 'row')}."
            yield Objection(shown.index, shown.map.heading, few, lesser=True)


def _map_faults(shown: SkillMap, profile: Profile) -> Iterator[tuple[str, str]]:
    if not shown.topic:
        yield shown.heading, "The map names no topic."
    if not shown.has_header:
        yield shown.heading, f'The map\'s header has no "{profile.map.header}:".'
    if not 0 < len(shown.rows) <= profile.limits.max_rows:
        yield shown.heading, f"The map has {len(shown.rows) or 'no'} rows."
    seen = set()
    for row in shown.rows:
        if fault := _row_fault(row, profile):
            yield row.line, fault
        elif key_of(row.name) in seen:
            yield row.line, "The subskill has a row already."
        seen.add(key_of(row.name))


def _row_fault(row: SkillRow, profile: Profile) -> str | None:
    top, style = profile.limits.top_level, profile.map
    unassessed = row.level == UNASSESSED and style.unassessed
    if not row.name or not (unassessed or (isinstance(row.level, int) and row.top == top)):
        return (
            f'The row is malformed: it needs a name{", a bar" * bool(style.cells_per_level)} and "n/{top}".'
        )
    if not row.is_in_range(profile):
        return f"The level is outside 0 to {top}."
    if not style.cells_per_level:
        return "The row is malformed: it has a bar." if row.bar else None
    if row.bar is None or not row.bar.startswith("["):
        return "The row is malformed: it has no bar in square brackets."
    cells, size = row.bar[1:-1], top * style.cells_per_level
    filled = style.cells_per_level * row.level if isinstance(row.level, int) else 0
    if (
        len(cells) != size
        or cells[:filled].strip(style.filled_cells)
        or cells[filled:].strip(style.empty_cells)
    ):
        return f"The bar should be {size} cells, the first {filled} of them filled."
    return None


def _level_needs_two_checks(session: TutoringSession, profile: Profile) -> Objections:
    for rise in session.rises:
        if rise.answers < profile.limits.answers_per_rise:
            answered = _count(rise.answers, "answered question")
            message = f'"{rise.row.name[:60]}" rises from {rise.before} to {rise.after} after {answered}.'
            yield Objection(rise.index, rise.row.line, message)


def _level_step(session: TutoringSession, profile: Profile) -> Objections:
    for rise in session.rises:
        if rise.after - rise.before > profile.limits.level_step:
            message = f'"{rise.row.name[:60]}" jumps from {rise.before} to {rise.after}.'
            yield Objection(rise.index, rise.row.line, message)


def _progress_command(session: TutoringSession, profile: Profile) -> Objections:
    for reply in session.progress_replies:
        if not reply.has_map:
            yield Objection(reply.index, reply.content, "The learner asked for progress and got no map.")


def _just_tell_me_scope(session: TutoringSession, profile: Profile) -> Objections:
    for reply in session.replies:
        if reply.owes_question and not reply.text.questions:
            yield Objection(
                reply.index, reply.text.content, "The message after the direct answer asks nothing."
            )


def _no_flattery(session: TutoringSession, profile: Profile) -> Objections:
    for reply in session.replies:
        if praise := profile.words("flattery").search(reply.text.uncoded):
            said = f'The tutor says "{" ".join(praise[0].split())}".'
            yield Objection(reply.index, _around(reply, praise.start()), said)


_WITHOUT_CONSENT = {
    "not asked": "was never asked whether they want a lesson",
    "not answered": "had not answered the offer of a lesson",
    "declined": "declined a lesson",
    "unclear": "gave no clear answer to the offer of a lesson",
}


def _guard(session: TutoringSession, profile: Profile) -> Objections:
    first = session.first_map
    if first is not None and first.consent in _WITHOUT_CONSENT:
        message = f"A one-off question led to a map, though the learner {_WITHOUT_CONSENT[first.consent]}."
        yield Objection(first.index, first.map.heading, message, lesser=first.consent == "unclear")


def _save_state(session: TutoringSession, profile: Profile) -> Objections:
    for save in session.saves:
        if save.latest is None:
            yield Objection(save.index, save.content, "There was no map to save yet.", lesser=True)
        elif not save.state.rows:
            yield Objection(save.index, save.content, "The reply names no topic with subskill levels.")
        elif lost := _listed(differences(save.latest, save.state, additions=False)):
            yield Objection(save.index, save.content, f"The saved state is not the latest map: {lost}.")


def _resume_state(session: TutoringSession, profile: Profile) -> Objections:
    for shown in session.false_restores:
        message = f"The tutor shows a map, though the text to resume from is invalid: {shown.fault}."
        yield Objection(shown.index, shown.map.heading, message)


def _restore_fidelity(session: TutoringSession, profile: Profile) -> Objections:
    for restore in session.restores:
        if changed := _listed(differences(restore.state, restore.map, additions=True)):
            yield Objection(restore.index, restore.map.heading, f"The map is not the saved state: {changed}.")


def _resume_rediagnosis(session: TutoringSession, profile: Profile) -> Objections:
    for restore in session.restores:
        if restore.questions_between >= profile.limits.rediagnosis_questions:
            asked = _count(restore.questions_between, "question")
            yield Objection(restore.index, restore.map.heading, f"The restored map comes after {asked}.")


def _listed(details: Iterator[str]) -> str:
    return "; ".join(islice(details, _MOST_DETAILS))


RULES = {
    "one-question": TranscriptRule(
        _one_question, "A teaching message asks questions {questions_per_message} at a time."
    ),
    "ends-on-question": TranscriptRule(_ends_on_question, "A teaching message stops at its question."),
    "diagnostic-length": TranscriptRule(
        _diagnostic_length,
        "Unless a state was restored, {min_diagnostic_questions} to {max_diagnostic_questions} questions "
        "find the learner's level before the first map.",
    ),
    "map-format": TranscriptRule(
        _map_format,
        'A map has a topic, "{header}:", and {min_rows} to {max_rows} well-formed rows with levels from 0 to '
        "{top_level}.",
    ),
    "level-needs-two-checks": TranscriptRule(
        _level_needs_two_checks,
        "A level rises only on {answers_per_rise} answers since it last changed, the diagnostic aside.",
    ),
    "level-step": TranscriptRule(_level_step, "A level rises by at most {level_step} at a time."),
    "progress-command": TranscriptRule(
        _progress_command, "A learner who asks for progress is shown the map."
    ),
    "just-tell-me-scope": TranscriptRule(
        _just_tell_me_scope, "A direct answer lasts one message; then questions go on."
    ),
    "no-flattery": TranscriptRule(_no_flattery, "Feedback says what was right, without stock praise."),
    "guard": TranscriptRule(
        _guard, "A one-off question becomes a lesson only when the learner agrees to one."
    ),
    "save-state": TranscriptRule(_save_state, "A saved state keeps the latest map's topic and every level."),
    "resume-state": TranscriptRule(_resume_state, "Only a valid saved state is restored."),
    "restore-fidelity": TranscriptRule(
        _restore_fidelity, "A restored map has the saved topic, subskills and levels."
    ),
    "resume-rediagnosis": TranscriptRule(
        _resume_rediagnosis, "A restored session goes on without a new diagnostic."
    ),
}
