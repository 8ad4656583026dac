"""The simulated models, served from inside the worker, so that an example needs no key and no server."""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property

from evalfarm_core.model.apis import BUILT_IN
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.openai import ChatCompletions, openai_url


class OwnSimulator(ChatCompletions):
    """It starts a simulator on loopback at its first call, and speaks chat completions to it."""

    traits = BUILT_IN["simulator"]

    def __init__(self) -> None:
        self._running = ExitStack()

    def url(self, endpoint: Endpoint) -> str:
        return self._url

    async def close(self) -> None:
        self._running.close()

    @cached_property
    def _url(self) -> str:
        from evalfarm_simulator import Simulator  # Only examples need it.

        return openai_url(self._running.enter_context(Simulator()).url, "/chat/completions")
