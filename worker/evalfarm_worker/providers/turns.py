"""Fits a conversation to what servers accept, and separates a reply from the reasoning before it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from evalfarm_core.prompts.requests import Line, Request

_OPENING = Line("user", "(The conversation begins.)")
_SILENCE = "(no message)"
_THINKING_OPENS = re.compile(r"\s*<(think|thinking)>")
# Some chat templates write the opening tag themselves. A closing one in the middle of a line is only a word.
_THINKING_ENDS = re.compile(r"^</think>|</think>(?=\r?\n|\Z)", re.MULTILINE)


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


def alternating(turns: Iterable[Line]) -> list[Line]:
    """User and assistant by turns, the user first."""
    spoken = (Line("user", f"[System] {line.content}") if line.role == "system" else line for line in turns)
    merged = [
        Line(role, "\n\n".join(line.content for line in lines))
        for role, lines in groupby(spoken, key=lambda line: line.role)
    ]
    return merged if merged[0].role == "user" else [_OPENING, *merged]


def as_messages(turns: Iterable[Line]) -> list[dict[str, str]]:
    return [{"role": line.role, "content": line.content} for line in turns]


def without_thinking(text: str) -> str:
    """What a learner would be shown. Reasoning that never closes leaves nothing."""
    position = 0
    while opened := _THINKING_OPENS.match(text, position):
        closing = f"</{opened[1]}>"
        if (end := text.find(closing, opened.end())) < 0:
            return ""
        position = end + len(closing)
    if not position and "</think>" in text:
        closed = _THINKING_ENDS.search(text)
        if closed and "<think>" not in text[: closed.start()]:
            position = closed.end()
    return text[position:].lstrip() if position else text
