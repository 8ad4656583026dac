"""Which entry paths a case exercises."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from evalfarm_tutoring.transcripts.learner import resumed_text
from evalfarm_tutoring.transcripts.lifecycle import follow
from evalfarm_tutoring.transcripts.messages import MessageLike, TranscriptMessage
from evalfarm_tutoring.transcripts.profile import bundled_profile

if TYPE_CHECKING:
    from evalfarm_core.model.cases import Case

_ANY_STATE = "\nTopic: Any\nSubskill: 1/5\n"


def entry_paths(case: Case) -> set[str]:
    """The entry of each of the case's conversations, and "retry" if a message is retried anywhere.

    What a script resumes from is taken to be a valid state.
    """
    checks = (criterion.check for criterion in case.rubric)
    profile = bundled_profile(
        next((check.profile for check in checks if check and check.type == "rule"), "default")
    )
    paths: set[str] = set()
    for opening in _openings(case):
        # Packs are large, and most cases have nothing that could make them other than fresh.
        if not any(m.retry or m.role == "system" or resumed_text(m.content, profile) for m in opening):
            paths.add("fresh")
            continue
        session = follow(opening, profile)
        paths |= {session.entry, "retry"} if session.retries else {session.entry}
    return paths


def _openings(case: Case) -> Iterator[Sequence[MessageLike]]:
    # Imported here so that checking a transcript does not load pydantic.
    from evalfarm_core.model.cases import SAVED_STATE

    yield case.messages
    for turn in case.script:
        if turn.new_conversation:
            said = (("system", turn.system), ("user", turn.say))
            yield [
                TranscriptMessage(role, text.replace(SAVED_STATE, _ANY_STATE)) for role, text in said if text
            ]
