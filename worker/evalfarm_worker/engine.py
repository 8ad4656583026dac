"""The thread and event loop on which all of a worker's jobs run."""

from __future__ import annotations

import asyncio
import threading
from concurrent.futures import Future

from evalfarm_core.protocol.broker import Batch
from evalfarm_core.settings.schema import Settings
from evalfarm_core.threads import DaemonThreads
from evalfarm_storage.backend import Backend
from evalfarm_worker.providers.client import ModelClient
from evalfarm_worker.runner import JobRunner
from evalfarm_worker.runtime.held_jobs import HeldJobs

_STORE_THREADS = 16
_CHECK_THREADS = 4


class Engine:
    """Its public methods may be called from any thread."""

    def __init__(self, backend: Backend, held: HeldJobs, max_in_flight: int) -> None:
        self._store_threads = DaemonThreads("evalfarm-store", _STORE_THREADS)
        self._check_threads = DaemonThreads("evalfarm-check", _CHECK_THREADS)
        self._client = ModelClient()
        self._runner = JobRunner(
            backend,
            held,
            self._client,
            max_in_flight=max_in_flight,
            store_threads=self._store_threads,
            check_threads=self._check_threads,
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="evalfarm-calls", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def submit(self, batch: Batch, settings: Settings) -> Future[dict[str, int]]:
        """Counts the outcomes, once all are ready for the next heartbeat."""
        return asyncio.run_coroutine_threadsafe(self._runner.run_batch(batch, settings), self._loop)

    def drain(self) -> None:
        """No call starts from now on."""
        self._runner.draining = True

    def abandon_calls(self) -> None:
        """Hands back the jobs that still wait for a reply. Finished ones are stored all the same."""
        self._loop.call_soon_threadsafe(self._runner.abandon_calls)

    def stop(self, seconds: float) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(seconds)

    def _run(self) -> None:
        self._loop.run_forever()
        self._loop.run_until_complete(self._shut_down())
        self._loop.close()
        self._store_threads.shutdown(wait=False)
        self._check_threads.shutdown(wait=False)

    async def _shut_down(self) -> None:
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.05)
        await self._client.close()
        await self._loop.shutdown_asyncgens()
