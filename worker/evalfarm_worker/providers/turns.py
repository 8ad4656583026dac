"""Fits a conversation to what servers accept."""

from __future__ import annotations

from collections.abc import Iterable

from evalfarm_core.prompts.messages import Line, Picture, Request

_OPENING = Line("user", "(The conversation begins.)")
_SILENCE = "(no message)"


def system_and_turns(request: Request) -> tuple[str, list[Line]]:
    """System messages at the start join the instructions. An empty turn, which servers refuse, says so."""
    system, turns = [request.system], []
    for line in request.messages:
        said = bool(line.content.strip() or line.images or line.tool_calls)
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
    """User and assistant by turns, the user first. Tool results count as a turn of the user's."""
    merged: list[Line] = []
    for line in without_system(turns):
        if merged and merged[-1].role == line.role and not (merged[-1].tool_calls or line.tool_calls):
            line = _joined(merged.pop(), line)
        merged.append(line)
    return merged if merged[0].role == "user" else [_OPENING, *merged]


def visible_parts(line: Line) -> list[str | Picture]:
    """Its text and images in order, without blank text, which servers refuse as a part."""
    return [part for part in line.parts if not isinstance(part, str) or part.strip()]


def _joined(first: Line, second: Line) -> Line:
    text, images = "", []
    for part in (*first.parts, "\n\n", *second.parts):
        if isinstance(part, str):
            text += part
        else:
            images.append(part._replace(at=len(text)))
    return Line(first.role, text, tuple(images))
