"""What was said in an episode."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from evalfarm_core.model.cases import Message
from evalfarm_core.records import Record


class ToolCall(Record):
    name: str
    arguments: str = ""
    """As JSON text."""
    result: str | None = None
    id: str = ""
    """Pairs the call with its result in the next request."""
    is_error: bool = False
    """The farm could not answer from the case's fixtures, and `result` says why."""


class Turn(Message):
    by_actor: bool = False
    """The actor under test wrote this. Tutor messages that came with the case are context only."""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_step: bool = False
    """The farm answered `tool_calls`, and the actor's reply goes on in the next turn."""
    raw: str | None = Field(default=None, repr=False, exclude_if=lambda raw: raw is None)
    """The provider's own form of a tool step, with its signed reasoning, to be sent back unchanged.

    It is never judged or shown, and the execution that ends an episode leaves it out.
    """


Conversation = tuple[Turn, ...]
Conversations = tuple[Conversation, ...]


def numbered(conversations: Sequence[Conversation]) -> Iterator[list[tuple[int, Turn]]]:
    """Each conversation's turns, with the numbers that rationales, pages and exports all use.

    Every message counts, from 1, and the count runs on through later conversations.
    """
    first = 1
    for conversation in conversations:
        yield list(enumerate(conversation, first))
        first += len(conversation)


def as_read(turns: Sequence[tuple[int, Turn]]) -> list[tuple[int, Turn]]:
    """Numbered turns as a user reads them: a reply's tool steps are merged into its last turn."""
    merged: list[tuple[int, Turn]] = []
    for number, turn in turns:
        if merged and merged[-1][1].tool_step:
            earlier = merged.pop()[1]
            text = "\n\n".join(filter(str.strip, (earlier.content, turn.content)))
            calls = earlier.tool_calls + turn.tool_calls
            turn = turn.model_copy(update={"content": text, "tool_calls": calls})
        merged.append((number, turn))
    return merged
