"""Keeps an episode's storage linear in its turns.

A result in the middle of an episode holds only the turns that it added, and names the result that it
extends. Every eighth is a checkpoint, which extends the checkpoint before it, so that a worker reads few
results to rebuild a long episode. The execution that goes to the judge is always whole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from evalfarm_core.model.conversations import Conversations
from evalfarm_core.model.jobs import Place
from evalfarm_core.model.results import Execution

CHECKPOINT_STEPS = 8


class Increment(NamedTuple):
    """A stored result of an episode."""

    place: Place
    step: int
    execution: Execution


def joined(chain: Sequence[Increment]) -> Execution:
    """The episode so far. `chain` starts with a whole execution, and each of the rest extends the last."""
    conversations = chain[0].execution.conversations
    for increment in chain[1:]:
        continued, *later = increment.execution.conversations
        conversations = (*conversations[:-1], conversations[-1] + continued, *later)
    return chain[-1].execution.model_copy(update={"conversations": conversations, "extends": None})


def increment_of(whole: Execution, step: int, chain: Sequence[Increment]) -> Execution:
    """What to store for a step in the middle of an episode. `chain` is what the step before it stored."""
    if step % CHECKPOINT_STEPS == 0:
        chain = [each for each in chain if each.step % CHECKPOINT_STEPS == 0 or not each.execution.extends]
    if not chain:
        return whole
    base = joined(chain).conversations
    continued, *later = whole.conversations[len(base) - 1 :]
    added = (continued[len(base[-1]) :], *later)
    return whole.model_copy(update={"conversations": added, "extends": chain[-1].place})


def finished(whole: Execution) -> Execution:
    """The execution as it is judged and shown, without what only the actor's provider needed."""
    if not any(turn.raw for turns in whole.conversations for turn in turns):
        return whole
    conversations: Conversations = tuple(
        tuple(turn.model_copy(update={"raw": None}) for turn in turns) for turns in whole.conversations
    )
    return whole.model_copy(update={"conversations": conversations})


def whole_execution(place: Place, read: Callable[[Place], Increment]) -> Execution:
    """For readers of an episode that may have stopped part-way."""
    chain = [read(place)]
    while earlier := chain[0].execution.extends:
        chain.insert(0, read(earlier))
    return finished(joined(chain))
