"""One request and its response, without the network between them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from evalfarm_core.episodes import likely_tokens, tokens_in
from evalfarm_core.model.conversations import ToolCall
from evalfarm_core.model.roles import Role
from evalfarm_core.prompts.requests import utf8_length
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.settings.schema import Settings
from evalfarm_worker.outcomes import FREE, PERHAPS_BILLED, Bill, NoResult
from evalfarm_worker.providers.calls import Call, Reply, Response, malformed
from evalfarm_worker.providers.capabilities import Capabilities
from evalfarm_worker.providers.endpoints import endpoint_of
from evalfarm_worker.providers.failures import OUTCOMES, ProviderError
from evalfarm_worker.providers.registry import provider_for
from evalfarm_worker.redaction import Scrubber

_DETAIL_CHARACTERS = 2000
_WITHHELD = "No key was sent: the worker's settings have no provider of this name at the run's address. "
_NO_KEY = Scrubber()


@dataclass(slots=True)
class Receipt:
    """Filled in as a call goes on, so that what it cost is known however the job ends."""

    bill: Bill = FREE
    seconds: float = 0
    limits: Limits | None = None
    scrubber: Scrubber = _NO_KEY
    reply: str = ""


class Exchange:
    """Builds a call's body and reads its response, whether that comes live or from a batch's results.

    Every method may raise `NoResult`. Neither that nor a reply ever holds the key.
    """

    def __init__(
        self, call: Call, role: Role, settings: Settings, capabilities: Capabilities | None = None
    ) -> None:
        self.call, self.role = call, role
        self.provider = provider_for(call.model.api)
        self.endpoint = endpoint_of(call.model, role, settings)
        self._capabilities = capabilities or Capabilities()
        self._settings = self._capabilities.apply(call.model, self.endpoint.settings)

    def body(self) -> dict[str, Any]:
        return self.provider.body(self.call, self._settings)

    def read(self, response: Response, receipt: Receipt) -> Reply:
        with self.recording_failure(receipt):
            error = self.provider.error(response)
            receipt.limits = self.provider.limits(response, error)
            reply = self._reply_in(error, response) if error else self._reply(response)
        reply = _scrubbed(reply, self.call, receipt.scrubber)
        receipt.bill, receipt.reply = _bill(self.call, reply), reply.text
        return reply

    @contextmanager
    def recording_failure(self, receipt: Receipt) -> Iterator[None]:
        """Puts the bill of a `NoResult` on the receipt, and takes the key out of its detail."""
        receipt.scrubber, receipt.bill = self.endpoint.scrubber, PERHAPS_BILLED
        try:
            yield
        except NoResult as failure:
            receipt.bill = failure.bill
            failure.detail = receipt.scrubber.error(failure.detail)[:_DETAIL_CHARACTERS]
            raise

    def _reply(self, response: Response) -> Reply:
        try:
            if not isinstance(response.body, dict):
                raise malformed("The response is not a JSON object.")
            reply = self.provider.reply(response.body)
        except NoResult as failure:
            failure.detail += f" {_describe(response)}"
            raise
        self._capabilities.accepted(self.call, self._settings)
        return reply

    def _reply_in(self, error: ProviderError, response: Response) -> Reply:
        """Raises `NoResult` unless the error is really the actor's behaviour."""
        code, detail = error.code, _describe(response)
        if code == "request_filtered" and self.role == "actor":
            # Asking again would score a candidate on its good draws only.
            return Reply("", "filtered")
        if code in ("request_refused", "server_error") and self._capabilities.learn(
            self.provider, self.call, self._settings, error
        ):
            raise NoResult("returned", "request_adapted", detail)
        if code == "bad_credentials" and not self.endpoint.configured:
            detail = _WITHHELD + detail
        # A gateway that gave up cannot know whether the model behind it went on.
        gave_up = response.status < 300 or response.status in (408, 502, 504, 524)
        outcome = OUTCOMES[code]
        raise NoResult(outcome, code, detail, PERHAPS_BILLED if outcome == "fault" and gave_up else FREE)


def _describe(response: Response) -> str:
    """JSON is written out afresh, so that no escape of the server's choosing hides a key."""
    headers, body = response.headers, response.body
    words = [f"HTTP {response.status}"]
    if request_id := headers.get("x-request-id") or headers.get("request-id"):
        words.append(f"(request {request_id})")
    if 300 <= response.status < 400:
        words.append(f"to {headers.get('location')}; redirects are not followed, so correct base_url")
    return f"{' '.join(words)}: {body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)}"


def _scrubbed(reply: Reply, call: Call, scrubber: Scrubber) -> Reply:
    return reply._replace(
        text=scrubber.reply(reply.text),
        reasoning=scrubber.reply(reply.reasoning),
        served_model=scrubber.reply(reply.served_model or call.model.name)[:256],
        tool_calls=tuple(ToolCall(**scrubber.value(dict(each))) for each in reply.tool_calls),
    )


def _bill(call: Call, reply: Reply) -> Bill:
    written = reply.output_tokens
    if written is None:
        texts = (reply.text, reply.reasoning, *(each.arguments for each in reply.tool_calls))
        written, cap = tokens_in(sum(map(utf8_length, texts))), call.model.max_tokens
        written = cap if cap and (reply.ending == "cut_off" or written > cap) else written
    return Bill("yes", reply.input_tokens or likely_tokens(call.request, call.model), written)
