"""Chat completions, as OpenAI and the servers that follow it speak them."""

from __future__ import annotations

from typing import Any

from evalfarm_core.prompts.requests import Line
from evalfarm_worker.providers.calls import (
    Call,
    Dialect,
    Ending,
    Manner,
    Reply,
    blocks_of,
    count,
    malformed,
    mapping,
    sequence,
    string,
    tool_call,
)
from evalfarm_worker.providers.turns import alternating, as_messages, system_and_turns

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


def _body(call: Call, manner: Manner) -> dict[str, Any]:
    model, shape = call.model, call.request.shape
    system, turns = system_and_turns(call.request)
    if manner.alternating:
        turns = alternating(turns)
    if system:
        turns.insert(0, Line("system", system))
    body: dict[str, Any] = {"model": model.name, "messages": as_messages(turns)}
    if model.max_tokens is not None:
        body[manner.cap_field] = model.max_tokens
    if model.temperature is not None:
        body["temperature"] = model.temperature
    if shape and manner.structured:
        schema = {"name": shape.name, "schema": shape.schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | model.options


def _reply(body: dict[str, Any]) -> Reply:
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
    return Reply(
        text,
        ending,
        tuple(tool_call(each.get("name"), each.get("arguments")) for each in functions),
        string(body.get("model")),
        *_tokens(mapping(body.get("usage"))),
        reasoning=string(message.get("reasoning")) or string(message.get("reasoning_content")),
    )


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


OPENAI = Dialect(_body, _reply)
