"""Runs batches of jobs: load, prepare, call the model, finish, store, and report in the next heartbeat."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

from evalfarm_core.model.jobs import PROBE, Attempt, Job
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Entry
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import Batch, OrderName
from evalfarm_core.protocol.submissions import SUBMISSION
from evalfarm_core.settings.schema import Settings
from evalfarm_storage.backend import Backend
from evalfarm_worker.batches.lifecycle import Submitter
from evalfarm_worker.jobs.attempts import JobEnding, attempt_of, unexpected
from evalfarm_worker.jobs.loading import load_work
from evalfarm_worker.jobs.probe import probe
from evalfarm_worker.jobs.protocol import NO_REPLY, LoadedJob, Result
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.phases import end_phase
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.providers.client import ModelClient, Receipt
from evalfarm_worker.runtime.held_jobs import HeldJobs
from evalfarm_worker.runtime.inputs import Inputs
from evalfarm_worker.runtime.request_styles import RequestStyles
from evalfarm_worker.runtime.segment_writer import SegmentWriter

LoadWork = Callable[[OrderName, Role | None, Job, Inputs], Awaitable[LoadedJob]]


class JobRunner:
    """Belongs to one event loop. It starts no thread and opens no socket, so it also runs in virtual time."""

    def __init__(
        self,
        backend: Backend,
        held: HeldJobs,
        client: ModelClient,
        *,
        max_in_flight: int,
        store_threads: Executor,
        check_threads: Executor,
        wall_clock: Callable[[], float] = time.time,
        nonce: Callable[[], str] = lambda: secrets.token_hex(8),
        load: LoadWork = load_work,
    ) -> None:
        self.draining = False
        """Once it is set, no call starts."""
        self._held, self._client, self._load = held, client, load
        self._check_threads, self._wall_clock = check_threads, wall_clock
        self._inputs = Inputs(backend, store_threads)
        self._segments = SegmentWriter(self._inputs, store_threads, lambda: bool(self._working), nonce=nonce)
        self._styles = RequestStyles(backend, store_threads)
        self._submitter = Submitter(
            backend, client.http, self._inputs, load, store_threads, check_threads, wall_clock
        )
        self._slots = asyncio.Semaphore(max_in_flight)
        self._working: dict[asyncio.Task[Any] | None, None] = {}
        """The jobs that have no ending yet, oldest first."""

    async def run_batch(self, batch: Batch, settings: Settings) -> dict[str, int]:
        """How many jobs had each outcome, once all are ready for the next heartbeat."""
        outcomes = await asyncio.gather(*(self.run_job(batch, job, settings) for job in batch.jobs))
        return dict(Counter(outcomes))

    async def run_job(self, batch: Batch, job: Job, settings: Settings) -> str:
        receipt, task = Receipt(), asyncio.current_task()
        self._working[task] = None
        try:
            ending = await self._try(batch, job, settings, receipt)
        finally:
            del self._working[task]
        try:
            attempt = await self._record(batch, job, receipt, ending)
        except Exception as error:
            attempt = await self._record(batch, job, receipt, unexpected(error, batch.order.run, job))
        self._held.finish(batch, attempt, receipt.limits)
        return attempt.outcome

    def abandon_calls(self) -> None:
        """Hands back the jobs that still wait for a reply. Finished ones are stored all the same."""
        for task in filter(None, self._working):
            task.cancel()

    async def _try(self, batch: Batch, job: Job, settings: Settings, receipt: Receipt) -> JobEnding:
        try:
            self._require_time(batch)
            if job.episode == SUBMISSION:
                await self._submitter.advance(batch.order, job.step, settings)
                return None
            if job.episode != PROBE:
                return await self._work(batch, job, settings, receipt)
            order = await self._inputs.get(batch.order, batch.order.digest, Order)
            if role := batch.role:
                # A probe has no steps, so its `step` names the arm whose actor it calls.
                model = order.arms[job.step].actor if role == "actor" else order.models[role]
                await probe(model, partial(self._call, batch, role, settings, receipt))
            return None
        except NoResult as failure:
            return failure.with_traceback(None)
        except asyncio.CancelledError:
            return NoResult("returned", "draining")
        except Exception as error:
            return unexpected(error, batch.order.run, job)

    async def _work(self, batch: Batch, job: Job, settings: Settings, receipt: Receipt) -> Result:
        work = await self._load(batch.order, batch.role, job, self._inputs)
        call, role = work.prepare(), batch.role or "judge"
        await end_phase()
        send = partial(self._call, batch, role, settings, receipt)
        reply = await self._styles.ask(batch.order, role, call, send) if call else NO_REPLY
        await end_phase()
        if not work.is_slow:
            return work.finish(reply, receipt.scrubber)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._check_threads, work.finish, reply, receipt.scrubber)

    async def _call(
        self, batch: Batch, role: Role, settings: Settings, receipt: Receipt, call: Call
    ) -> Reply:
        async with self._slots:
            self._require_time(batch)
            return await self._client.call(call, role, settings, receipt)

    def _require_time(self, batch: Batch) -> None:
        if self.draining:
            raise NoResult("returned", "draining")
        if self._wall_clock() > batch.expires:
            raise NoResult("returned", "expired")

    async def _record(self, batch: Batch, job: Job, receipt: Receipt, ending: JobEnding) -> Attempt:
        """The attempt to report, after storing it if it has a body."""
        attempt, body = attempt_of(job, batch.role, receipt, ending)
        stored = self._segments.commit(batch.order, Entry(attempt=attempt, body=body)) if body else None
        if not self._working:
            self._segments.hurry()
        return attempt.model_copy(update={"place": await stored}) if stored else attempt
