"""The simulator as something to start and stop."""

from __future__ import annotations

import asyncio
import socket
import threading
from functools import partial
from typing import Self

from aiohttp import web

from evalfarm_simulator.batches.routes import BatchRoutes
from evalfarm_simulator.behaviour import MODELS, Api, Behaviour
from evalfarm_simulator.books import Books
from evalfarm_simulator.provider import SimulatedProvider
from evalfarm_simulator.wire import handle

_HOST = "127.0.0.1"
_BACKLOG = 4096
_TURNS_TO_ACCEPT = 4


class Simulator:
    """Serves on a background thread for the length of a `with` block.

    It may be entered again, on the same port and with the same books, to end an outage.
    """

    def __init__(self, behaviour: Behaviour | None = None, port: int = 0) -> None:
        self.port = port
        self._provider = SimulatedProvider(behaviour or Behaviour())

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}/v1"

    @property
    def behaviour(self) -> Behaviour:
        return self._provider.behaviour

    @behaviour.setter
    def behaviour(self, behaviour: Behaviour) -> None:
        self._provider.behaviour = behaviour

    @property
    def books(self) -> Books:
        return self._provider.books

    @property
    def batches(self) -> BatchRoutes:
        return self._provider.batches

    def settings_toml(self, api: Api = "openai", provider_extra: str = "", role_extra: str = "") -> str:
        """The sections of evalfarm.toml that point every role here. The extras are lines of TOML."""
        sections = [f'[providers.simulated]\napi = "{api}"\nbase_url = "{self.url}"\n{provider_extra}']
        for role, model in MODELS.items():
            sections.append(f'[{role}]\nprovider = "simulated"\nmodel = "{model}"\n{role_extra}')
        return "".join(f"{section.rstrip()}\n\n" for section in sections)

    def __enter__(self) -> Self:
        listener = socket.create_server((_HOST, self.port), backlog=_BACKLOG)
        self.port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=(self._serve(listener),), name="simulator", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._loop.close()
        self.books.in_flight = 0
        fault, self._provider.fault = self._provider.fault, None
        if fault is not None:
            raise fault

    async def _serve(self, listener: socket.socket) -> None:
        connections = web.Server(partial(handle, self._provider.serve), access_log=None)
        server = await self._loop.create_server(connections, sock=listener, backlog=_BACKLOG)
        await self._stopping.wait()
        # Connections that are still being accepted must be made before they can be cut.
        self._loop.remove_reader(listener)
        for _ in range(_TURNS_TO_ACCEPT):
            await asyncio.sleep(0)
        server.close()
        for connection in connections.connections:
            if connection.transport:
                connection.transport.abort()
        handlers = asyncio.all_tasks() - {asyncio.current_task()}
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers, asyncio.sleep(0), return_exceptions=True)
