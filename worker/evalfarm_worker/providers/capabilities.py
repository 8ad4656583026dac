"""What each server has shown that it will not accept, kept as settings that the user left unset."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

from evalfarm_core.model.roles import Model
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.calls import Call
from evalfarm_worker.providers.failures import ProviderError
from evalfarm_worker.providers.provider import Provider

_SCHEMA = re.compile(r"response.?format|json.?schema|output_config|structured.output|grammar|guided")


class Capabilities:
    def __init__(self) -> None:
        self._learned: defaultdict[tuple[object, ...], dict[str, Any]] = defaultdict(dict)
        self._schema_accepted: set[tuple[object, ...]] = set()

    def apply(self, model: Model, settings: ProviderSettings) -> ProviderSettings:
        learned = self._learned.get(_key(model), {})
        unset = {name: value for name, value in learned.items() if getattr(settings, name) is None}
        return settings.model_copy(update=unset) if unset else settings

    def accepted(self, call: Call, settings: ProviderSettings) -> None:
        if call.request.shape and settings.structured_output is not False:
            self._schema_accepted.add(_key(call.model))

    def learn(self, provider: Provider, call: Call, settings: ProviderSettings, error: ProviderError) -> bool:
        """Whether the server refused the form of this request, so that the next try will differ."""
        key, changes = _key(call.model), provider.adapt(call, settings, error)
        if not changes and call.request.shape and settings.structured_output is None:
            # Not every server names the field that it refuses, so until one call with a schema has
            # been answered, any refusal may be of that.
            unexplained = error.status in (400, 415, 422, 501) and key not in self._schema_accepted
            if unexplained or _SCHEMA.search(error.words):
                changes = {"structured_output": False}
        self._learned[key] |= changes
        return bool(changes)


def _key(model: Model) -> tuple[object, ...]:
    # A refusal that was really of a sampling setting must not outlive that setting.
    return model.base_url, model.name, model.max_tokens, model.temperature, str(model.options)
