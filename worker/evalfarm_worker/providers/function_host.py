"""The process in which a user's Python function runs. It imports only the standard library.

It reads one JSON line for each call, `{"id", "turn"}`, and writes one back: `{"id"}` with `answer`, `raised`
or `unloadable`. It ends when its input does, so it never outlives its worker.
"""

from __future__ import annotations

import asyncio
import importlib
import inspect
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from functools import reduce
from typing import Any, BinaryIO

_BLOCKED_SECONDS = 1
_FRAMES_SHOWN = 3


class Host:
    """A plain function gets a thread for each call.

    An async one runs on one event loop, as the clients that its module holds expect. While one call blocks
    that loop, each of the others runs on a loop of its own, and whichever run answers first counts.
    """

    def __init__(self, function: Callable[[Any], Any], output: BinaryIO) -> None:
        self._function, self._output = function, output
        self._lock = threading.Lock()
        self._unanswered: dict[int, str] = {}
        """Each call's line, so that a second run gets a turn that the first has not changed."""
        self._on_loop: dict[int, asyncio.Task[Any] | None] = {}
        self._loop = asyncio.new_event_loop()
        for target in (self._loop.run_forever, self._watch_loop):
            threading.Thread(target=target, daemon=True).start()

    def start(self, line: str) -> None:
        number = json.loads(line)["id"]
        self._unanswered[number] = line
        threading.Thread(target=self._call, args=(number, line), daemon=True).start()

    def _call(self, number: int, line: str, *, own_loop: bool = False) -> None:
        try:
            result = self._function(json.loads(line)["turn"])
        except BaseException as error:
            self._answer(number, raised=describe(error))
            return
        if not inspect.isawaitable(result):
            self._answer(number, answer=result)
        elif own_loop:
            asyncio.run(self._await(number, result))
        else:
            self._on_loop[number] = None
            asyncio.run_coroutine_threadsafe(self._await_on_loop(number, result), self._loop)

    async def _await_on_loop(self, number: int, result: Awaitable[Any]) -> None:
        with self._lock:
            if moved := number not in self._on_loop:
                getattr(result, "close", lambda: None)()
            else:
                self._on_loop[number] = asyncio.current_task()
        if not moved:
            await self._await(number, result)

    async def _await(self, number: int, result: Awaitable[Any]) -> None:
        try:
            self._answer(number, answer=await result)
        except BaseException as error:
            self._answer(number, raised=describe(error))

    def _watch_loop(self) -> None:
        while True:
            time.sleep(_BLOCKED_SECONDS / 4)
            turned = threading.Event()
            self._loop.call_soon_threadsafe(turned.set)
            while not turned.wait(_BLOCKED_SECONDS):
                self._move_off_loop()

    def _move_off_loop(self) -> None:
        blocker = asyncio.current_task(self._loop)
        with self._lock:
            held_up = [
                number for number, task in list(self._on_loop.items()) if task is None or task is not blocker
            ]
            for number in held_up:
                del self._on_loop[number]
                arguments = number, self._unanswered[number]
                threading.Thread(
                    target=self._call, args=arguments, kwargs={"own_loop": True}, daemon=True
                ).start()

    def _answer(self, number: int, **fields: Any) -> None:
        with self._lock:
            self._on_loop.pop(number, None)
            if self._unanswered.pop(number, None) is not None:
                write(self._output, number, **fields)


def write(output: BinaryIO, number: int, **fields: Any) -> None:
    try:
        line = json.dumps({"id": number, **fields})
    except (TypeError, ValueError, RecursionError) as error:
        line = json.dumps({"id": number, "raised": f"It must return text, or a dict of JSON values: {error}"})
    output.write(f"{line}\n".encode())
    output.flush()


def describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if each.filename != __file__ and "importlib" not in each.filename]
    places = ", ".join(f"{os.path.basename(each.filename)}:{each.lineno}" for each in own[-_FRAMES_SHOWN:])
    what = traceback.format_exception_only(error)[-1].strip()[:1000]
    return f"{what} (at {places})" if places else what


def load(name: str) -> Callable[[Any], Any]:
    module, _, attributes = name.partition(":")
    function: Any = reduce(getattr, attributes.split("."), importlib.import_module(module))
    if not callable(function):
        raise TypeError(f"{attributes} is not a function")
    loaded: Callable[[Any], Any] = function
    return loaded


def main() -> None:
    # The function may print, or read its input, without touching the two pipes.
    calls, output = open(os.dup(0), encoding="utf-8"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path.insert(0, os.getcwd())
    try:
        host = Host(load(sys.argv[1]), output)
    except BaseException as error:
        for line in calls:
            write(output, json.loads(line)["id"], unloadable=describe(error))
    else:
        for line in calls:
            host.start(line)
    os._exit(0)


if __name__ == "__main__":
    main()
