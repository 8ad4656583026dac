"""What each attempt in a collected batch means for its job. The rules are those of live calls."""

from __future__ import annotations

from evalfarm_core.model.jobs import PROBE, Attempt
from evalfarm_scheduler.orders.state import Note, Tally

_OUR_OWN_CODES = ("check_crashed", "damaged_input", "worker_error")


def note_of(attempt: Attempt, tally: Tally, *, answered: bool, max_attempts: int) -> Note:
    """A failure counts against its job only if the provider `answered` another request of the batch."""
    if attempt.episode == PROBE or not tally.awaits(attempt) or attempt.outcome == "returned":
        return Note(attempt=attempt, counts=False)
    if attempt.outcome == "done":
        return Note(attempt=attempt)
    if not (answered or attempt.outcome == "unusable" or attempt.code in _OUR_OWN_CODES):
        return Note(attempt=attempt, counts=False)
    used = tally.failures.get(attempt.episode, 0) + 1
    return Note(attempt=attempt, last=attempt.outcome == "impossible" or used >= max_attempts)


def is_provider_failure(note: Note) -> bool:
    """Whether the provider failed a request that will be sent again."""
    return note.attempt.outcome not in ("done", "unusable", "returned") and not note.last
