"""The user's own application as the actor. docs/providers.md describes the exchange."""

from __future__ import annotations

from typing import Any

from evalfarm_core.model.apis import BUILT_IN
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.calls import Call, Reply, count, malformed, mapping, string, tool_call
from evalfarm_worker.providers.provider import HttpProvider
from evalfarm_worker.providers.turns import as_messages


class Application(HttpProvider):
    traits = BUILT_IN["http"]

    def body(self, call: Call, settings: ProviderSettings) -> dict[str, Any]:
        model = call.model
        sampling = {"max_tokens": model.max_tokens, "temperature": model.temperature}
        return {
            "conversation_id": call.conversation_id,
            "model": model.name,
            "instructions": call.request.system,
            "messages": as_messages(call.request.messages),
            "options": {name: value for name, value in sampling.items() if value is not None} | model.options,
        }

    def reply(self, body: dict[str, Any]) -> Reply:
        text, calls = body.get("reply"), body.get("tool_calls") or []
        if not isinstance(text, str) or not isinstance(calls, list):
            raise malformed('The application must answer {"reply": "text"}, with any "tool_calls" as a list.')
        usage = mapping(body.get("usage"))
        return Reply(
            text,
            "complete",
            tuple(
                tool_call(each.get("name"), each.get("arguments"), each.get("result"))
                for each in map(mapping, calls)
            ),
            string(body.get("model")),
            count(usage, "input_tokens"),
            count(usage, "output_tokens"),
        )
