"""Anthropic's Messages API."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit, urlunsplit

from evalfarm_core.model.apis import BUILT_IN
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.calls import (
    Call,
    Ending,
    Reply,
    blocks_of,
    count,
    malformed,
    mapping,
    string,
    tool_call,
)
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.provider import HttpProvider
from evalfarm_worker.providers.turns import alternating, as_messages, system_and_turns

_VERSION = "2026-10-21"
_VERSION_WITH_SAMPLING = "2023-06-01"
_SAMPLING = {"temperature", "top_p", "top_k"}
# Unlike OpenAI's, these counts do not overlap.
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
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
        if endpoint.key:
            headers[(settings.api_key_header or "x-api-key").lower()] = endpoint.key
        return headers

    def body(self, call: Call, settings: ProviderSettings) -> dict[str, Any]:
        model, shape = call.model, call.request.shape
        system, turns = system_and_turns(call.request)
        body: dict[str, Any] = {
            "model": model.name,
            "max_tokens": model.max_tokens or self.traits.default_max_tokens,
            "stream": False,
            "messages": as_messages(alternating(turns)),
        }
        if system:
            body["system"] = system
        if model.temperature is not None:
            body["temperature"] = model.temperature
        body |= model.options
        if shape and settings.structured_output is not False:
            wanted = {"format": {"type": "json_schema", "schema": shape.schema}}
            body["output_config"] = wanted | mapping(body.get("output_config"))
        return body

    def reply(self, body: dict[str, Any]) -> Reply:
        content = body.get("content")
        if isinstance(content, str):
            content = [{"text": content}]
        if not isinstance(content, list):
            raise malformed("The response has no list of content blocks.")
        usage = mapping(body.get("usage"))
        tools = (block for block in map(mapping, content) if block.get("type") == "tool_use")
        return Reply(
            blocks_of(content, "text"),
            _ENDINGS.get(string(body.get("stop_reason")), "complete"),
            tuple(tool_call(block.get("name"), block.get("input")) for block in tools),
            string(body.get("model")),
            sum(count(usage, name) or 0 for name in _INPUT_COUNTS) or count(usage, "input_tokens"),
            count(usage, "output_tokens"),
            blocks_of(content, "thinking"),
        )
