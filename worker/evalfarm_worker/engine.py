"""The event loop on which all of a worker's jobs run, from a batch's arrival to each attempt's report."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections import Counter
from concurrent.futures import Future
from functools import partial
from typing import Any

from evalfarm_core.model.jobs import PROBE, Attempt, Job, Outcome, Step
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Body, Entry, Failure
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import Batch
from evalfarm_core.settings.schema import Settings
from evalfarm_storage.backend import Backend
from evalfarm_worker.jobs.episodes import EpisodeJob, Result
from evalfarm_worker.jobs.probe import probe_call, was_answered
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.providers.client import Client, Receipt
from evalfarm_worker.runtime.heartbeat import News
from evalfarm_worker.runtime.inputs import Inputs
from evalfarm_worker.runtime.segment_writer import Committer
from evalfarm_worker.runtime.threads import DaemonThreads

log = logging.getLogger(__name__)

_STORED: tuple[Outcome, ...] = ("unusable", "fault", "impossible", "blocked")
_REPLY_CHARACTERS_KEPT = 20_000
_STORE_THREADS = 16
_CHECK_THREADS = 4


class Engine:
    """Its public methods may be called from any thread."""

    def __init__(self, backend: Backend, news: News, max_in_flight: int) -> None:
        self._news = news
        self._store_threads = DaemonThreads("evalfarm-store", _STORE_THREADS)
        self._check_threads = DaemonThreads("evalfarm-check", _CHECK_THREADS)
        self._inputs = Inputs(backend, self._store_threads)
        self._committer = Committer(self._inputs, self._store_threads, lambda: bool(self._working))
        self._client = Client()
        self._slots = asyncio.Semaphore(max_in_flight)
        self._working: set[asyncio.Task[Any] | None] = set()
        """The jobs that have not yet come to anything."""
        self._draining = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="evalfarm-calls", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def submit(self, batch: Batch, settings: Settings) -> Future[dict[str, int]]:
        """Counts the outcomes, once all are in the news."""
        return asyncio.run_coroutine_threadsafe(self._batch(batch, settings), self._loop)

    def drain(self) -> None:
        """No call starts from now on."""
        self._draining = True

    def abandon_calls(self) -> None:
        """Hands back the jobs that still wait for a reply. Finished ones are stored all the same."""

        def cancel() -> None:
            for task in filter(None, self._working):
                task.cancel()

        self._loop.call_soon_threadsafe(cancel)

    def stop(self, seconds: float) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(seconds)

    def _run(self) -> None:
        self._loop.run_forever()
        self._loop.run_until_complete(self._wind_up())
        self._loop.close()
        self._store_threads.shutdown(wait=False)
        self._check_threads.shutdown(wait=False)

    async def _wind_up(self) -> None:
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.05)
        await self._client.close()
        await self._loop.shutdown_asyncgens()

    async def _batch(self, batch: Batch, settings: Settings) -> dict[str, int]:
        return dict(Counter(await asyncio.gather(*(self._job(batch, job, settings) for job in batch.jobs))))

    async def _job(self, batch: Batch, job: Job, settings: Settings) -> str:
        receipt, task = Receipt(), asyncio.current_task()
        self._working.add(task)
        try:
            ending = await self._try(batch, job, settings, receipt)
        finally:
            self._working.discard(task)
        try:
            attempt = await self._record(batch, job, receipt, ending)
        except Exception as error:
            attempt = await self._record(batch, job, receipt, _unexpected(error, batch, job))
        self._news.finish(batch, attempt, receipt.limits)
        return attempt.outcome

    async def _try(
        self, batch: Batch, job: Job, settings: Settings, receipt: Receipt
    ) -> Result | NoResult | None:
        """None stands for a probe that was answered."""
        ask = partial(self._ask, batch, settings, receipt)
        try:
            self._may_start(batch)
            order = await self._inputs.get(batch.order, batch.order.digest, Order)
            if job.episode != PROBE:
                return await EpisodeJob(
                    batch, job, order, self._inputs, ask, receipt, self._check_threads
                ).run()
            if role := batch.role:
                await ask(probe_call(order.arms[0].actor if role == "actor" else order.models[role]), role)
            return None
        except NoResult as failure:
            return None if job.episode == PROBE and was_answered(failure) else failure.with_traceback(None)
        except asyncio.CancelledError:
            return NoResult("returned", "draining")
        except Exception as error:
            return _unexpected(error, batch, job)

    async def _ask(self, batch: Batch, settings: Settings, receipt: Receipt, call: Call, role: Role) -> Reply:
        async with self._slots:
            self._may_start(batch)
            return await self._client.call(call, role, settings, receipt)

    def _may_start(self, batch: Batch) -> None:
        if self._draining:
            raise NoResult("returned", "draining")
        if time.time() > batch.expires:
            raise NoResult("returned", "expired")

    async def _record(
        self, batch: Batch, job: Job, receipt: Receipt, ending: Result | NoResult | None
    ) -> Attempt:
        """The attempt to report, after storing it if it is worth keeping."""
        outcome: Outcome = "done"
        body: Body | None = None
        following: Step | None = None
        code = ""
        if isinstance(ending, Result):
            body, following = ending
        elif ending is not None:
            outcome, code = ending.outcome, ending.code
            if outcome in _STORED and job.episode != PROBE:
                body = Failure(
                    kind="failure", detail=ending.detail, reply=receipt.reply[:_REPLY_CHARACTERS_KEPT]
                )
        attempt = Attempt(
            episode=job.episode,
            step=job.step,
            role=batch.role,
            outcome=outcome,
            code=code,
            billed=receipt.bill.billed,
            input_tokens=receipt.bill.input_tokens,
            output_tokens=receipt.bill.output_tokens,
            seconds=receipt.seconds,
            after=job.after,
            next=following,
        )
        stored = self._committer.commit(batch.order, Entry(attempt=attempt, body=body)) if body else None
        if not self._working:
            self._committer.hurry()
        return attempt.model_copy(update={"place": await stored}) if stored else attempt


def _unexpected(error: Exception, batch: Batch, job: Job) -> NoResult:
    """An exception's message may quote a case or a key, so only its type and place are kept."""
    place, trace = "", error.__traceback__
    while trace:
        place, trace = f"{trace.tb_frame.f_globals.get('__name__')}:{trace.tb_lineno}", trace.tb_next
    kind = type(error).__name__
    log.error(
        "job_failed", extra={"run": batch.order.run, "episode": job.episode, "error": kind, "at": place}
    )
    return NoResult("fault", "worker_error", f"{kind} at {place}.")
