"""OpenAI's Responses API, without stored state: each request carries the whole conversation."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from evalfarm_core.model.apis import BUILT_IN
from evalfarm_core.prompts.messages import Line, Picture
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.caching import is_long_enough, system_blocks, takes_marks
from evalfarm_worker.providers.calls import (
    Call,
    Ending,
    Reply,
    as_text,
    blocks_of,
    malformed,
    mapping,
    sequence,
    string,
    tool_call,
    with_tools,
)
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.failures import ProviderError
from evalfarm_worker.providers.openai import (
    MARK,
    ONLY_OUR_MARKS,
    adapted,
    fitted,
    is_openai,
    openai_url,
    returned_arguments,
    token_counts,
)
from evalfarm_worker.providers.provider import HttpProvider
from evalfarm_worker.providers.turns import visible_parts

_OURS = ("input", "instructions", "max_output_tokens")


class Responses(HttpProvider):
    traits = BUILT_IN["openai-responses"]

    def url(self, endpoint: Endpoint) -> str:
        return openai_url(endpoint.model.base_url, "/responses", endpoint.settings.api_version)

    def body(self, call: Call, settings: ProviderSettings) -> dict[str, Any]:
        model, request = call.model, call.request
        system, turns = fitted(call, settings)
        items = [item for line in turns for item in _items(line, phases=is_openai(model.base_url))]
        # Unless it is told not to, the server keeps each exchange for 30 days, a holdout's included.
        body: dict[str, Any] = {"model": model.name, "input": items, "stream": False, "store": False}
        marks = takes_marks(call, settings)
        if system and marks:
            # `instructions` cannot carry a mark. Short instructions go the same way, so both arms are alike.
            items.insert(0, _message("system", system_blocks(system, call, "input_text", MARK)))
        elif system:
            body["instructions"] = system
        if marks and is_long_enough(call):
            body |= ONLY_OUR_MARKS
        sampling = {"max_output_tokens": model.max_tokens, "temperature": model.temperature}
        body |= {name: value for name, value in sampling.items() if value is not None}
        # Options never replace the conversation, the instructions under test or the cap.
        body = body | model.options | {name: body[name] for name in _OURS if name in body}
        if request.shape and settings.structured_output is not False:
            wanted = {
                "type": "json_schema",
                "name": request.shape.name,
                "schema": request.shape.schema,
                "strict": True,
            }
            body["text"] = {"format": wanted} | mapping(body.get("text"))
        # Left unset, `strict` is true here, and rewrites a schema's optional arguments as required.
        return with_tools(
            body, [{"type": "function", **tool._asdict(), "strict": False} for tool in request.tools]
        )

    def reply(self, body: dict[str, Any]) -> Reply:
        if not isinstance(body.get("output"), list):
            raise malformed("The response has no list of output items.")
        output = [mapping(item) for item in body["output"]]
        messages = _of_type(output, "message")
        # Commentary is what the model says along the way. It is the reply only where there is no other.
        answers = [each for each in messages if each.get("phase") != "commentary"] or messages
        text = "\n\n".join(filter(None, (_text_of(each.get("content"), "output_text") for each in answers)))
        refusal = "".join(blocks_of(sequence(each.get("content")), "refusal") for each in messages)
        calls = tuple(
            tool_call(each.get("name"), each.get("arguments"), id=each.get("call_id"))
            for each in _of_type(output, "function_call")
        )
        return Reply(
            text or refusal,
            _ending(body, refused=bool(refusal)),
            calls,
            string(body.get("model")),
            reasoning="".join(
                _text_of(each.get("content"), "reasoning_text") for each in _of_type(output, "reasoning")
            ),
            raw=as_text(output) if calls else "",
            **token_counts(mapping(body.get("usage"))),
        )

    def adapt(self, call: Call, settings: ProviderSettings, error: ProviderError) -> dict[str, Any]:
        return adapted(call, settings, error)


def _items(line: Line, *, phases: bool) -> Iterator[dict[str, Any]]:
    if not line.tool_calls:
        content = [_part(part) for part in visible_parts(line)] if line.images else line.content
        phase = {"phase": "final_answer"} if phases and line.role == "assistant" else {}
        yield _message(line.role, content) | phase
        return
    calls = iter(line.tool_calls)
    said = [_message("assistant", line.content)] if line.content.strip() else []
    rebuilt = [*said, *({"type": "function_call", "name": each.name} for each in line.tool_calls)]
    # Reasoning items go back whole, in their place among the calls.
    for item in json.loads(line.raw) if line.raw else rebuilt:
        if item.get("type") == "function_call":
            call = next(calls)
            item |= {"call_id": call.id, "arguments": returned_arguments(call)}
        yield item
    for call in line.tool_calls:
        yield {"type": "function_call_output", "call_id": call.id, "output": call.result}


def _message(role: str, content: str | list[dict[str, Any]]) -> dict[str, Any]:
    # OpenAI assumes the type, but llama.cpp refuses an assistant's message without it.
    return {"type": "message", "role": role, "content": content}


def _part(part: str | Picture) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.url, "detail": "auto"}


def _of_type(items: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [item for item in items if item.get("type") == kind]


def _text_of(content: Any, kind: str) -> str:
    parts = _of_type([mapping(part) for part in sequence(content)], kind)
    return string(content) or "".join(string(part.get("text")) for part in parts)


def _ending(body: dict[str, Any], *, refused: bool) -> Ending:
    status = body.get("status") or "completed"
    if status == "incomplete":
        filtered = mapping(body.get("incomplete_details")).get("reason") == "content_filter"
        return "filtered" if filtered else "cut_off"
    if status != "completed":
        return "spoiled"
    return "refused" if refused else "complete"
