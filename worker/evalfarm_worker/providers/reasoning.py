"""Separates a reply from the reasoning that a model wrote beside it."""

from __future__ import annotations

import re

_NAMES = (
    r"(?:\w{1,20}:)?(?:(?:ant)?think(?:ing)?|thoughts?|reasoning|scratch_?pad|chain[_-]of[_-]thought"
    r"|(?:thought|thinking|reasoning)_process|(?:inner|internal)_(?:monologue|thoughts?|reasoning))"
)
_TAG = rf"<(?P<tag>{_NAMES})(?:\s[^<>]{{0,200}})?>"
# The special tokens of chat templates, where a server does not parse them, and what closes each.
_MARKERS = {
    "[THINK]": "[/THINK]",
    "[THINKING]": "[/THINKING]",
    "[THOUGHT]": "[/THOUGHT]",
    "◁think▷": "◁/think▷",
    "<|think|>": "<|/think|>",
    "<|thinking|>": "<|/thinking|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "<|start|>assistant<|channel|>analysis": "<|channel|>final<|message|>",
    '<details type="reasoning"': "</details>",
}
# Their case matters: "[Thinking] Hmm" is a stage direction.
_OPENING = rf"(?:{_TAG}|(?P<marker>(?-i:{'|'.join(map(re.escape, _MARKERS))})))"
_OPENS_THE_TEXT = re.compile(rf"\s*+{_OPENING}", re.IGNORECASE)
# These tags are reasoning only before a reply. A tutor may write a whole reply inside one.
_PREAMBLE = re.compile(r"\s*+<(analysis|reflection)>.*?</\1>\s*+(?=\S)", re.IGNORECASE | re.DOTALL)
# Further on, reasoning begins a line or a sentence. In code, or within a sentence, the tag is being quoted.
_CODE_OR_OPENING = re.compile(
    rf"```.*?(?:```|\Z)|`[^`\n]*+`|(?:^|(?<=[.!?。！？]))[ \t]*+{_OPENING}",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
# Some chat templates write the opening tag themselves. A closing one in the middle of a line is only a word.
_CLOSING = r"</((?:\w+:)?(?:think|thinking|thought))>"
_CLOSES_UNOPENED = re.compile(rf"^{_CLOSING}|{_CLOSING}(?=\r?\n|\Z)", re.MULTILINE)


def without_thinking(text: str) -> str:
    """What a user would be shown. Reasoning that opens the text and never closes leaves nothing."""
    rest = without_opened_thinking(text)
    closed = _CLOSES_UNOPENED.search(text) if rest == text and "</" in text else None
    if closed and f"<{closed[1] or closed[2]}>" not in text[: closed.start()]:
        rest = text[closed.end() :].lstrip()
    return _without_later_thinking(rest) if any(sign in rest for sign in "<[◁") else rest


def without_opened_thinking(text: str) -> str:
    """Leaves out only reasoning that opens the text, so a tag quoted inside a JSON string is safe."""
    position: int | None = 0
    while position is not None:
        if preamble := _PREAMBLE.match(text, position):
            position = preamble.end()
        elif opened := _OPENS_THE_TEXT.match(text, position):
            position = _end_of(opened)
        else:
            return text[position:].lstrip() if position else text
    return ""


def _without_later_thinking(text: str) -> str:
    kept, start, position = [], 0, 0
    while found := _CODE_OR_OPENING.search(text, position):
        position = found.end()
        if found["tag"] or found["marker"]:
            if (end := _end_of(found)) is None:
                break
            kept.append(text[start : found.start()])
            start = position = end
    return "".join([*kept, text[start:]]).strip() if kept else text


def _end_of(opened: re.Match[str]) -> int | None:
    """Where the reasoning that opens here ends, if it does."""
    closing = rf"</{opened['tag']}\s*>" if opened["tag"] else re.escape(_MARKERS[opened["marker"]])
    closed = re.compile(closing, re.IGNORECASE).search(opened.string, opened.end())
    return closed.end() if closed else None
