"""A Python function as the actor. It runs in a child process, so that nothing it does can harm the worker."""

from __future__ import annotations

import asyncio
import itertools
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalfarm_core.model.apis import BUILT_IN
from evalfarm_worker.outcomes import PERHAPS_BILLED, NoResult
from evalfarm_worker.providers.application import Application
from evalfarm_worker.providers.calls import Response
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.http import MAX_RESPONSE_BYTES, Http

_HOST = Path(__file__).with_name("function_host.py")
_MOST_LONE_PROCESSES = 8
_EXIT_SECONDS = 2
_ANSWERS = ("reply", "tool_calls", "error")


class _ProcessEnded(Exception):
    def __init__(self, *, alone: bool) -> None:
        self.alone = alone


class PythonFunction(Application):
    """All calls share one process, which imports the module once.

    A call that times out may still be running there, so that process is ended once its other calls are
    answered, and later calls go to a new one.
    """

    traits = BUILT_IN["python"]

    def __init__(self) -> None:
        self._shared: dict[tuple[Path, str, str | None], _Process] = {}
        self._processes: set[_Process] = set()
        self._lone = asyncio.Semaphore(_MOST_LONE_PROCESSES)

    async def send(self, body: dict[str, Any], endpoint: Endpoint, http: Http) -> Response:
        settings = endpoint.settings
        # A run's record is never enough to make a worker import a module.
        if not endpoint.configured or settings.version != endpoint.model.version:
            detail = (
                f"The run was started with {endpoint.model.base_url}, version {endpoint.model.version}, and "
                f"[providers.{endpoint.model.provider}] in the worker's settings no longer names that."
            )
            raise NoResult("blocked", "bad_function", detail)
        key = endpoint.folder, settings.function, settings.version
        if key not in self._shared or self._shared[key].retired:
            self._shared[key] = self._start(endpoint)
        try:
            answer = await self._ask(self._shared[key], body, endpoint)
        except TimeoutError:
            raise NoResult(
                "fault", "timeout", f"No reply came in {endpoint.timeout:g} s.", PERHAPS_BILLED
            ) from None
        except _ProcessEnded:
            raise NoResult(
                "fault",
                "function_failed",
                "The function's process ended, or its reply was over 8 MiB.",
                PERHAPS_BILLED,
            ) from None
        if isinstance(answer, str):
            answer = {"reply": answer}
        elif not (isinstance(answer, dict) and any(answer.get(key) is not None for key in _ANSWERS)):
            returned = 'a dict with no "reply"' if isinstance(answer, dict) else type(answer).__name__
            detail = f'It must return text or {{"reply": text}}, and it returned {returned}.'
            raise NoResult("fault", "function_failed", detail, PERHAPS_BILLED)
        return Response(200, {}, answer)

    async def close(self) -> None:
        await asyncio.gather(*(process.end() for process in list(self._processes)))

    async def _ask(self, shared: _Process, body: dict[str, Any], endpoint: Endpoint) -> Any:
        try:
            return await shared.call(body, endpoint.timeout)
        except _ProcessEnded as ended:
            if ended.alone:
                raise
        # One of several calls ended the process. Running each alone leaves the blame with that one.
        async with self._lone:
            lone = self._start(endpoint)
            lone.retired = True
            return await lone.call(body, endpoint.timeout)

    def _start(self, endpoint: Endpoint) -> _Process:
        process = _Process(endpoint.folder, endpoint.settings.function)
        self._processes.add(process)
        process.running.add_done_callback(lambda _: self._processes.discard(process))
        return process


class _Process:
    def __init__(self, folder: Path, function: str) -> None:
        self.retired = False
        """It takes no new call, and ends with its last."""
        self._folder, self._function = folder, function
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._ending = asyncio.Event()
        self.running = asyncio.create_task(self._run())

    async def call(self, turn: dict[str, Any], seconds: float) -> Any:
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._lines.put_nowait(json.dumps({"id": number, "turn": turn}, default=str).encode() + b"\n")
        try:
            async with asyncio.timeout(seconds):
                said = await self._waiting[number]
            if "unloadable" in said:
                # The next call loads the module afresh, in case it has been mended.
                self.retired = True
                detail = f"{self._function} could not be loaded from {self._folder}: {said['unloadable']}"
                raise NoResult("blocked", "bad_function", detail)
        except (TimeoutError, asyncio.CancelledError):
            self.retired = True
            raise
        finally:
            del self._waiting[number]
            if self.retired and not self._waiting:
                self._ending.set()
        if "raised" in said:
            raise NoResult("fault", "function_failed", said["raised"], PERHAPS_BILLED)
        return said["answer"]

    async def end(self) -> None:
        self._ending.set()
        await asyncio.wait([self.running])

    async def _run(self) -> None:
        try:
            # -P keeps this package's folder, with its http.py and openai.py, off the function's import path.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-u", _HOST, self._function),
                cwd=self._folder,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=MAX_RESPONSE_BYTES,
                start_new_session=True,
            )
        except OSError:
            self._fail_waiting()
            return
        assert process.stdin
        assert process.stdout
        tasks = (
            asyncio.create_task(self._feed(process.stdin)),
            asyncio.create_task(self._read(process.stdout)),
        )
        try:
            await self._ending.wait()
        finally:
            self._fail_waiting()
            for task in tasks:
                task.cancel()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.stdin.close()
            await asyncio.wait(tasks)
            with suppress(TimeoutError):
                await asyncio.wait_for(process.communicate(), _EXIT_SECONDS)

    async def _read(self, pipe: asyncio.StreamReader) -> None:
        # ValueError: a reply past the limit, or a line that the process did not finish.
        with suppress(ValueError):
            async for line in pipe:
                said = json.loads(line)
                if (waiting := self._waiting.get(said["id"])) and not waiting.done():
                    waiting.set_result(said)
        self._ending.set()

    async def _feed(self, pipe: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while True:
                pipe.write(await self._lines.get())
                await pipe.drain()

    def _fail_waiting(self) -> None:
        self.retired = True
        unanswered = [waiting for waiting in self._waiting.values() if not waiting.done()]
        for waiting in unanswered:
            waiting.set_exception(_ProcessEnded(alone=len(unanswered) == 1))
