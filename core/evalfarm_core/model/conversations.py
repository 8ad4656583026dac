"""What was said in an episode."""

from __future__ import annotations

from evalfarm_core.model.cases import Message
from evalfarm_core.records import Record


class ToolCall(Record):
    name: str
    arguments: str = ""
    """As JSON text."""
    result: str | None = None


class Turn(Message):
    by_actor: bool = False
    """The actor under test wrote this. Tutor messages that came with the case are context only."""
    tool_calls: tuple[ToolCall, ...] = ()


Conversation = tuple[Turn, ...]
