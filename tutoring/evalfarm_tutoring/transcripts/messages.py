"""Reads a transcript's messages from JSON, in the shapes that chat tools save."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from evalfarm_core.errors import BadInput, did_you_mean
from evalfarm_tutoring.transcripts.rows import key_of

_ROLES = {
    **dict.fromkeys(("user", "learner", "student", "human"), "user"),
    **dict.fromkeys(("assistant", "tutor", "ai", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_TOOL_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_SHAPE = 'Give a JSON array, or JSON Lines, of {"role": "user", "content": "..."}.'
# A transcript copied out of a chat or a ticket comes in a code fence.
_BETWEEN_VALUES = re.compile(r"(?:[\s\x1a]++|```[a-z]*+)*+")


class MessageLike(Protocol):
    """What the checker needs of a message. Roles other than user, assistant and system are passed over."""

    @property
    def role(self) -> str: ...
    @property
    def content(self) -> str: ...
    @property
    def retry(self) -> bool: ...


@dataclass(frozen=True)
class TranscriptMessage:
    role: str
    content: str
    retry: bool = False


def parse_transcript(text: str, name: str) -> list[TranscriptMessage]:
    """One message for each in the text, so that indexes agree. Raises BadInput with the place."""
    values = list(_json_values(text, name))
    lines = [line for line, _ in values]
    items = [value for _, value in values]
    if len(items) == 1 and (inner := _conversation(items[0])) is not None:
        items, lines = inner, []
    if not items:
        raise BadInput(f"{name} holds no messages. {_SHAPE}")
    messages = []
    for index, item in enumerate(items):
        try:
            messages.append(_message(item))
        except ValueError as error:
            place = f"{name}, line {lines[index]}" if lines else name
            raise BadInput(f"{place}, message {index}: {error}") from None
    return messages


def _json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line: one for a JSON document, many for JSON Lines."""
    decoder = json.JSONDecoder(strict=False)
    line, counted, position = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", counted, gap.end())
        counted = gap.end()
        try:
            value, position = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            start = f", in the value that starts on line {line}" if error.lineno != line else ""
            place = f"{name}, line {error.lineno}, column {error.colno}"
            raise BadInput(f"{place}: not JSON ({error.msg}{start}). {_SHAPE}") from None
        except (RecursionError, ValueError):
            raise BadInput(f"{name}, line {line}: a value is too deep or too long. {_SHAPE}") from None
        yield line, value


def _fields(item: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in item.items()} | item


def _conversation(value: Any) -> list[Any] | None:
    if isinstance(value, dict):
        value = _fields(value).get("messages")
    return value if isinstance(value, list) else None


def _message(item: Any) -> TranscriptMessage:
    if _conversation(item) is not None:
        raise ValueError("this is a whole conversation. Put each conversation in a file of its own.")
    fields = _fields(item) if isinstance(item, dict) else {}
    if not isinstance(fields.get("role"), str):
        raise ValueError(f'it has no "role". {_SHAPE}')
    role = _ROLES.get(key_of(fields["role"]).rstrip(".:"))
    if role is None:
        hint = did_you_mean(fields["role"], _ROLES)
        raise ValueError(f'the role "{fields["role"][:40]}" is not user, assistant or system.{hint}')
    if role == "tool" or _only_uses_tools(fields):
        return TranscriptMessage("tool", "")
    retry = str(fields.get("retry") or False).lower()
    if retry not in ("true", "false"):
        raise ValueError('"retry" must be true or false.')
    return TranscriptMessage(role, _text(fields.get("content")), retry == "true")


def _only_uses_tools(fields: dict[str, Any]) -> bool:
    content = fields.get("content")
    if not content:
        return bool(fields.get("tool_calls") or fields.get("function_call"))
    return isinstance(content, list) and all(
        isinstance(block, dict) and block.get("type") in _TOOL_BLOCKS for block in content
    )


def _text(content: Any) -> str:
    texts = []
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict) and "text" not in block and block.get("type", "text") != "text":
            continue  # an image, a tool call or thinking
        text = block.get("text") if isinstance(block, dict) else block
        if not isinstance(text, str):
            raise ValueError(
                '"content" must be text, or a list of blocks like {"type": "text", "text": "..."}.'
            )
        texts.append(text)
    return "\n".join(texts)
