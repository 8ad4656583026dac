"""Makes one live call."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from dataclasses import replace

from evalfarm_core.model.roles import Role
from evalfarm_core.prompts.messages import Line, Request
from evalfarm_core.settings.schema import Settings
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.phases import end_phase
from evalfarm_worker.providers.caching import Warmer
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.providers.capabilities import Capabilities, Key, key_of
from evalfarm_worker.providers.exchange import Exchange, Receipt
from evalfarm_worker.providers.http import Http
from evalfarm_worker.providers.provider import Provider
from evalfarm_worker.providers.registry import new_provider
from evalfarm_worker.providers.system_messages import SystemMessageCheck

__all__ = ["ModelClient", "Receipt"]

_SCHEMA_TRIAL = (Line("user", "Reply with the shortest JSON object that you can."),)
# How servers refuse a field that they do not know.
_MAY_REFUSE_A_SCHEMA = (400, 415, 422, 501)


class ModelClient:
    """Belongs to one event loop."""

    def __init__(self) -> None:
        self.http = Http()
        self.capabilities = Capabilities()
        self._warmer = Warmer()
        self._senders: dict[str, Provider] = {}
        self._schema_trials: defaultdict[Key, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._system_checks: defaultdict[Key, SystemMessageCheck] = defaultdict(SystemMessageCheck)

    async def call(self, call: Call, role: Role, settings: Settings, receipt: Receipt) -> Reply:
        """Raises `NoResult` if there is no reply. The key is removed from both reply and error."""
        exchange = Exchange(call, role, settings, self.capabilities)
        if exchange.may_lose_instructions:
            await self._check_system_messages(call, role, settings, receipt)
            raise NoResult("returned", "server_check")
        warms = call.shared_prefix and not call.model.is_application
        try:
            if not warms or exchange.endpoint.settings.prompt_cache is False:
                return await self._send(exchange, receipt)
            async with self._warmer.turn(call):
                return await self._send(exchange, receipt)
        except NoResult as failure:
            if exchange.schema_is_untried and _may_be_of_the_schema(failure):
                await self._try_schema(call, role, settings, receipt)
                if self.capabilities.takes_schema(call.model) is False:
                    raise NoResult("returned", "request_adapted", failure.detail, receipt.bill) from None
            raise

    async def close(self) -> None:
        for provider in self._senders.values():
            await provider.close()
        await self.http.close()

    async def _send(self, exchange: Exchange, receipt: Receipt) -> Reply:
        api, body, started = exchange.call.model.api, exchange.body(), time.monotonic()
        if api not in self._senders:
            self._senders[api] = new_provider(api)
        try:
            with exchange.recording_failure(receipt):
                response = await self._senders[api].send(body, exchange.endpoint, self.http)
        finally:
            receipt.seconds = round(time.monotonic() - started, 4)
        await end_phase()
        return exchange.read(response, receipt)

    async def _check_system_messages(
        self, call: Call, role: Role, settings: Settings, receipt: Receipt
    ) -> None:
        """At most one tiny request goes in place of the call, so it is paced, counted and capped as one."""
        check = self._system_checks[key_of(call.model)]
        await check.advance(
            lambda tiny: self._send(
                Exchange(Call(call.model, tiny), role, settings, self.capabilities), receipt
            )
        )
        if check.reads_all is not None:
            self.capabilities.note_system_messages(call.model, reads_all=check.reads_all)

    async def _try_schema(self, call: Call, role: Role, settings: Settings, receipt: Receipt) -> None:
        """Finds out whether an unexplained refusal was of the schema, with requests that hold no case.

        It was if a tiny request is refused with the schema and answered without. At most one of the two is
        billed, in place of the refused call, so the job stays within what a cap reserved for it.
        """
        tiny = Call(call.model, Request("", _SCHEMA_TRIAL, call.request.shape))
        async with self._schema_trials[key_of(call.model)]:
            for structured in (True, False):
                if self.capabilities.takes_schema(call.model) is not None:
                    return
                exchange = Exchange(replace(tiny, structured=structured), role, settings, self.capabilities)
                own = Receipt()
                try:
                    await self._send(exchange, own)
                    self.capabilities.note_schema(call.model, taken=structured)
                except NoResult as failure:
                    if not _may_be_of_the_schema(failure):
                        return
                finally:
                    receipt.bill = own.bill


def _may_be_of_the_schema(failure: NoResult) -> bool:
    return failure.code in ("request_refused", "server_error") and failure.status in _MAY_REFUSE_A_SCHEMA
