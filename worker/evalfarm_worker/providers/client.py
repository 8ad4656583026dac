"""Makes one live call."""

from __future__ import annotations

import time

from evalfarm_core.model.roles import Role
from evalfarm_core.settings.schema import Settings
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.providers.capabilities import Capabilities
from evalfarm_worker.providers.exchange import Exchange, Receipt
from evalfarm_worker.providers.http import Http

__all__ = ["Client", "Receipt"]


class Client:
    """Belongs to one event loop."""

    def __init__(self) -> None:
        self.http = Http()
        self.capabilities = Capabilities()

    async def call(self, call: Call, role: Role, settings: Settings, receipt: Receipt) -> Reply:
        """Raises `NoResult` if there is no reply. Neither holds the key."""
        exchange = Exchange(call, role, settings, self.capabilities)
        body, started = exchange.body(), time.monotonic()
        try:
            with exchange.recording_failure(receipt):
                response = await exchange.provider.send(body, exchange.endpoint, self.http)
        finally:
            receipt.seconds = round(time.monotonic() - started, 4)
        return exchange.read(response, receipt)

    async def close(self) -> None:
        await self.http.close()
