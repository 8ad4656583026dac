"""Chat completions, as OpenAI and the servers that follow it speak them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from evalfarm_core.model.apis import BUILT_IN, is_azure
from evalfarm_core.model.conversations import ToolCall
from evalfarm_core.model.roles import Model
from evalfarm_core.prompts.messages import Line
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.caching import is_long_enough, system_blocks, takes_marks, without_marks
from evalfarm_worker.providers.calls import (
    Call,
    Ending,
    Reply,
    arguments_of,
    as_text,
    blocks_of,
    count,
    malformed,
    mapping,
    sequence,
    string,
    tool_call,
    with_tools,
)
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.failures import ProviderError
from evalfarm_worker.providers.provider import HttpProvider
from evalfarm_worker.providers.turns import alternating, system_and_turns, visible_parts, without_system

MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
ONLY_OUR_MARKS = {"prompt_cache_options": {"mode": "explicit"}}
"""OpenAI's own mark falls after the last message, so it pays to write text that is never read again."""

_ROLE_ORDER = re.compile(
    r"must alternate|should alternate|successive|consecutive|system message must|unexpected role"
    r"|first (non-system )?message|must start with"
)
_ENDINGS: dict[str, Ending] = {
    "length": "cut_off",
    "max_tokens": "cut_off",
    "model_length": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "content_filter": "filtered",
    "safety": "filtered",
    "prohibited_content": "filtered",
    "recitation": "filtered",
    "blocklist": "filtered",
    "spii": "filtered",
    "sensitive": "filtered",
    "content_filtered": "filtered",
    "guardrail_intervened": "filtered",
    "refusal": "refused",
    "error": "spoiled",
    "abort": "spoiled",
    "aborted": "spoiled",
    "cancelled": "spoiled",
    "timeout": "spoiled",
    "network_error": "spoiled",
    "insufficient_system_resource": "spoiled",
}
# What servers want back with the results of a tool step. Gemini's signature is inside each call.
_SENT_BACK = (
    "content",
    "tool_calls",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "thinking_blocks",
)


class ChatCompletions(HttpProvider):
    traits = BUILT_IN["openai"]

    def url(self, endpoint: Endpoint) -> str:
        return openai_url(endpoint.model.base_url, "/chat/completions", endpoint.settings.api_version)

    def body(self, call: Call, settings: ProviderSettings) -> dict[str, Any]:
        model, request = call.model, call.request
        system, turns = fitted(call, settings)
        messages = [message for line in turns for message in _messages(line)]
        body: dict[str, Any] = {"model": model.name, "messages": messages, "stream": False}
        marks = is_long_enough(call) and takes_marks(call, settings)
        if system:
            content = system_blocks(system, call, "text", MARK) if marks and call.shared_prefix else system
            messages.insert(0, {"role": "system", "content": content})
        if marks:
            body |= ONLY_OUR_MARKS
        if model.max_tokens is not None:
            body[_cap_field(model, settings)] = model.max_tokens
        if model.temperature is not None:
            body["temperature"] = model.temperature
        if request.shape and settings.structured_output is not False:
            schema = {"name": request.shape.name, "schema": request.shape.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        tools = [{"type": "function", "function": tool._asdict()} for tool in request.tools]
        return with_tools(body | model.options, tools)

    def reply(self, body: dict[str, Any]) -> Reply:
        choice = mapping(next(iter(sequence(body.get("choices"))), None))
        # Gemini adds the reason after a colon.
        ending = _ENDINGS.get(string(choice.get("finish_reason")).partition(":")[0].lower(), "complete")
        if not isinstance(choice.get("message"), dict) and ending == "complete":
            raise malformed("The response has no choices[0].message.")
        message = mapping(choice.get("message"))
        text, refusal = _text_and_refusal(message)
        if refusal and ending != "filtered":
            text, ending = text or refusal, "refused"
        calls = [_tool_call(mapping(each)) for each in sequence(message.get("tool_calls"))]
        if not calls and mapping(message.get("function_call")):
            calls = [_tool_call({"function": message["function_call"]})]
        # A gateway that lost its upstream may answer with an empty message and nothing else.
        usage = mapping(body.get("usage")) or ({} if choice.get("finish_reason") else {"prompt_tokens": 0})
        return Reply(
            text,
            ending,
            tuple(calls),
            string(body.get("model")),
            reasoning=string(message.get("reasoning")) or string(message.get("reasoning_content")),
            raw=as_text({name: message[name] for name in _SENT_BACK if message.get(name)}) if calls else "",
            gives_reason=bool(choice.get("finish_reason") or refusal),
            **token_counts(usage),
        )

    def adapt(self, call: Call, settings: ProviderSettings, error: ProviderError) -> dict[str, Any]:
        sent_older = settings.max_tokens_field is None and _cap_field(call.model, settings) == "max_tokens"
        if sent_older and "use 'max_completion_tokens'" in error.words:
            return {"max_tokens_field": "max_completion_tokens"}
        return adapted(call, settings, error)


def adapted(call: Call, settings: ProviderSettings, error: ProviderError) -> dict[str, Any]:
    """What both of OpenAI's APIs can change after a refusal."""
    if settings.alternating_roles is None and _ROLE_ORDER.search(error.words):
        turns = system_and_turns(call.request)[1]
        if alternating(turns) != turns:
            return {"alternating_roles": True}
    return without_marks(settings, error)


def fitted(call: Call, settings: ProviderSettings) -> tuple[str, list[Line]]:
    """The system text and the turns, as this server takes them."""
    system, turns = system_and_turns(call.request)
    if settings.alternating_roles:
        return system, alternating(turns)
    reads_all = settings.later_system_messages
    if reads_all is None:
        reads_all = reads_every_system_message(call.model)
    return system, without_system(turns) if reads_all is False else turns


def reads_every_system_message(model: Model) -> bool | None:
    """None if it is not known. Gemini's compatible endpoint keeps only the last one."""
    if is_openai(model.base_url):
        return True
    is_google = (urlsplit(model.base_url).hostname or "").endswith(".googleapis.com")
    return False if is_google or "gemini" in model.name.lower() else None


@lru_cache(maxsize=256)
def openai_url(base_url: str, route: str, api_version: str | None = None) -> str:
    """The address of a route such as "/chat/completions", however much of it `base_url` spells out."""
    parts = urlsplit(base_url)
    path, query = parts.path.rstrip("/"), parts.query
    if path in ("", "/openai") and (is_azure(base_url) or (parts.hostname or "").startswith("bedrock-")):
        path = "/openai/v1"
    path = (path or "/v1").removesuffix("/chat/completions").removesuffix("/responses") + route
    if api_version and "api-version=" not in query:
        query = "&".join(filter(None, [query, f"api-version={api_version}"]))
    return urlunsplit((parts.scheme, parts.netloc, path, query, ""))


@lru_cache(maxsize=256)
def is_openai(base_url: str) -> bool:
    """Whether OpenAI or Azure runs the server, and not one that only follows their API."""
    return f".{urlsplit(base_url).hostname}".endswith(".api.openai.com") or is_azure(base_url)


def content_of(line: Line) -> str | list[dict[str, Any]]:
    if not line.images:
        return line.content
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": part.url}}
        for part in visible_parts(line)
    ]


