"""An asyncio event loop on a `Timeline`, so that the worker's own coroutines run in virtual time."""

import asyncio
from collections import deque
from contextvars import copy_context
from functools import partial


class VirtualLoop(asyncio.AbstractEventLoop):
    """Work that is given to an executor is done in place, `executor_seconds` later."""

    def __init__(self, timeline, executor_seconds):
        self.dead = False
        """Once it is set nothing more runs, as after kill -9."""
        self._timeline, self._executor_seconds = timeline, executor_seconds
        self._ready, self._awake = deque(), False

    def time(self):
        return self._timeline.now

    def call_soon(self, callback, *arguments, context=None):
        handle = _Handle(callback, arguments, context)
        self._ready.append(handle)
        if not self._awake and not self.dead:
            self._awake = True
            self._timeline.after(0, self._run)
        return handle

    def call_later(self, delay, callback, *arguments, context=None):
        handle = _Handle(callback, arguments, context)
        self._timeline.after(max(0, delay), partial(self._run, handle))
        return handle

    def call_at(self, when, callback, *arguments, context=None):
        return self.call_later(when - self.time(), callback, *arguments, context=context)

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()

        def work():
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)

        self.call_later(self._executor_seconds, work)
        return future

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        return asyncio.Task(coroutine, loop=self, **options)

    def start(self, coroutine):
        """Runs the coroutine up to its first wait. An error that escapes it fails the test."""
        self.create_task(coroutine).add_done_callback(lambda task: task.result())
        self._run()

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def call_exception_handler(self, context):
        """asyncio reports each task that is dropped unfinished, as all are when a test ends."""

    def _run(self, *due):
        self._ready.extend(due)
        self._awake, outer = True, asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            while self._ready and not self.dead:
                self._ready.popleft().run()
        finally:
            self._awake = False
            asyncio._set_running_loop(outer)


class _Handle:
    __slots__ = ("_arguments", "_callback", "_context")

    def __init__(self, callback, arguments, context):
        self._callback, self._arguments = callback, arguments
        self._context = copy_context() if context is None else context

    def cancel(self):
        self._callback = None

    def run(self):
        if self._callback:
            self._context.run(self._callback, *self._arguments)
