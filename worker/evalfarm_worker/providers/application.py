"""The user's own application as the actor. docs/providers.md describes the exchange."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from evalfarm_core.model.apis import BUILT_IN
from evalfarm_core.prompts.messages import Line
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import (
    Call,
    Reply,
    Response,
    arguments_of,
    count,
    malformed,
    mapping,
    string,
    tool_call,
)
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.http import Http
from evalfarm_worker.providers.openai import content_of
from evalfarm_worker.providers.provider import HttpProvider


class Application(HttpProvider):
    traits = BUILT_IN["http"]

    def body(self, call: Call, settings: ProviderSettings) -> dict[str, Any]:
        model, request = call.model, call.request
        sampling = {"max_tokens": model.max_tokens, "temperature": model.temperature}
        body = {
            "conversation_id": call.conversation_id,
            "model": model.name,
            "instructions": request.system,
            "messages": [message for line in request.messages for message in _messages(line)],
            "options": {name: value for name, value in sampling.items() if value is not None} | model.options,
        }
        return body | {"tools": [tool._asdict() for tool in request.tools]} if request.tools else body

    async def send(self, body: dict[str, Any], endpoint: Endpoint, http: Http) -> Response:
        started, deployed = endpoint.model.version, endpoint.settings.version
        if started and deployed and started != deployed:
            detail = f"The run was started with version {started}, and the settings now name {deployed}."
            raise NoResult("blocked", "version_changed", detail)
        return await super().send(body, endpoint, http)

    def reply(self, body: dict[str, Any]) -> Reply:
        text, calls = body.get("reply"), body.get("tool_calls") or []
        if not isinstance(calls, list) or not (isinstance(text, str) or (text is None and calls)):
            raise malformed('The application must answer {"reply": "text"}, with any "tool_calls" as a list.')
        usage = mapping(body.get("usage"))
        return Reply(
            text or "",
            "complete",
            tuple(
                tool_call(each.get("name"), each.get("arguments"), each.get("result"), id=each.get("id"))
                for each in map(mapping, calls)
            ),
            string(body.get("model")),
            count(usage, "input_tokens"),
            count(usage, "output_tokens"),
            cached_tokens=count(usage, "cached_tokens") or 0,
        )


def _messages(line: Line) -> Iterator[dict[str, Any]]:
    message = {"role": line.role, "content": content_of(line)}
    calls = [
        {"id": each.id, "name": each.name, "arguments": arguments_of(each) or {}} for each in line.tool_calls
    ]
    yield message | {"tool_calls": calls} if calls else message
    for each in line.tool_calls:
        yield {"role": "tool", "tool_call_id": each.id, "name": each.name, "content": each.result}
