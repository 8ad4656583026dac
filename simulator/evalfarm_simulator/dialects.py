"""The three APIs on the wire: what each accepts, and the shape of its answers, errors and headers."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from evalfarm_simulator.behaviour import MODELS, Api, Call, role_of
from evalfarm_simulator.conversation import (
    Conversation,
    Refusal,
    read_chat,
    read_messages,
    read_responses,
    signature_of,
)
from evalfarm_simulator.limits import LimitState


@dataclass(frozen=True, slots=True)
class Completion:
    model: str
    text: str
    finish_reason: str
    input_tokens: int
    """Cached or not."""
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    tool_calls: Sequence[tuple[str, str, dict[str, Any]]] = ()
    """Each one's id, name and arguments."""

    @property
    def signature(self) -> str:
        return signature_of(self.tool_calls[0][0])

    @property
    def cache_details(self) -> dict[str, int]:
        return {"cached_tokens": self.cached_tokens, "cache_write_tokens": self.cache_write_tokens}


class Dialect(Protocol):
    api: Api
    request_id_header: str

    def read(self, body: dict[str, Any], headers: Mapping[str, str]) -> Conversation:
        """Raises `Refusal` for what this API refuses."""

    def caches_unmarked(self, body: dict[str, Any]) -> bool:
        """Whether it caches the instructions of a request that has no mark."""

    def charge(self, input_tokens: int, cached_tokens: int, max_tokens: int | None) -> int:
        """What a call counts against the token limit."""

    def answer(self, completion: Completion, request_id: str) -> dict[str, Any]: ...

    def error(self, status: int, code: str | None, message: str, request_id: str) -> dict[str, Any]: ...

    def limit_headers(self, allowances: Sequence[LimitState]) -> dict[str, str]: ...


class OpenAI:
    api: Api = "openai"
    request_id_header = "x-request-id"

    def read(self, body: dict[str, Any], headers: Mapping[str, str]) -> Conversation:
        if body.get("max_tokens") is not None and body.get("max_completion_tokens") is not None:
            raise Refusal("Set 'max_tokens' or 'max_completion_tokens', not both.")
        return read_chat(body)

    def caches_unmarked(self, body: dict[str, Any]) -> bool:
        return bool(body.get("prompt_cache_options", {}).get("mode") != "explicit")

    def charge(self, input_tokens: int, cached_tokens: int, max_tokens: int | None) -> int:
        return max(input_tokens, max_tokens or 0)

    def answer(self, completion: Completion, request_id: str) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": completion.text, "refusal": None}
        if completion.tool_calls:
            message["content"] = completion.text or None
            message["reasoning_details"] = [{"type": "reasoning.encrypted", "data": completion.signature}]
            message["tool_calls"] = [
                {
                    "id": call_id,
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(given)},
                }
                for call_id, name, given in completion.tool_calls
            ]
        return {
            "id": f"chatcmpl-{request_id}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": completion.model,
            "choices": [
                {"index": 0, "message": message, "logprobs": None, "finish_reason": completion.finish_reason}
            ],
            "usage": {
                "prompt_tokens": completion.input_tokens,
                "completion_tokens": completion.output_tokens,
                "total_tokens": completion.input_tokens + completion.output_tokens,
                "prompt_tokens_details": completion.cache_details,
            },
        }

    def error(self, status: int, code: str | None, message: str, request_id: str) -> dict[str, Any]:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        if status == 429:
            kind = code if code == "insufficient_quota" else "rate_limit_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def limit_headers(self, allowances: Sequence[LimitState]) -> dict[str, str]:
        headers = {}
        for each in allowances:
            headers[f"x-ratelimit-limit-{each.unit}"] = str(math.ceil(each.per_minute))
            headers[f"x-ratelimit-remaining-{each.unit}"] = str(each.remaining)
            headers[f"x-ratelimit-reset-{each.unit}"] = duration(each.seconds_to_full)
        if wait := max((each.wait for each in allowances), default=0):
            headers["retry-after-ms"] = str(math.ceil(wait * 1000))
            headers["retry-after"] = str(math.ceil(wait))
        return headers


class Responses(OpenAI):
    api: Api = "openai-responses"

    _INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}

    def read(self, body: dict[str, Any], headers: Mapping[str, str]) -> Conversation:
        if unknown := sorted(body.keys() & {"messages", "max_tokens", "response_format", "reasoning_effort"}):
            raise Refusal(f"Unsupported parameter: '{unknown[0]}'.", code="unsupported_parameter")
        return read_responses(body)

    def answer(self, completion: Completion, request_id: str) -> dict[str, Any]:
        output: list[dict[str, Any]] = []
        if completion.tool_calls:
            output.append(
                {
                    "type": "reasoning",
                    "id": f"rs_{request_id}",
                    "summary": [],
                    "encrypted_content": completion.signature,
                }
            )
        if completion.text:
            output.append(
                {
                    "type": "message",
                    "id": f"msg_{request_id}",
                    "role": "assistant",
                    "status": "completed",
                    "phase": "commentary" if completion.tool_calls else "final_answer",
                    "content": [{"type": "output_text", "text": completion.text, "annotations": []}],
                }
            )
        output += [
            {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(given)}
            for call_id, name, given in completion.tool_calls
        ]
        reason = self._INCOMPLETE.get(completion.finish_reason)
        return {
            "id": f"resp_{request_id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": completion.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": completion.input_tokens,
                "input_tokens_details": completion.cache_details,
                "output_tokens": completion.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": completion.input_tokens + completion.output_tokens,
            },
        }


