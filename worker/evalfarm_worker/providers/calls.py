"""What goes into a call and what comes back, in no provider's terms."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from evalfarm_core.model.conversations import ToolCall
from evalfarm_core.model.roles import Model
from evalfarm_core.prompts.messages import Request
from evalfarm_worker.outcomes import PERHAPS_BILLED, NoResult

Ending = Literal["complete", "cut_off", "refused", "filtered", "spoiled"]
"""`spoiled`: the provider itself says that the output must be thrown away."""

_MOST_TOKENS = 10**9


@dataclass(frozen=True, slots=True)
class Call:
    model: Model
    request: Request
    conversation_id: str = ""
    structured: bool | None = None
    """Whether to send `request.shape` as a schema, once the run has decided. None: as the settings say."""
    shared_prefix: int = 0
    """How many characters of `request.system` other calls send too, if that is enough to be worth caching."""


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """With lower-case names."""
    body: Any
    """Its JSON value, or its text if it is not JSON."""


class Reply(NamedTuple):
    text: str
    ending: Ending = "complete"
    tool_calls: tuple[ToolCall, ...] = ()
    served_model: str | None = None
    input_tokens: int | None = None
    """All of the input, cached or not. The farm estimates a count that is None."""
    output_tokens: int | None = None
    """Hidden reasoning included."""
    reasoning: str = ""
    """Never judged. It only counts towards an estimate of the tokens that a server did not report."""
    cached_tokens: int = 0
    """The part of `input_tokens` that was read from a cache."""
    cache_write_tokens: int = 0
    """The part that was written to one."""
    raw: str = ""
    """With tool calls: the provider's own form of the reply, which it is given back as `Line.raw`."""
    structured: bool | None = None
    """Whether the request's shape was sent as a schema. The farm sets this and `prompt_cut`."""
    prompt_cut: bool = False
    """The server says that it read far fewer tokens than were sent."""
    gives_reason: bool = True
    """False if the API has a field for why the reply ended, and the server left it empty."""


def malformed(detail: str) -> NoResult:
    """The exception to raise for a response that is not of the API's shape."""
    return NoResult("fault", "malformed_response", detail, PERHAPS_BILLED)


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def count(usage: dict[str, Any], *names: str) -> int | None:
    """The first of those fields that holds a believable number of tokens; else 0 if one says so."""
    found = None
    for name in names:
        if (value := usage.get(name)) is None:
            continue
        if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 10:
            value = int(value)
        if type(value) in (int, float) and 0 <= value < _MOST_TOKENS and (found := int(value)):
            break
    return found


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def blocks_of(content: list[Any], kind: str) -> str:
    """The text of the content blocks of that type."""
    return "".join(
        string(block.get(kind)) for block in map(mapping, content) if block.get("type", "text") == kind
    )


def tool_call(name: Any, arguments: Any, result: Any = None, *, id: Any = None) -> ToolCall:
    if not string(name):
        raise malformed("A tool call has no name.")
    return ToolCall(
        id=string(id),
        name=name,
        arguments=as_text(arguments),
        result=None if result is None else as_text(result),
    )


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """None unless they are a JSON object."""
    try:
        value = json.loads(call.arguments)
        # NaN and a lone surrogate can be read, but not sent.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def with_tools(body: dict[str, Any], tools: list[dict[str, Any]]) -> dict[str, Any]:
    """A case's tools join those that the model's options declare."""
    return body | {"tools": [*sequence(body.get("tools")), *tools]} if tools else body
