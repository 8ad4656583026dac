"""Anthropic's Messages API."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from evalfarm_core.model.apis import BUILT_IN
from evalfarm_core.prompts.messages import Line, Picture
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.caching import system_blocks, takes_marks, without_marks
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
    string,
    tool_call,
    with_tools,
)
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.failures import ProviderError
from evalfarm_worker.providers.provider import HttpProvider
from evalfarm_worker.providers.turns import alternating, system_and_turns, visible_parts

_VERSION = "2026-10-21"
_VERSION_WITH_SAMPLING = "2023-06-01"
_SAMPLING = {"temperature", "top_p", "top_k"}
_MARK = {"cache_control": {"type": "ephemeral"}}
_ENDINGS: dict[str, Ending] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "pause_turn": "cut_off",
    "refusal": "refused",
    "schema_enforcement_failed": "spoiled",
}


class Anthropic(HttpProvider):
    traits = BUILT_IN["anthropic"]

    def url(self, endpoint: Endpoint) -> str:
        parts = urlsplit(endpoint.model.base_url)
        path = parts.path.rstrip("/").removesuffix("/messages").removesuffix("/v1") + "/v1/messages"
        return urlunsplit(parts._replace(path=path, fragment=""))

    async def auth(self, endpoint: Endpoint, content: bytes) -> dict[str, str]:
        model, settings = endpoint.model, endpoint.settings
        samples = model.temperature is not None or not _SAMPLING.isdisjoint(model.options)
        headers = {
            "anthropic-version": settings.api_version or (_VERSION_WITH_SAMPLING if samples else _VERSION)
        }
        return headers | endpoint.key_header(usual="x-api-key")

    def body(self, call: Call, settings: ProviderSettings) -> dict[str, Any]:
        model, request = call.model, call.request
        system, turns = system_and_turns(request)
        body: dict[str, Any] = {
            "model": model.name,
            "max_tokens": model.max_tokens or self.traits.default_max_tokens,
            "stream": False,
            "messages": [message for line in alternating(turns) for message in _messages(line)],
        }
        if system:
            marked = call.shared_prefix and takes_marks(call, settings)
            body["system"] = system_blocks(system, call, "text", _MARK) if marked else system
        if model.temperature is not None:
            body["temperature"] = model.temperature
        body |= model.options
        if request.shape and settings.structured_output is not False:
            wanted = {"format": {"type": "json_schema", "schema": request.shape.schema}}
            body["output_config"] = wanted | mapping(body.get("output_config"))
        tools = [
            {
                "name": tool.name,
                "description": tool.description,
                "input_schema": {"type": "object"} | tool.parameters,
            }
            for tool in request.tools
        ]
        return with_tools(body, tools)

    def reply(self, body: dict[str, Any]) -> Reply:
        content = body.get("content")
        if isinstance(content, str):
            content = [{"text": content}]
        if not isinstance(content, list):
            raise malformed("The response has no list of content blocks.")
        uses = [block for block in map(mapping, content) if block.get("type") == "tool_use"]
        # A gateway that lost its upstream may answer with no content and nothing else.
        usage = mapping(body.get("usage")) or ({} if body.get("stop_reason") else {"input_tokens": 0})
        # Unlike OpenAI's, these three counts do not overlap.
        fresh = count(usage, "input_tokens")
        cached = count(usage, "cache_read_input_tokens") or 0
        written = count(usage, "cache_creation_input_tokens") or 0
        return Reply(
            blocks_of(content, "text"),
            _ENDINGS.get(string(body.get("stop_reason")), "complete"),
            tuple(tool_call(block.get("name"), block.get("input"), id=block.get("id")) for block in uses),
            string(body.get("model")),
            (fresh or 0) + cached + written or fresh,
            count(usage, "output_tokens"),
            blocks_of(content, "thinking"),
            cached_tokens=cached,
            cache_write_tokens=written,
            raw=as_text(content) if uses else "",
            gives_reason=bool(body.get("stop_reason")),
        )

    def adapt(self, call: Call, settings: ProviderSettings, error: ProviderError) -> dict[str, Any]:
        return without_marks(settings, error)


def _messages(line: Line) -> Iterator[dict[str, Any]]:
    if not line.tool_calls:
        content = [_block(part) for part in visible_parts(line)] if line.images else line.content
        yield {"role": line.role, "content": content}
        return
    yield {"role": "assistant", "content": list(_step(line))}
    results = [
        {"type": "tool_result", "tool_use_id": each.id, "content": each.result, "is_error": each.is_error}
        for each in line.tool_calls
    ]
    yield {"role": "user", "content": results}


def _block(part: str | Picture) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.data}}


def _step(line: Line) -> Iterator[dict[str, Any]]:
    """The blocks as they came, since thinking is signed. Only what the API would refuse back is mended."""
    calls = iter(line.tool_calls)
    rebuilt = [_block(line.content), *({"type": "tool_use", "name": each.name} for each in line.tool_calls)]
    for block in map(mapping, json.loads(line.raw) if line.raw else rebuilt):
        if block.get("type") == "tool_use":
            call = next(calls)
            yield block | {"id": call.id, "input": arguments_of(call) or {}}
        elif block.get("type", "text") != "text" or string(block.get("text")).strip():
            yield block
