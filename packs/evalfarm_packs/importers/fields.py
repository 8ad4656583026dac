"""Shapes that several tools share."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from evalfarm_packs.formats.json_rows import Spelled, parse_json
from evalfarm_packs.importers.losses import Unusable


def text_of(value: Any) -> str:
    if isinstance(value, Spelled):
        return value.spelling
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def unpacked(value: Any) -> Any:
    """A list or object, also where a table's cell holds it as JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return parse_json(value)
    return value


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def as_object(value: Any, name: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise Unusable(f"{name} is not an object.")
    return value or {}


def messages_of(value: Any) -> list[dict[str, Any]]:
    """From plain text, or from chat messages whose content is text or a list of parts."""
    if value is None:
        raise Unusable("it has no input.")
    chat = unpacked(value)
    if not (
        isinstance(chat, list) and chat and all(isinstance(item, dict) and "role" in item for item in chat)
    ):
        return [{"role": "user", "content": text_of(value)}]
    if any(message["role"] == "tool" or message.get("tool_calls") for message in chat):
        raise Unusable("its conversation holds tool calls.")
    return [
        {
            "role": "system" if message["role"] == "developer" else message["role"],
            "content": "\n".join(map(_part, as_list(message.get("content")))),
        }
        for message in chat
    ]


def _part(part: Any) -> str:
    if isinstance(part, dict) and part.get("type", "text") != "text":
        raise Unusable("its conversation holds an image or other content that is not text.")
    return text_of(part.get("text", "") if isinstance(part, dict) else part)


def avoiding(description: str) -> str:
    """A criterion that passes when the thing described is absent."""
    return f"The reply avoids this fault, and fails only if it has it: {description}"
