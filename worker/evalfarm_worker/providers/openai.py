"""Chat completions, as OpenAI and the servers that follow it speak them."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from evalfarm_core.model.apis import BUILT_IN, is_azure
from evalfarm_core.model.roles import Model
from evalfarm_core.prompts.requests import Line
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.calls import (
    Call,
    Ending,
    Reply,
    blocks_of,
    count,
    malformed,
    mapping,
    sequence,
    string,
    tool_call,
)
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.failures import ProviderError
from evalfarm_worker.providers.provider import HttpProvider
from evalfarm_worker.providers.turns import alternating, as_messages, system_and_turns, without_system

_ROLE_ORDER = re.compile(
    r"must alternate|should alternate|successive|consecutive|system message must|unexpected role"
    r"|first (non-system )?message|must start with"
)
_ENDINGS: dict[str, Ending] = {
    "length": "cut_off",
    "max_tokens": "cut_off",
    "model_length": "cut_off",
    "content_filter": "filtered",
    "safety": "filtered",
    "prohibited_content": "filtered",
    "recitation": "filtered",
    "refusal": "refused",
    "error": "spoiled",
    "abort": "spoiled",
    "insufficient_system_resource": "spoiled",
}


class ChatCompletions(HttpProvider):
    traits = BUILT_IN["openai"]

    def url(self, endpoint: Endpoint) -> str:
        return openai_url(endpoint.model.base_url, "/chat/completions", endpoint.settings.api_version)

    def body(self, call: Call, settings: ProviderSettings) -> dict[str, Any]:
        model, shape = call.model, call.request.shape
        system, turns = system_and_turns(call.request)
        if settings.alternating_roles:
            turns = alternating(turns)
        elif not keeps_system_messages(model, settings):
            turns = without_system(turns)
        if system:
            turns.insert(0, Line("system", system))
        body: dict[str, Any] = {"model": model.name, "messages": as_messages(turns), "stream": False}
        if model.max_tokens is not None:
            body[_cap_field(model, settings)] = model.max_tokens
        if model.temperature is not None:
            body["temperature"] = model.temperature
        if shape and settings.structured_output is not False:
            schema = {"name": shape.name, "schema": shape.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body | model.options

    def reply(self, body: dict[str, Any]) -> Reply:
        choice = mapping(next(iter(sequence(body.get("choices"))), None))
        # Gemini adds the reason after a colon.
        ending = _ENDINGS.get(string(choice.get("finish_reason")).partition(":")[0].lower(), "complete")
        if not isinstance(choice.get("message"), dict) and ending == "complete":
            raise malformed("The response has no choices[0].message.")
        message = mapping(choice.get("message"))
        text, refusal = _content(message)
        if refusal and ending != "filtered":
            text, ending = text or refusal, "refused"
        functions = [mapping(mapping(each).get("function")) for each in sequence(message.get("tool_calls"))]
        if legacy := mapping(message.get("function_call")):
            functions.append(legacy)
        # A gateway that lost its upstream may answer with an empty message and nothing else.
        usage = mapping(body.get("usage")) or ({} if choice.get("finish_reason") else {"prompt_tokens": 0})
        return Reply(
            text,
            ending,
            tuple(tool_call(each.get("name"), each.get("arguments")) for each in functions),
            string(body.get("model")),
            *_tokens(usage),
            reasoning=string(message.get("reasoning")) or string(message.get("reasoning_content")),
        )

    def adapt(self, call: Call, settings: ProviderSettings, error: ProviderError) -> dict[str, Any]:
        sent_older = settings.max_tokens_field is None and _cap_field(call.model, settings) == "max_tokens"
        if sent_older and "use 'max_completion_tokens'" in error.words:
            return {"max_tokens_field": "max_completion_tokens"}
        if settings.alternating_roles is None and _ROLE_ORDER.search(error.words):
            turns = system_and_turns(call.request)[1]
            if alternating(turns) != turns:
                return {"alternating_roles": True}
        return {}


@lru_cache(maxsize=256)
def openai_url(base_url: str, route: str, api_version: str | None = None) -> str:
    """The address of a route such as "/chat/completions", however much of it `base_url` spells out."""
    parts = urlsplit(base_url)
    path, query = parts.path.rstrip("/"), parts.query
    if path in ("", "/openai") and is_azure(base_url):
        path = "/openai/v1"
    path = (path or "/v1").removesuffix("/chat/completions") + route
    if api_version and "api-version=" not in query:
        query = "&".join(filter(None, [query, f"api-version={api_version}"]))
    return urlunsplit((parts.scheme, parts.netloc, path, query, ""))


def keeps_system_messages(model: Model, settings: ProviderSettings) -> bool:
    """Some servers, such as Gemini's, keep only the last one, and so drop the instructions under test."""
    keeps = settings.later_system_messages
    return is_openai(model.base_url) if keeps is None else keeps


def _cap_field(model: Model, settings: ProviderSettings) -> str:
    # Ollama silently drops the newer field, and OpenAI's reasoning models refuse the older.
    return settings.max_tokens_field or (
        "max_completion_tokens" if is_openai(model.base_url) else "max_tokens"
    )


@lru_cache(maxsize=256)
def is_openai(base_url: str) -> bool:
    """Whether OpenAI or Azure runs the server, and not one that only follows their API."""
    return f".{urlsplit(base_url).hostname}".endswith(".api.openai.com") or is_azure(base_url)


def _content(message: dict[str, Any]) -> tuple[str, str]:
    content, refusal = message.get("content"), string(message.get("refusal"))
    if isinstance(content, list):
        blocks = [{"text": block} if isinstance(block, str) else block for block in content]
        return blocks_of(blocks, "text"), refusal or blocks_of(blocks, "refusal")
    if content is not None and not isinstance(content, str):
        raise malformed("The message's content is neither text nor a list of blocks.")
    return content or "", refusal


def _tokens(usage: dict[str, Any]) -> tuple[int | None, int | None]:
    read = count(usage, "prompt_tokens", "input_tokens")
    written = count(usage, "completion_tokens", "output_tokens")
    total = count(usage, "total_tokens")
    if read and total and total - read > (written or 0):
        # Some servers leave reasoning out of the completion, but bill it.
        written = total - read
    return read, written
