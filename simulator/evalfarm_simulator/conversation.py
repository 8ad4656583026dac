"""Reads each API's request into one form, and refuses what its vendor would."""

from __future__ import annotations

import base64
import binascii
import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

_SYSTEM_ROLES = ("system", "developer")


class Refusal(Exception):
    """A request that a real provider would turn away."""

    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def signature_of(call_id: str) -> str:
    """Signs the reasoning that led to a step's first tool call, which must come back with that call."""
    return hashlib.sha256(call_id.encode()).hexdigest()[:32]


@dataclass
class Conversation:
    tools: list[str] = field(default_factory=list)
    instructions: list[str] = field(default_factory=list)
    messages: list[tuple[str, str]] = field(default_factory=list)
    images: list[bytes] = field(default_factory=list)
    results: list[tuple[str, str, str]] = field(default_factory=list)
    """Since the user last spoke: each call's name, arguments and result."""
    marked: str | None = None
    """The text up to the last cache mark."""
    tool_text: str = ""
    """Declarations, calls and results, which count as input."""
    _open_calls: dict[str, tuple[str, str]] = field(default_factory=dict)
    _signatures: set[str] = field(default_factory=set)

    def declare(self, name: str, declaration: Any) -> None:
        self.tools.append(name)
        self.tool_text += json.dumps(declaration)

    def say(self, role: str, content: Any, *, beside_calls: bool = False) -> None:
        """`content` is text, or any of the APIs' blocks of text and images."""
        if role not in (*_SYSTEM_ROLES, "user", "assistant"):
            raise Refusal(f"Unknown role: {role}.")
        self.require_results()
        text = content if isinstance(content, str) else self._text_in(role, content)
        if role in _SYSTEM_ROLES and not self.messages:
            self.instructions.append(text)
        elif not beside_calls:
            self.messages.append((role, text))
        if role == "user":
            self.results = []

    def reason(self, signature: str) -> None:
        self._signatures.add(signature)

    def call(self, call_id: str, name: str, arguments: str) -> None:
        if (
            call_id.startswith("call_sim")
            and call_id.endswith("_0")
            and signature_of(call_id) not in self._signatures
        ):
            raise Refusal(f"The reasoning before {call_id} must be sent back unchanged.")
        self._open_calls[call_id] = name, arguments

    def result(self, call_id: str, result: str) -> None:
        if call_id not in self._open_calls:
            raise Refusal(f"No tool call {call_id} comes just before its result.")
        self.results.append((*self._open_calls.pop(call_id), result))
        self.tool_text += "".join(self.results[-1])

    def require_results(self) -> None:
        if self._open_calls:
            raise Refusal(f"These tool calls have no result: {', '.join(self._open_calls)}.")

    def _text_in(self, role: str, blocks: list[dict[str, Any]]) -> str:
        text = ""
        for block in blocks:
            if block.get("type", "text") in ("text", "input_text", "output_text"):
                if not block["text"].strip():
                    raise Refusal("Text blocks must hold text.")
                text += block["text"]
            elif role == "user":
                self.images.append(_image_in(block))
            else:
                raise Refusal("Only a user's message may hold an image.")
            if "cache_control" in block or "prompt_cache_breakpoint" in block:
                said = (*self.instructions, *(each for _, each in self.messages), text)
                self.marked = self.tool_text + "\n".join(said)
        return text


def _image_in(block: dict[str, Any]) -> bytes:
    if block["type"] == "image":
        data = block["source"]["data"]
    else:
        url = block["image_url"] if block["type"] == "input_image" else block["image_url"]["url"]
        data = url.partition(";base64,")[2]
    try:
        return base64.b64decode(data or "?", validate=True)
    except binascii.Error:
        raise Refusal("An image must be given in base64.", code="invalid_image") from None


def read_chat(body: dict[str, Any]) -> Conversation:
    read = Conversation()
    for tool in body.get("tools", ()):
        read.declare(tool["function"]["name"], tool)
    for message in body["messages"]:
        if message["role"] == "tool":
            read.result(message["tool_call_id"], message["content"])
            continue
        calls = message.get("tool_calls") or ()
        read.say(
            message["role"],
            message.get("content") or "" if calls else message["content"],
            beside_calls=bool(calls),
        )
        for detail in message.get("reasoning_details", ()):
            read.reason(detail["data"])
        for call in calls:
            read.call(call["id"], call["function"]["name"], call["function"]["arguments"])
    return read


def read_responses(body: dict[str, Any]) -> Conversation:
    read = Conversation()
    for tool in body.get("tools", ()):
        read.declare(tool["name"], tool)
    if body.get("instructions"):
        read.say("system", body["instructions"])
    items = body["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        match item.get("type", "message"):
            case "reasoning":
                read.reason(item["encrypted_content"])
            case "function_call":
                read.call(item["call_id"], item["name"], item["arguments"])
            case "function_call_output":
                read.result(item["call_id"], item["output"])
            case _:
                read.say(item["role"], item["content"], beside_calls=item.get("phase") == "commentary")
    return read


def read_messages(body: dict[str, Any]) -> Conversation:
    read = Conversation()
    for tool in body.get("tools", ()):
        read.declare(tool["name"], tool["input_schema"])
    if "system" in body:
        read.say("system", body["system"])
    for message in body["messages"]:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        kinds: dict[str, list[Any]] = {"thinking": [], "tool_use": [], "tool_result": []}
        spoken: list[Any] = []
        for block in blocks:
            kinds.get(block.get("type", "text"), spoken).append(block)
        for block in kinds["tool_result"]:
            read.result(block["tool_use_id"], block["content"])
        if spoken:
            read.say(message["role"], spoken, beside_calls=bool(kinds["tool_use"]))
        for block in kinds["thinking"]:
            read.reason(block["signature"])
        for block in kinds["tool_use"]:
            read.call(block["id"], block["name"], json.dumps(block["input"]))
    return read
