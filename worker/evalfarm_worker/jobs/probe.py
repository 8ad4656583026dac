"""Tiny calls that hold no case: the scheduler's probe of a pool, and `doctor`'s trial of a model."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from evalfarm_core.episodes import PROBE_MAX_TOKENS
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.prompts.requests import PROBE_REQUEST, JudgedCriterion, JudgeInput, judge_request
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.settings.schema import Settings
from evalfarm_worker.jobs.protocol import complete_text
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.providers.client import ModelClient, Receipt
from evalfarm_worker.replies.judgments import read_marks

_CONVERSATION_ID = "probe"
_NAMES_THE_CAP = re.compile(r"max_\w*tokens|budget_tokens|maxOutputTokens")
# Each form of request is adapted once at most: the cap's name, the order of roles, the schema, cache marks.
_MOST_ADAPTATIONS = 4
_SAMPLE = JudgeInput(
    [
        (
            Turn(role="user", content="Hello."),
            Turn(role="assistant", content="Hello! Need a hint?", by_actor=True),
        )
    ],
    None,
    (JudgedCriterion("question", "Asks a question."), JudgedCriterion("brief", "Is brief.")),
)


@dataclass(frozen=True)
class ModelTrial:
    ok: bool
    code: str
    """Empty, or a key of `failure_codes.CAUSES`."""
    detail: str
    seconds: float
    served_model: str | None
    limits: Limits | None
    structured: bool | None = None
    """Whether a judge was asked with a JSON Schema."""


def probe_call(model: Model, *, with_options: bool = False) -> Call:
    """A model's options are left out, since they can add to the cost or need a larger cap."""
    options = model.options if with_options or model.is_application else {}
    small = model.model_copy(update={"max_tokens": PROBE_MAX_TOKENS, "options": options})
    return Call(small, PROBE_REQUEST, _CONVERSATION_ID)


async def probe(model: Model, send: Callable[[Call], Awaitable[Reply]]) -> None:
    """Returns if the provider serves this model to us. Otherwise raises `NoResult`, with its words.

    A refusal counts against the account only if it cannot be of the probe's own making.
    """
    bare, whole = probe_call(model), probe_call(model, with_options=True)
    for call in (bare, whole):
        try:
            await send(call)
        except NoResult as failure:
            if was_let_in(failure):
                return
            # A refusal is free, and some models work only with their options.
            if failure.code == "request_refused" and call != whole:
                continue
            raise
        return


def was_let_in(failure: NoResult) -> bool:
    """Whether the probe got far enough before failing to show that the provider serves us."""
    if failure.code == "request_refused":
        return bool(_NAMES_THE_CAP.search(failure.words))
    return failure.code in ("request_adapted", "reply_too_large", "unreadable_reply")


def try_model(model: Model, role: Role, settings: Settings) -> ModelTrial:
    """Asks for one word or, of a judge, for a judgment, as a run would: so a wrong setting shows here."""
    return asyncio.run(_try(model, role, settings))


async def _try(model: Model, role: Role, settings: Settings) -> ModelTrial:
    client, receipt = ModelClient(), Receipt()
    request = judge_request(model.prompt, _SAMPLE) if role == "judge" else PROBE_REQUEST
    try:
        reply = await _adapting(client, Call(model, request, _CONVERSATION_ID), role, settings, receipt)
        if receipt.doubt:
            raise receipt.doubt
        if role == "judge":
            read_marks(complete_text(reply, role), _SAMPLE, receipt.scrubber)
    except NoResult as failure:
        wrote = f" It wrote: {receipt.reply[:300]}" if receipt.reply else ""
        return ModelTrial(False, failure.code, failure.detail + wrote, receipt.seconds, None, receipt.limits)
    finally:
        await client.close()
    return ModelTrial(True, "", "", receipt.seconds, reply.served_model, receipt.limits, reply.structured)


async def _adapting(
    client: ModelClient, call: Call, role: Role, settings: Settings, receipt: Receipt
) -> Reply:
    for _ in range(_MOST_ADAPTATIONS):
        try:
            return await client.call(call, role, settings, receipt)
        except NoResult as failure:
            if failure.code != "request_adapted":
                raise
    return await client.call(call, role, settings, receipt)
