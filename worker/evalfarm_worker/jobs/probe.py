"""Tiny calls that hold no case: the scheduler's probe of a pool, and `doctor`'s trial of a model."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from evalfarm_core.episodes import PROBE_MAX_TOKENS
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.prompts.requests import PROBE_REQUEST
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.settings.schema import Settings
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Call
from evalfarm_worker.providers.client import Client, Receipt

_CONVERSATION_ID = "probe"


@dataclass(frozen=True)
class Trial:
    ok: bool
    code: str
    """Empty, or a key of `failure_codes.CAUSES`."""
    detail: str
    seconds: float
    served_model: str | None
    limits: Limits | None


def probe_call(model: Model) -> Call:
    """A provider's options are left out, since they can add to the cost or need a larger cap."""
    options = model.options if model.is_application else {}
    small = model.model_copy(update={"max_tokens": PROBE_MAX_TOKENS, "options": options})
    return Call(small, PROBE_REQUEST, _CONVERSATION_ID)


def was_answered(failure: NoResult) -> bool:
    """Whether the server is up and lets us in, whatever it made of this request."""
    return failure.code in (
        "request_refused",
        "request_filtered",
        "request_too_large",
        "request_adapted",
        "malformed_response",
        "reply_too_large",
    )


def try_model(model: Model, role: Role, settings: Settings) -> Trial:
    """Asks for one word, with the model's own cap and options, so that a wrong one shows here."""
    capped = model if model.max_tokens or model.options else probe_call(model).model
    return asyncio.run(_try(Call(capped, PROBE_REQUEST, _CONVERSATION_ID), role, settings, model.max_tokens))


async def _try(call: Call, role: Role, settings: Settings, own_cap: int | None) -> Trial:
    client, receipt = Client(), Receipt()
    try:
        try:
            reply = await client.call(call, role, settings, receipt)
        except NoResult as failure:
            if failure.code != "request_adapted" and (own_cap or "max_" not in failure.detail):
                raise
            # The refusal was free, and of something that a run would not send.
            uncapped = call.model.model_copy(update={"max_tokens": own_cap})
            reply = await client.call(
                Call(uncapped, call.request, call.conversation_id), role, settings, receipt
            )
    except NoResult as failure:
        return Trial(False, failure.code, failure.detail, receipt.seconds, None, receipt.limits)
    finally:
        await client.close()
    return Trial(True, "", "", receipt.seconds, reply.served_model, receipt.limits)
