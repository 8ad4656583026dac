"""Separates a reply from the reasoning that a model wrote before it."""

from __future__ import annotations

import re

_TAGS = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|scratchpad|inner_monologue)"
_TAG_OPENS = re.compile(rf"\s*<({_TAGS})(?:\s[^<>]{{0,200}})?>", re.IGNORECASE)
# The special tokens of chat templates, where a server does not parse them.
_MARKERS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_MARKER_OPENS = re.compile(rf"\s*({'|'.join(map(re.escape, _MARKERS))})")
# Some chat templates write the opening tag themselves. A closing one in the middle of a line is only a word.
_CLOSING = r"</((?:\w+:)?(?:think|thinking|thought))>"
_CLOSES_UNOPENED = re.compile(rf"^{_CLOSING}|{_CLOSING}(?=\r?\n|\Z)", re.MULTILINE)


def without_thinking(text: str) -> str:
    """What a user would be shown. Reasoning that never closes leaves nothing."""
    if (rest := without_opened_thinking(text)) != text:
        return rest
    closed = _CLOSES_UNOPENED.search(text) if "</" in text else None
    if closed and f"<{closed[1] or closed[2]}>" not in text[: closed.start()]:
        return text[closed.end() :].lstrip()
    return text


def without_opened_thinking(text: str) -> str:
    """Leaves out only reasoning that opens the text, so a tag quoted inside a JSON string is safe."""
    position = 0
    while opened := _TAG_OPENS.match(text, position) or _MARKER_OPENS.match(text, position):
        closing = re.escape(_MARKERS[opened[1]]) if opened[1] in _MARKERS else rf"</{opened[1]}\s*>"
        closed = re.compile(closing, re.IGNORECASE).search(text, opened.end())
        if closed is None:
            return ""
        position = closed.end()
    return text[position:].lstrip() if position else text