class Anthropic:
    api: Api = "anthropic"
    request_id_header = "request-id"

    _STOP_REASONS = {
        "stop": "end_turn",
        "length": "max_tokens",
        "content_filter": "refusal",
        "tool_calls": "tool_use",
    }
    _ERROR_TYPES = {
        401: "authentication_error",
        402: "billing_error",
        403: "permission_error",
        404: "not_found_error",
        413: "request_too_large",
        429: "rate_limit_error",
        504: "timeout_error",
        529: "overloaded_error",
    }

    def read(self, body: dict[str, Any], headers: Mapping[str, str]) -> Conversation:
        version = headers.get("anthropic-version")
        if version not in ("2023-06-01", "2026-10-21"):
            raise Refusal("anthropic-version: the header must be 2023-06-01 or 2026-10-21")
        if body.get("max_tokens") is None:
            raise Refusal("max_tokens: Field required")
        if version == "2026-10-21" and (sampling := sorted(body.keys() & {"temperature", "top_p", "top_k"})):
            raise Refusal(f"{sampling[0]}: not supported under anthropic-version {version}")
        if body["messages"][-1]["role"] == "assistant":
            raise Refusal("messages: the conversation must end with a user message")
        return read_messages(body)

    def caches_unmarked(self, body: dict[str, Any]) -> bool:
        return False

    def charge(self, input_tokens: int, cached_tokens: int, max_tokens: int | None) -> int:
        return input_tokens - cached_tokens

    def answer(self, completion: Completion, request_id: str) -> dict[str, Any]:
        content: list[dict[str, Any]] = [{"type": "text", "text": completion.text}] if completion.text else []
        if completion.tool_calls:
            content.insert(
                0, {"type": "thinking", "thinking": "A tool can help.", "signature": completion.signature}
            )
        content += [
            {"type": "tool_use", "id": call_id, "name": name, "input": given}
            for call_id, name, given in completion.tool_calls
        ]
        return {
            "id": f"msg_{request_id}",
            "type": "message",
            "role": "assistant",
            "model": completion.model,
            "content": content,
            "stop_reason": self._STOP_REASONS.get(completion.finish_reason, completion.finish_reason),
            "stop_sequence": None,
            "usage": {
                "input_tokens": completion.input_tokens - sum(completion.cache_details.values()),
                "cache_creation_input_tokens": completion.cache_write_tokens,
                "cache_read_input_tokens": completion.cached_tokens,
                "output_tokens": completion.output_tokens,
            },
        }

    def error(self, status: int, code: str | None, message: str, request_id: str) -> dict[str, Any]:
        kind = self._ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        error: dict[str, Any] = {"type": kind, "message": message}
        if code in ("insufficient_quota", "enforced_spend_limit_reached"):
            error["details"] = {"error_code": "enforced_spend_limit_reached"}
        return {"type": "error", "error": error, "request_id": request_id}

    def limit_headers(self, allowances: Sequence[LimitState]) -> dict[str, str]:
        headers = {}
        for each in allowances:
            full = datetime.fromtimestamp(math.ceil(time.time() + each.seconds_to_full), UTC)
            remaining = each.remaining if each.unit == "requests" else round(each.remaining, -3)
            for name in ("requests",) if each.unit == "requests" else ("tokens", "input-tokens"):
                headers[f"anthropic-ratelimit-{name}-limit"] = str(math.ceil(each.per_minute))
                headers[f"anthropic-ratelimit-{name}-remaining"] = str(remaining)
                headers[f"anthropic-ratelimit-{name}-reset"] = f"{full:%Y-%m-%dT%H:%M:%SZ}"
        if wait := max((each.wait for each in allowances), default=0):
            headers["retry-after"] = str(math.ceil(wait))
        return headers


DIALECTS: dict[str, Dialect] = {
    "/v1/chat/completions": OpenAI(),
    "/v1/responses": Responses(),
    "/v1/messages": Anthropic(),
}
# Azure and Bedrock serve the same APIs below a prefix of their own.
_CLOUD_PREFIX = re.compile(r"^/(openai/deployments/[^/]+|(openai|anthropic)/v1)")


def dialect_at(path: str) -> Dialect | None:
    return DIALECTS.get(_CLOUD_PREFIX.sub("/v1", path))


def duration(seconds: float) -> str:
    """As OpenAI writes one: `644ms`, `41.724s`, `6m0s`."""
    milliseconds = math.ceil(seconds * 1000)
    if milliseconds < 1000:
        return f"{milliseconds}ms"
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes}m{rest / 1000:g}s" if minutes else f"{rest / 1000:g}s"


def read_call(dialect: Dialect, headers: Mapping[str, str], data: bytes) -> Call:
    """Raises `Refusal` unless the request is well formed and its model is served."""
    try:
        body = json.loads(data)
        model = body["model"]
        if (role := role_of(str(model))) is None:
            served = ", ".join(MODELS.values())
            raise Refusal(
                f"The model `{model}` does not exist. Served here: {served}.", 404, "model_not_found"
            )
        read = dialect.read(body, headers)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Refusal("The body must be JSON with a model, and messages with a role and content.") from None
    read.require_results()
    if not read.messages and not read.instructions:
        raise Refusal("Give at least one message.")
    if body.get("stream"):
        raise Refusal("The simulator does not stream.", code="unsupported_value")
    cap = body.get("max_output_tokens", body.get("max_completion_tokens", body.get("max_tokens")))
    if cap is not None and (type(cap) is not int or cap < 1):
        raise Refusal("The token cap must be a whole number, at least 1.")
    return Call(
        role,
        model,
        dialect.api,
        body,
        headers,
        "\n\n".join(read.instructions),
        tuple(read.messages),
        cap,
        tuple(read.tools),
        tuple(read.results),
        tuple(read.images),
        read.tool_text,
        read.marked,
    )
