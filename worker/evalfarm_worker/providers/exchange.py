"""One request and its response, without the network between them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from evalfarm_core.episodes import likely_tokens, tokens_in
from evalfarm_core.model.conversations import ToolCall
from evalfarm_core.model.roles import Role
from evalfarm_core.prompts.messages import utf8_length
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.settings.schema import Settings
from evalfarm_worker.outcomes import FREE, PERHAPS_BILLED, Bill, NoResult
from evalfarm_worker.providers.calls import Call, Reply, Response, malformed, string
from evalfarm_worker.providers.capabilities import Capabilities
from evalfarm_worker.providers.endpoints import endpoint_of
from evalfarm_worker.providers.failures import OUTCOMES, ProviderError
from evalfarm_worker.providers.openai import reads_every_system_message
from evalfarm_worker.providers.reasoning import without_opened_thinking
from evalfarm_worker.providers.registry import provider_for
from evalfarm_worker.redaction import Scrubber

_DETAIL_CHARACTERS = 2000
_WORDS_CHARACTERS = 400
# No tokenizer gets by with much less than a token for each of these: two East Asian characters, or a word
# of up to eight letters.
_WORD_PIECE = re.compile(r"[\u3040-\ud7a3]{1,2}|\w{1,8}")
_SMALLEST_CONTEXT = 256
_WITHHELD = "No key was sent: the worker's settings have no provider of this name at the run's address. "
_HOLLOW = "The reply is empty, and read no tokens."
_BROKEN_OFF = "The reply does not say why it ended, although this server's other replies do."
_NO_KEY = Scrubber()


@dataclass(slots=True)
class Receipt:
    """Filled in as a call goes on, so that what it cost is known however the job ends."""

    bill: Bill = FREE
    seconds: float = 0
    limits: Limits | None = None
    scrubber: Scrubber = _NO_KEY
    reply: str = ""
    served: str = ""
    """The name of the model that answered, as `served_as` counts it."""
    doubt: NoResult | None = None
    """What a reply that says nothing and read no tokens means, if every call gets the same."""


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
        self._settings = self._capabilities.apply(call, self.endpoint.settings)
        self._structured = self._settings.structured_output is not False if call.request.shape else None

    @property
    def schema_is_untried(self) -> bool:
        """Whether the request carries a schema that nothing has yet shown the server to accept."""
        return self.call.request.shape is not None and self._settings.structured_output is None

    @property
    def may_lose_instructions(self) -> bool:
        """Whether the body has a later system message, and the server is not yet known to read them all."""
        call, settings = self.call, self._settings
        if settings.later_system_messages is not None or all(
            line.role != "system" for line in call.request.messages
        ):
            return False
        cautious = settings.model_copy(update={"later_system_messages": False})
        is_unknown = reads_every_system_message(call.model) is None
        return is_unknown and self.body() != self.provider.body(call, cautious)

    def body(self) -> dict[str, Any]:
        request = self.call.request
        if self.provider.traits.text_only and (request.tools or request.image_count):
            raise NoResult("impossible", "not_supported", f'api = "{self.call.model.api}" carries only text.')
        return self.provider.body(self.call, self._settings)

    def read(self, response: Response, receipt: Receipt) -> Reply:
        with self.recording_failure(receipt):
            error = self.provider.error(response)
            receipt.limits = self.provider.limits(response, error)
            reply = self._reply_in(error, response) if error else self._reply(response)
            doubt = self._doubt(reply, error, response)
            if doubt and self.role != "actor" and not error:
                raise doubt
        receipt.doubt = doubt and _without_key(doubt, receipt.scrubber)
        reply = _scrubbed(reply, receipt.scrubber)
        receipt.bill, receipt.reply = _bill(self.call, reply), reply.text
        receipt.served = self.call.model.canonical(reply.served_model or "")
        return reply._replace(structured=self._structured, prompt_cut=_prompt_was_cut(self.call, reply))

    @contextmanager
    def recording_failure(self, receipt: Receipt) -> Iterator[None]:
        """Puts the bill of a `NoResult` on the receipt, and takes the key out of its detail."""
        receipt.scrubber, receipt.bill = self.endpoint.scrubber, PERHAPS_BILLED
        try:
            yield
        except NoResult as failure:
            receipt.bill = failure.bill
            _without_key(failure, receipt.scrubber)
            raise

    def _doubt(self, reply: Reply, error: ProviderError | None, response: Response) -> NoResult | None:
        if reply.input_tokens or reply.ending == "cut_off" or _says_something(reply):
            return None
        if error and error.code != "unreadable_reply":
            return NoResult("impossible", "request_filtered", _words(error) or _describe(response))
        if error or self.call.model.is_application:
            return None
        return NoResult("fault", "server_error", f"{_HOLLOW} {_describe(response)}", PERHAPS_BILLED)

    def _reply(self, response: Response) -> Reply:
        try:
            if not isinstance(response.body, dict):
                raise malformed("The response is not a JSON object.")
            reply = self.provider.reply(response.body)
            if not self.call.model.is_application and _is_hollow(reply):
                raise NoResult("fault", "server_error", _HOLLOW, PERHAPS_BILLED)
            if self._capabilities.was_broken_off(self.call.model, reply):
                raise NoResult("fault", "server_error", _BROKEN_OFF, PERHAPS_BILLED)
        except NoResult as failure:
            failure.detail = failure.words = f"{failure.detail} {_describe(response)}"
            raise
        if self._structured:
            self._capabilities.note_schema(self.call.model, taken=True)
            if not reply.text.strip() and _is_json_object(reply.reasoning):
                # The schema left the model no way to end its reasoning, so the server filed the reply there.
                return reply._replace(text=reply.reasoning, reasoning="")
        # Reasoning may hold a draft of the object that was asked for.
        if self.call.request.shape and (rest := without_opened_thinking(reply.text)):
            return reply._replace(text=rest, reasoning=reply.reasoning + reply.text.removesuffix(rest))
        return reply

    def _reply_in(self, error: ProviderError, response: Response) -> Reply:
        """Raises `NoResult` unless the error is really the model's reply.

        Asking the actor again after such an error would score a candidate on its good draws only.
        """
        code, detail = error.code, _describe(response)
        if code in ("model_refused", "cap_spent"):
            return Reply("", "refused" if code == "model_refused" else "cut_off")
        if code == "request_filtered" and self.role == "actor":
            return Reply("", "filtered")
        if code == "unreadable_reply" and self.role == "actor":
            return Reply(string(error.fields.get("failed_generation")))
        if code in ("request_refused", "server_error") and self._capabilities.learn(
            self.provider, self.call, self._settings, error
        ):
            raise NoResult("returned", "request_adapted", detail)
        hint = _WITHHELD if code == "bad_credentials" and not self.endpoint.configured else ""
        outcome = OUTCOMES[code]
        # After a gateway's timeout, the model behind it may still finish the call and bill it.
        gave_up = outcome == "fault" and (response.status < 300 or response.status in (408, 502, 504, 524))
        failure = NoResult(
            outcome, code, hint + detail, PERHAPS_BILLED if gave_up or outcome == "unusable" else FREE
        )
        failure.status = error.status
        if words := _words(error):
            failure.words = hint + words
        raise failure


def _words(error: ProviderError) -> str:
    message = string(error.fields.get("message"))
    return message and f"HTTP {error.status}: {message}"


def _without_key(failure: NoResult, scrubber: Scrubber) -> NoResult:
    words = scrubber.error(failure.words)
    failure.words = " ".join(words[:_DETAIL_CHARACTERS].split())[:_WORDS_CHARACTERS]
    failure.detail = scrubber.error(failure.detail)[:_DETAIL_CHARACTERS]
    return failure


def _says_something(reply: Reply) -> bool:
    return bool(reply.text.strip() or reply.tool_calls or reply.reasoning or reply.output_tokens)


def _is_hollow(reply: Reply) -> bool:
    """Whether no model saw the request. A model's own empty reply has read its input."""
    return reply.input_tokens == 0 and reply.ending in ("complete", "cut_off") and not _says_something(reply)


