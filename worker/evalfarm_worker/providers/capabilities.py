"""What each server has shown that it will not take, so that the next request is put another way."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass

from evalfarm_worker.providers.calls import Call, Manner, string
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.failures import ProviderError
from evalfarm_worker.providers.turns import alternating, system_and_turns

_SCHEMA = re.compile(r"response.?format|json.?schema|output_config|structured.output|grammar|guided")
_ROLES = re.compile(
    r"must alternate|should alternate|successive|consecutive|system message must|unexpected role"
    r"|first (non-system )?message|must start with"
)


@dataclass
class _Known:
    structured: bool | None = None
    cap_field: str | None = None
    alternating: bool = False


class Manners:
    """Each lesson is learned once and never unlearned, so a job cannot come back for ever."""

    def __init__(self) -> None:
        self._known: defaultdict[tuple[object, ...], _Known] = defaultdict(_Known)

    def of(self, call: Call, endpoint: Endpoint) -> Manner:
        known, wanted = self._about(call), endpoint.structured_output
        structured = known.structured is not False if wanted is None else wanted
        return Manner(
            structured=structured and call.request.shape is not None,
            cap_field=endpoint.cap_field or known.cap_field or endpoint.usual_cap_field,
            alternating=known.alternating,
        )

    def accepted(self, call: Call, manner: Manner) -> None:
        if manner.structured and (known := self._about(call)).structured is None:
            known.structured = True

    def learn(self, call: Call, endpoint: Endpoint, manner: Manner, error: ProviderError) -> bool:
        """Whether the refusal was of the manner that this call used, and the next try will differ."""
        known = self._about(call)
        words = f"{error.message} {string(error.fields.get('param'))}"
        if call.model.api == "openai":
            usual = endpoint.cap_field is None and manner.cap_field == endpoint.usual_cap_field
            if usual and manner.cap_field == "max_tokens" and "use 'max_completion_tokens'" in words:
                known.cap_field = "max_completion_tokens"
                return True
            if not manner.alternating and _ROLES.search(words) and _is_irregular(call):
                known.alternating = True
                return True
        if manner.structured and endpoint.structured_output is None:
            # Not every server names the field that it refuses, so until one call with a schema has
            # been answered, any refusal may be of that.
            unexplained = error.status in (400, 415, 422, 501) and known.structured is not True
            if unexplained or _SCHEMA.search(words):
                known.structured = False
                return True
        return False

    def _about(self, call: Call) -> _Known:
        # A refusal that was really of a setting must not outlive that setting.
        model = call.model
        return self._known[
            model.base_url, model.name, model.max_tokens, model.temperature, str(model.options)
        ]


def _is_irregular(call: Call) -> bool:
    turns = system_and_turns(call.request)[1]
    return alternating(turns) != turns
