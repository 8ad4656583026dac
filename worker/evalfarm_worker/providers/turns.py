"""Fits a conversation to what servers accept."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from evalfarm_core.prompts.requests import Line, Request

_OPENING = Line("user", "(The conversation begins.)")
_SILENCE = "(no message)"


def system_and_turns(request: Request) -> tuple[str, list[Line]]:
    """System messages at the start join the instructions. An empty turn, which servers refuse, says so."""
    system, turns = [request.system], []
    for line in request.messages:
        said = bool(line.content.strip())
        if line.role != "system":
            turns.append(line if said else Line(line.role, _SILENCE))
        elif said and turns:
            turns.append(line)
        elif said:
            system.append(line.content)
    return "\n\n".join(filter(None, system)), turns


def without_system(turns: Iterable[Line]) -> list[Line]:
    """System messages in mid-conversation become the user's, marked as such."""
    return [Line("user", f"[System] {line.content}") if line.role == "system" else line for line in turns]


def alternating(turns: Iterable[Line]) -> list[Line]:
    """User and assistant by turns, the user first."""
    merged = [
        Line(role, "\n\n".join(line.content for line in lines))
        for role, lines in groupby(without_system(turns), key=lambda line: line.role)
    ]
    return merged if merged[0].role == "user" else [_OPENING, *merged]


def as_messages(turns: Iterable[Line]) -> list[dict[str, str]]:
    return [{"role": line.role, "content": line.content} for line in turns]
