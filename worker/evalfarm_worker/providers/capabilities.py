"""What each server has shown that it will not accept, kept as settings that the user left unset."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

from evalfarm_core.model.roles import Model
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.providers.failures import ProviderError
from evalfarm_worker.providers.provider import Provider

_SCHEMA_FIELD = re.compile(r"response.?format|json.?schema|output_config|text\.format|structured.output")
_UNSUPPORTED = re.compile(r"unsupported|not support|unavailable|unknown|unrecogni[sz]ed|not permitted")

Key = tuple[object, ...]


class Capabilities:
    def __init__(self) -> None:
        self._learned: defaultdict[Key, dict[str, Any]] = defaultdict(dict)
        self._give_reasons: set[tuple[str, str]] = set()

    def apply(self, call: Call, settings: ProviderSettings) -> ProviderSettings:
        """The settings that this call's request is built with."""
        learned = self._learned.get(key_of(call.model), {})
        changes = {name: value for name, value in learned.items() if getattr(settings, name) is None}
        if call.structured is not None:
            changes["structured_output"] = call.structured
        return settings.model_copy(update=changes) if changes else settings

    def takes_schema(self, model: Model) -> bool | None:
        """None until the server has shown it."""
        return self._learned.get(key_of(model), {}).get("structured_output")

    def note_schema(self, model: Model, *, taken: bool) -> None:
        """One answered call with a schema outweighs any refusal."""
        if taken or self.takes_schema(model) is None:
            self._learned[key_of(model)]["structured_output"] = taken

    def note_system_messages(self, model: Model, *, reads_all: bool) -> None:
        self._learned[key_of(model)]["later_system_messages"] = reads_all

    def was_broken_off(self, model: Model, reply: Reply) -> bool:
        """A gateway whose upstream broke off may pass on the text so far, with no reason for its end.

        Some servers never give one, or none with a tool call.
        """
        server = model.base_url, model.name
        if reply.gives_reason:
            self._give_reasons.add(server)
        return not (reply.gives_reason or reply.tool_calls) and server in self._give_reasons

    def learn(self, provider: Provider, call: Call, settings: ProviderSettings, error: ProviderError) -> bool:
        """Whether the server's words refuse the form of this request, so that the next try will differ."""
        if changes := provider.adapt(call, settings, error):
            self._learned[key_of(call.model)] |= changes
            return True
        undecided = call.request.shape and settings.structured_output is None
        if undecided and _SCHEMA_FIELD.search(error.words) and _UNSUPPORTED.search(error.words):
            self.note_schema(call.model, taken=False)
            return not self.takes_schema(call.model)
        return False


def key_of(model: Model) -> Key:
    # A refusal that was really of a sampling setting must not outlive that setting.
    return model.base_url, model.name, model.max_tokens, model.temperature, str(model.options)
