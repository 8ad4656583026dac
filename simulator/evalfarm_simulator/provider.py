"""What becomes of one request: refused, intercepted, throttled, failed or answered."""

from __future__ import annotations

import itertools
import json
import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evalfarm_simulator.batches.routes import BatchRoutes
from evalfarm_simulator.behaviour import Behaviour, Call, Reply
from evalfarm_simulator.books import UNKNOWN_ROLE, Books, Outcome
from evalfarm_simulator.caching import Prefix, PromptCache
from evalfarm_simulator.conversation import Refusal
from evalfarm_simulator.dialects import DIALECTS, Completion, Dialect, dialect_at, duration, read_call
from evalfarm_simulator.limits import RateLimiter
from evalfarm_simulator.roles import play
from evalfarm_simulator.support import act
from evalfarm_simulator.wire import Request, Response

CHARACTERS_A_TOKEN = 4
TOKENS_AN_IMAGE = 800
_LATENCY_SPREAD = 0.5
_UNCHANGED = Reply()


class SimulatedProvider:
    def __init__(self, behaviour: Behaviour, clock: Callable[[], float] = time.monotonic) -> None:
        self.behaviour = behaviour
        self.books = Books()
        self.fault: BaseException | None = None
        """The first exception raised while serving, such as a failed assertion in an intercept."""
        self.batches = BatchRoutes(self._answer_in_batch, lambda: self.behaviour.batch, self._check_key)
        self._in_batch = False
        self._clock = clock
        self._limits = RateLimiter()
        self._cache = PromptCache()
        self._numbers = itertools.count(1)
        self._seed = behaviour.seed
        self._chance = random.Random(self._seed)

    def serve(self, request: Request) -> Response:
        if (request.method, request.path) == ("GET", "/books"):
            return Response(200, _encode(self.books.snapshot()))
        if not self._in_batch and (response := self.batches.serve(request)):
            return response
        dialect = dialect_at(request.path)
        if dialect is None or request.method != "POST":
            message = f"Nothing is served here but POST {' and POST '.join(DIALECTS)}."
            return Response(404, _encode({"error": {"message": message, "code": "unknown_url"}}))
        if self._seed != self.behaviour.seed:
            self._seed = self.behaviour.seed
            self._chance.seed(self._seed)
        request_id = f"req_{next(self._numbers):012d}"
        role, reply, tokens = self._decide(dialect, request, request_id)
        self.books.record(role, _outcome_of(reply), **tokens)
        self.books.call_started()
        body = reply.body
        if body is None:
            message = reply.content or f"The request failed with status {reply.status}."
            body = dialect.error(reply.status, reply.code, message, request_id)
        headers = {dialect.request_id_header: request_id, **{k.lower(): v for k, v in reply.headers.items()}}
        return Response(
            reply.status,
            _encode(body),
            headers,
            reply.delay or 0,
            reply.until,
            reply.dropped,
            self.books.call_ended,
        )

    def _answer_in_batch(self, path: str, headers: Mapping[str, str], body: bytes) -> tuple[int, Any]:
        """As a live call is answered and booked, but outside the rate limits."""
        self._in_batch = True
        try:
            response = self.serve(Request("POST", path, headers, body))
        finally:
            self._in_batch = False
        self.books.call_ended()
        return 500 if response.dropped else response.status, json.loads(response.body)

    def _decide(
        self, dialect: Dialect, request: Request, request_id: str
    ) -> tuple[str, Reply, dict[str, int]]:
        role: str = UNKNOWN_ROLE
        try:
            call = read_call(dialect, request.headers, request.body)
            role = call.role
            self._check_key(request.headers)
            intercept = self.behaviour.intercept
            reply = (intercept(call) if intercept else None) or _UNCHANGED
            if reply.status != 200 or reply.dropped or reply.body is not None:
                return role, reply, {}
            return role, *self._answer(dialect, call, reply, request_id)
        except Refusal as refusal:
            return role, Reply.error(refusal.status, refusal.code, str(refusal)), {}
        except Exception as fault:
            self.fault = self.fault or fault
            return role, Reply.error(500, message=f"The simulator broke: {fault!r}"), {}

    def _check_key(self, headers: Mapping[str, str]) -> None:
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        given = headers.get("x-api-key") or headers.get("api-key") or bearer
        if self.behaviour.api_key not in (None, given):
            message = f"Incorrect API key provided: {given}." if given else "No API key was provided."
            raise Refusal(message, 401, "invalid_api_key")

    def _answer(
        self, dialect: Dialect, call: Call, reply: Reply, request_id: str
    ) -> tuple[Reply, dict[str, int]]:
        input_tokens = _tokens_in(call.tool_text + call.text) + TOKENS_AN_IMAGE * len(call.images)
        prefix, now = _prefix_of(dialect, call), self._clock()
        cached, written = self._cache.look_up(call.model, prefix, now)
        charge = dialect.charge(input_tokens, cached, call.max_tokens)
        headers, throttled = ({}, None) if self._in_batch else self._admit(dialect, call.model, charge)
        if throttled:
            return Reply(status=429, code="rate_limit_exceeded", content=throttled, headers=headers), {}
        if self._chance.random() < self.behaviour.error_rate:
            error = Reply.error(500, message="The server had an error while processing your request.")
            return self._chance.choice((error, Reply.drop())), {}
        text, calls, finish_reason = self._write(call, reply)
        delay = self._latency() if reply.delay is None else reply.delay
        self._cache.keep(call.model, prefix, now, 0 if self._in_batch else delay)
        completion = Completion(
            reply.model or call.model,
            text,
            reply.finish_reason or finish_reason,
            input_tokens,
            _tokens_in(text + (json.dumps(calls) if calls else "")),
            cached,
            written,
            [(f"call_sim{request_id[-6:]}_{number}", *each) for number, each in enumerate(calls)],
        )
        answer = Reply(
            body=dialect.answer(completion, request_id),
            headers={**headers, **reply.headers},
            delay=delay,
            until=reply.until,
        )
        return answer, {
            "charged_tokens": charge,
            "input_tokens": input_tokens,
            "output_tokens": completion.output_tokens,
            **completion.cache_details,
        }

    def _admit(self, dialect: Dialect, model: str, charge: int) -> tuple[dict[str, str], str | None]:
        """The rate-limit headers and, if the call must wait, the message that says so."""
        limit, announced = self.behaviour.tokens_per_minute, self.behaviour.announce_limits
        if limit and charge > limit:
            sizes = f"Limit {limit:.0f}, Requested {charge}"
            message = f"Request too large for {model} on tokens per min (TPM): {sizes}."
            raise Refusal(message, 429, "rate_limit_exceeded")
        allowances = self._limits.admit(model, charge, self.behaviour, self._clock())
        headers = dialect.limit_headers(allowances) if announced else {}
        worst = max(allowances, key=lambda each: each.wait, default=None)
        if worst is None or not worst.wait:
            return headers, None
        detail = (
            f" on {worst.unit} per min: Limit {worst.per_minute:.0f}. Try again in {duration(worst.wait)}"
        )
        return headers, f"Rate limit reached for {model}{detail if announced else ''}."

    def _write(self, call: Call, reply: Reply) -> tuple[str, Sequence[tuple[str, dict[str, Any]]], str]:
        """The text, the tool calls and the finish reason."""
        if reply.content is not None or reply.tool_calls:
            return reply.content or "", reply.tool_calls, "tool_calls" if reply.tool_calls else "stop"
        text, calls = act(call) if call.tools else (play(call, self.behaviour, self._chance), [])
        if call.max_tokens and _tokens_in(text) > call.max_tokens:
            return text[: call.max_tokens * CHARACTERS_A_TOKEN], [], "length"
        return text, calls, "tool_calls" if calls else "stop"

    def _latency(self) -> float:
        mean = self.behaviour.latency
        return mean and mean * self._chance.lognormvariate(-(_LATENCY_SPREAD**2) / 2, _LATENCY_SPREAD)


def _prefix_of(dialect: Dialect, call: Call) -> Prefix:
    unmarked = f"{call.tools}{call.instructions}" if dialect.caches_unmarked(call.body) else ""
    text = unmarked if call.marked is None else call.marked
    tokens = _tokens_in(call.instructions if unmarked and call.marked is None else text)
    return Prefix(text, tokens, call.marked is not None)


def _outcome_of(reply: Reply) -> Outcome:
    if reply.dropped:
        return "failed"
    return "answered" if reply.status == 200 else "throttled" if reply.status == 429 else "failed"


def _tokens_in(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_A_TOKEN)


def _encode(body: Any) -> bytes:
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode(errors="surrogatepass")