def _is_json_object(text: str) -> bool:
    return text.lstrip().startswith("{") and text.rstrip().endswith("}")


def _prompt_was_cut(call: Call, reply: Reply) -> bool:
    read, request = reply.input_tokens or 0, call.request
    # Tokenizers make a token of about four bytes, so most calls need no closer look.
    if read < _SMALLEST_CONTEXT or call.model.is_application or read * 5 > request.text_bytes:
        return False
    texts = (request.system, *(line.content for line in request.messages))
    fewest = sum(len(_WORD_PIECE.findall(text)) for text in texts)
    return read < 0.7 * fewest


def _describe(response: Response) -> str:
    """JSON is written out afresh, so that no escape of the server's choosing hides a key."""
    headers, body = response.headers, response.body
    words = [f"HTTP {response.status}"]
    if request_id := headers.get("x-request-id") or headers.get("request-id"):
        words.append(f"(request {request_id})")
    if 300 <= response.status < 400:
        words.append(f"to {headers.get('location')}; redirects are not followed, so correct base_url")
    return f"{' '.join(words)}: {body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)}"


def _scrubbed(reply: Reply, scrubber: Scrubber) -> Reply:
    return reply._replace(
        text=scrubber.reply(reply.text),
        raw=reply.raw and scrubber.reply(reply.raw),
        reasoning=reply.reasoning and scrubber.reply(reply.reasoning),
        served_model=scrubber.reply(reply.served_model or "").strip()[:256] or None,
        tool_calls=tuple(ToolCall(**scrubber.value(dict(each))) for each in reply.tool_calls),
    )


def _bill(call: Call, reply: Reply) -> Bill:
    written = reply.output_tokens
    if not written:
        texts = (reply.text, reply.reasoning, *(each.arguments for each in reply.tool_calls))
        written, cap = tokens_in(sum(map(utf8_length, texts))), call.model.max_tokens
        written = cap if cap and (reply.ending == "cut_off" or written > cap) else written
    read = reply.input_tokens or likely_tokens(call.request, call.model)
    cached = min(reply.cached_tokens, read)
    return Bill("yes", read, written, cached, min(reply.cache_write_tokens, read - cached))
