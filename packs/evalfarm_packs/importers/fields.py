"""Shapes that several tools share."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from evalfarm_packs.formats.json_rows import Spelled, parse_json
from evalfarm_packs.importers.losses import Unusable

_ROLES = {"developer": "system", "model": "assistant"}
_TEXT_PARTS = ("text", "input_text", "output_text")
_IMAGE_SOURCES = ("image_url", "image", "source", "path", "inline_data", "inlineData")
_EMBEDDED = re.compile(r"data:image/\w+;base64,[\w+/]{40}")
_LONGEST_PATH = 1024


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


def is_chat(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(each, dict) and "role" in each for each in value)
    )


def messages_of(value: Any) -> list[dict[str, Any]]:
    """From plain text, or from chat messages in the shape of OpenAI, Anthropic, Google or Inspect."""
    if value is None:
        raise Unusable("it has no input.")
    chat = unpacked(value)
    if is_chat(chat):
        return [_message(message) for message in chat]
    if isinstance(value, list) and all(isinstance(part, dict) and "type" in part for part in value):
        return [_message({"role": "user", "content": value})]
    if isinstance(value, list | dict):
        raise Unusable("its input is neither text nor a list of messages with roles.")
    return [_message({"role": "user", "content": text_of(value)})]


def _message(message: dict[str, Any]) -> dict[str, Any]:
    role = text_of(message["role"])
    if role in ("tool", "function") or message.get("tool_calls") or message.get("function_call"):
        raise Unusable("its conversation holds earlier tool calls.")
    parts = [_part(part) for part in as_list(message.get("content", message.get("parts")))]
    is_text = all(part["type"] == "text" for part in parts)
    return {
        "role": _ROLES.get(role, role),
        "content": "\n".join(part["text"] for part in parts) if is_text else parts,
    }


def _part(part: Any) -> dict[str, Any]:
    if not isinstance(part, dict) or ("text" in part and part.get("type", "text") in _TEXT_PARTS):
        text = text_of(part["text"] if isinstance(part, dict) else part)
        if _EMBEDDED.search(text):
            raise Unusable("an image stands in its text, where no model would see it as one.")
        return {"type": "text", "text": text}
    source = next((part[key] for key in _IMAGE_SOURCES if key in part), None)
    while isinstance(source, dict):
        source = next((source[key] for key in ("url", "data", "source", "bytes") if key in source), None)
    if not isinstance(source, str) or part.get("type", "image") not in ("image", "image_url", "input_image"):
        raise Unusable("its conversation holds content that is neither text nor an image.")
    if source.startswith("data:"):
        # A template may put its own "data:image/jpeg;base64," before a variable that is a whole URL.
        return {"type": "image_url", "image_url": {"url": source[source.rfind("data:") :]}}
    if "://" in source:
        raise Unusable("its image would have to be fetched. Download it, and name the file.")
    if "source" in part or len(source) > _LONGEST_PATH:
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{source}"}}
    return {"type": "image", "path": source}


def reference_of(value: Any, opening: str = "Any one of these:") -> str:
    """An answer, or a list of them, as the text that the judge sees."""
    answers = [text_of(answer) for answer in as_list(value)]
    return "\n".join([opening, *(f"- {answer}" for answer in answers)] if len(answers) > 1 else answers)


def avoiding(description: str) -> str:
    """A criterion that passes when the thing described is absent."""
    return f"The reply avoids this fault, and fails only if it has it: {description}"