def returned_arguments(call: ToolCall) -> str:
    """Servers that parse the history refuse arguments that are not a JSON object. The result says so."""
    return "{}" if arguments_of(call) is None else call.arguments


def token_counts(usage: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Reply`, from the usage of either API."""
    read = count(usage, "prompt_tokens", "input_tokens")
    written = count(usage, "completion_tokens", "output_tokens")
    details = usage | mapping(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    cached = count(details, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens") or 0
    stored = count(details, "cache_write_tokens", "cache_creation_input_tokens") or 0
    if read is not None and cached + stored > read:
        # A gateway that passes Anthropic's counts through leaves these out of the prompt's.
        read += cached + stored
    total = count(usage, "total_tokens")
    if read is None and total == 0:
        read = 0
    if read and total and total - read > (written or 0):
        # Some servers leave reasoning out of the completion, but bill it.
        written = total - read
    return {
        "input_tokens": read,
        "output_tokens": written,
        "cached_tokens": cached,
        "cache_write_tokens": stored,
    }


def _cap_field(model: Model, settings: ProviderSettings) -> str:
    # Ollama silently drops the newer field, and OpenAI's reasoning models refuse the older.
    return settings.max_tokens_field or (
        "max_completion_tokens" if is_openai(model.base_url) else "max_tokens"
    )


def _messages(line: Line) -> Iterator[dict[str, Any]]:
    if not line.tool_calls:
        yield {"role": line.role, "content": content_of(line)}
        return
    came = json.loads(line.raw) if line.raw else {"content": line.content or None}
    calls = []
    for call, own in zip_longest(line.tool_calls, sequence(came.get("tool_calls"))):
        function = {"name": call.name, "arguments": returned_arguments(call)}
        extras = {name: value for name, value in mapping(own).items() if name not in ("index", "custom")}
        calls.append(extras | {"id": call.id, "type": "function", "function": function})

    yield {"role": "assistant", "content": None, **came, "tool_calls": calls}
    for call in line.tool_calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": call.result}


def _tool_call(fields: dict[str, Any]) -> ToolCall:
    called = mapping(fields.get("function") or fields.get("custom"))
    return tool_call(called.get("name"), called.get("arguments", called.get("input")), id=fields.get("id"))


def _text_and_refusal(message: dict[str, Any]) -> tuple[str, str]:
    content, refusal = message.get("content"), string(message.get("refusal"))
    if isinstance(content, list):
        blocks = [{"text": block} if isinstance(block, str) else mapping(block) for block in content]
        # Gemini marks its reasoning on a block of text.
        blocks = [block for block in blocks if not block.get("thought")]
        return blocks_of(blocks, "text"), refusal or blocks_of(blocks, "refusal")
    if content is not None and not isinstance(content, str):
        raise malformed("The message's content is neither text nor a list of blocks.")
    return content or "", refusal
