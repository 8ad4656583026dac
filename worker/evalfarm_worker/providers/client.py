"""Makes one call, and says what came of it in the farm's terms."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from typing import Any

from evalfarm_core.model.conversations import ToolCall
from evalfarm_core.model.episodes import likely_tokens, tokens_in
from evalfarm_core.model.roles import Api, Role
from evalfarm_core.prompts.requests import utf8_length
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.settings.schema import RoleSettings, Settings
from evalfarm_worker.outcomes import FREE, PERHAPS_BILLED, Bill, NoResult
from evalfarm_worker.providers.anthropic import ANTHROPIC
from evalfarm_worker.providers.application import APPLICATION
from evalfarm_worker.providers.calls import Call, Dialect, Manner, Reply, malformed
from evalfarm_worker.providers.capabilities import Manners
from evalfarm_worker.providers.endpoints import Endpoint, endpoint_of
from evalfarm_worker.providers.failures import FILTERED, ProviderError, classify, error_in
from evalfarm_worker.providers.http import Response, Wire
from evalfarm_worker.providers.limits import limits_in
from evalfarm_worker.providers.openai import OPENAI
from evalfarm_worker.redaction import Scrubber

_DIALECTS: dict[Api, Dialect] = {"openai": OPENAI, "anthropic": ANTHROPIC, "http": APPLICATION}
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


class Client:
    """Belongs to one event loop."""

    def __init__(self) -> None:
        self._wire = Wire()
        self._manners = Manners()

    async def call(self, call: Call, role: Role, settings: Settings, receipt: Receipt) -> Reply:
        """Raises `NoResult` if there is no reply. Neither holds the key."""
        endpoint = endpoint_of(call.model, settings)
        section = settings.section(role)
        seconds = section.timeout if section else RoleSettings.model_fields["timeout"].default
        receipt.scrubber, receipt.bill, started = endpoint.scrubber, PERHAPS_BILLED, time.monotonic()
        try:
            reply = _scrubbed(await self._exchange(call, endpoint, seconds, receipt), call, endpoint.scrubber)
        except NoResult as failure:
            receipt.bill = failure.bill
            failure.detail = endpoint.scrubber.error(failure.detail)[:_DETAIL_CHARACTERS]
            if failure.code != FILTERED or role != "actor":
                raise
            # Asking again would score a candidate on its good draws only.
            reply = Reply("", "filtered")
        finally:
            receipt.seconds = round(time.monotonic() - started, 4)
        receipt.bill, receipt.reply = _bill(call, reply), reply.text
        return reply

    async def close(self) -> None:
        await self._wire.close()

    async def _exchange(self, call: Call, endpoint: Endpoint, seconds: float, receipt: Receipt) -> Reply:
        dialect, manner = _DIALECTS[call.model.api], self._manners.of(call, endpoint)
        content = json.dumps(dialect.body(call, manner), ensure_ascii=False, default=str).encode()
        response = await self._wire.post(endpoint.url, endpoint.headers, content, seconds)
        body = _decoded(response.content)
        error = error_in(response.status, body)
        receipt.limits = limits_in(response.headers, error.fields if error else None)
        if error:
            raise self._failure(call, endpoint, manner, response, body, error)
        try:
            if not isinstance(body, dict):
                raise malformed("The response is not a JSON object.")
            reply = dialect.reply(body)
        except NoResult as failure:
            failure.detail += f" {_account(response, body)}"
            raise
        self._manners.accepted(call, manner)
        return reply

    def _failure(
        self,
        call: Call,
        endpoint: Endpoint,
        manner: Manner,
        response: Response,
        body: Any,
        error: ProviderError,
    ) -> NoResult:
        outcome, code = classify(error)
        detail = _account(response, body)
        if code in ("request_refused", "server_error") and self._manners.learn(call, endpoint, manner, error):
            return NoResult("returned", "request_adapted", detail)
        if code == "request_refused" and response.headers.get("x-should-retry") == "true":
            outcome, code = "fault", "server_error"
        if code == "bad_credentials" and endpoint.key_withheld:
            detail = _WITHHELD + detail
        # A gateway that gave up cannot know whether the model behind it went on.
        unsure = outcome == "fault" and (response.status < 300 or response.status in (408, 502, 504, 524))
        return NoResult(outcome, code, detail, PERHAPS_BILLED if unsure else FREE)


def _decoded(content: bytes) -> Any:
    text = content.decode(errors="replace").removeprefix("\ufeff")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _account(response: Response, body: Any) -> str:
    """JSON is written out afresh, so that no escape of the server's choosing hides a key."""
    headers = response.headers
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
