"""Advances a submission as far as it can go now. `protocol.submissions` describes its states."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from evalfarm_core.errors import Damaged, Unreachable
from evalfarm_core.model.jobs import Job
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import RunControl
from evalfarm_core.protocol.submissions import BatchProblem, Submission
from evalfarm_core.settings.schema import Settings
from evalfarm_storage.backend import Backend
from evalfarm_storage.open_runs import run_ref
from evalfarm_storage.store import Held, Store
from evalfarm_storage.submissions import Submissions
from evalfarm_worker.batches.anthropic import AnthropicBatches
from evalfarm_worker.batches.api import TRANSFER_SECONDS, BatchApi, Gone, RemoteStatus, Server
from evalfarm_worker.batches.jobs import SubmittedJobs
from evalfarm_worker.batches.openai import OpenAIBatches
from evalfarm_worker.jobs.protocol import LoadedJob
from evalfarm_worker.outcomes import FREE, NoResult
from evalfarm_worker.providers.calls import Response
from evalfarm_worker.providers.endpoints import endpoint_of
from evalfarm_worker.providers.http import Http
from evalfarm_worker.providers.provider import HttpProvider
from evalfarm_worker.providers.registry import provider_for
from evalfarm_worker.runtime.inputs import Inputs
from evalfarm_worker.runtime.request_styles import RequestStyle, style_ref

T = TypeVar("T")

log = logging.getLogger(__name__)

LISTING_SECONDS = 60
"""How long after a request to create it has ended a batch may take to show in the provider's list."""

_START_SECONDS = 30
_SIGNS_OF_NO_ROUTE = ("unknown_model", "request_refused", "malformed_response")
_APIS: dict[str, Callable[[Server], BatchApi]] = {"openai": OpenAIBatches, "anthropic": AnthropicBatches}


class _Overtaken(Exception):
    """Another worker has moved the submission on."""


@dataclass
class Submitter:
    """What one worker needs for all submissions. It belongs to one event loop."""

    backend: Backend
    http: Http
    inputs: Inputs
    load: Callable[[OrderName, Role | None, Job, Inputs], Awaitable[LoadedJob]]
    store_threads: Executor
    check_threads: Executor
    wall_clock: Callable[[], float]
    transfers: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))
    """Bounds the batches that are in memory at once."""
    _advancing: set[tuple[OrderName, int]] = field(default_factory=set)

    async def advance(self, order: OrderName, number: int, settings: Settings) -> None:
        """Safe to repeat, and to run on several workers at once. Raises `NoResult`."""
        if (order, number) in self._advancing:
            # A busy worker's late heartbeat must not make it prepare or collect one batch twice.
            raise NoResult("returned", "batch_busy")
        self._advancing.add((order, number))
        try:
            with suppress(_Overtaken):
                await _Advance(self, order, number, settings).run()
        except Unreachable:
            raise NoResult("returned", "store_away") from None
        except Damaged as error:
            raise NoResult("blocked", "damaged_input", error.message) from None
        finally:
            self._advancing.remove((order, number))


class _Advance:
    _held: Held[Submission]
    _order: Order

    def __init__(self, worker: Submitter, name: OrderName, number: int, settings: Settings) -> None:
        self._worker, self._name, self._number, self._settings = worker, name, number, settings
        self._store = Store(worker.backend, name.project)
        self._submissions = Submissions(worker.backend, name)

    @property
    def _submission(self) -> Submission:
        return self._held.value

    @property
    def _model(self) -> Model | None:
        role = self._submission.role
        return self._order.model(role, self._submission.episode) if role else None

    @property
    def _style_ref(self) -> str:
        return style_ref(self._name.run, self._submission.role or "judge")

    async def run(self) -> None:
        await self._read()
        self._order = await self._worker.inputs.get(self._name, self._name.digest, Order)
        steps = {
            "planned": self._submit,
            "creating": self._find,
            "submitted": self._poll,
            "collected": self._close,
        }
        before = None
        try:
            while (state := self._submission.state) not in (before, "closed"):
                before = state
                await steps[state]()
        except NoResult as failure:
            if failure.outcome != "returned":
                await self._update(error=_problem(failure))
            raise
        await self._update(error=None)

    async def _submit(self) -> None:
        control = await self._control()
        if control is None or control.assignment is None:
            await self._update(state="collected")
        elif self._model is None:
            await self._collect(None)
        elif problem := await self._check_providers(control):
            await self._update(state="closed", failure=problem)
        elif not await self._create():
            await self._collect(None)

    async def _check_providers(self, control: RunControl) -> BatchProblem | None:
        """Checks all of the run's providers, so that no reply is bought that cannot then be judged."""
        for role, model in control.batch:
            try:
                await self._api_of(role, model).check()
            except NoResult as failure:
                seems_absent = isinstance(failure, Gone) or failure.code in _SIGNS_OF_NO_ROUTE
                if seems_absent and not await self._in_thread(partial(self._has_had_a_batch, control)):
                    failure.outcome, failure.code = "blocked", "no_batch_api"
                return _problem(failure).model_copy(update={"model": (role, model)})
        return None

    def _has_had_a_batch(self, control: RunControl) -> bool:
        """An earlier batch shows that the API exists, so a refusal has another cause. Reads the store."""
        earlier = control.assignment.earlier.values() if control.assignment else ()
        submissions = filter(None, map(self._submissions.read, range(self._number)))
        return any(spend.calls for spend in earlier) or any(held.value.batch for held in submissions)

    async def _create(self) -> bool:
        """False if no job turned out to need a call."""
        async with self._worker.transfers:
            await self._keep_to_style()
            api = self._api()
            if not (requests := await (await self._load_jobs()).requests(api)):
                return False
            try:
                await self._begin_creating(api, await api.upload(self._submission, requests), len(requests))
                batch = await api.create(self._submission, requests)
            except NoResult as failure:
                if self._submission.state == "planned" or failure.bill == FREE:
                    await self._refused(failure, len(requests))
                else:
                    await self._update(find_until=self._worker.wall_clock() + LISTING_SECONDS)
            else:
                await self._submitted(batch)
        return True

    async def _keep_to_style(self) -> None:
        """As live calls do, ask a role with or without a schema throughout the run."""
        held = await self._in_thread(partial(self._store.read_ref, self._style_ref, RequestStyle))
        if held:
            await self._update(
                adapted=self._submission.adapted | {"structured_output": held.value.structured}
            )

    async def _begin_creating(self, api: BatchApi, upload: str, sent: int) -> None:
        start_by = self._worker.wall_clock() + _START_SECONDS
        find_until = start_by + TRANSFER_SECONDS + LISTING_SECONDS
        try:
            await self._update(state="creating", upload=upload, sent=sent, find_until=find_until)
        except _Overtaken:
            with suppress(NoResult):
                await api.discard(upload)
            raise
        if self._worker.wall_clock() > start_by:
            # This worker stalled for so long that another might conclude that there is no batch.
            raise NoResult("returned", "expired")

    async def _refused(self, failure: NoResult, requests: int) -> None:
        """The provider certainly has no batch."""
        if failure.code == "request_too_large" and requests == 1:
            await self._update(sent=1)
            refusal = RemoteStatus(ended=True, rejected={0: Response(413, {}, failure.detail)})
            await self._update(
                state="collected", **await (await self._load_jobs()).collect(self._api(), refusal)
            )
            return
        if failure.code in ("request_too_large", "request_refused", "request_filtered"):
            # The provider's words about a request that it refuses may quote a sealed case.
            failure.code, failure.detail = (
                "batch_too_large" if failure.code == "request_too_large" else "batch_failed",
                "",
            )
        await self._update(state="collected", sent=0, failure=_problem(failure))

    async def _find(self) -> None:
        overdue = self._worker.wall_clock() > self._submission.find_until
        search = await self._api().find(self._submission)
        if search.batch:
            await self._submitted(search.batch)
        elif overdue and not search.undecided:
            await self._update(state="collected", sent=0, failure=BatchProblem(code="batch_not_created"))

    async def _submitted(self, batch: str) -> None:
        await self._update(state="submitted", batch=batch)
        fields = {"run": self._name.run, "batch": batch, "requests": self._submission.sent}
        log.info("batch_submitted", extra=fields)

    async def _poll(self) -> None:
        api = self._api()
        try:
            status = await api.status(self._submission)
        except Gone:
            await self._not_found()
            return
        if status.ended:
            await self._collect_ended(status)
        elif not self._submission.cancelled and await self._control() is None:
            await api.cancel(self._submission)
            await self._update(cancelled=True)
        else:
            await self._update(finished=status.finished)

    async def _not_found(self) -> None:
        """Another account's key gets a 404 too, so the batch is given up only if the user resumes."""
        if self._worker.wall_clock() < self._submission.find_until:
            return
        control, first = await self._control(), self._submission.missed_in_epoch
        if control and first in (None, control.epoch):
            await self._update(missed_in_epoch=control.epoch)
            raise NoResult("blocked", "batch_not_found")
        await self._collect(None)

    async def _collect_ended(self, status: RemoteStatus) -> None:
        """Results can lag behind the status. Giving up on them at the first miss would pay for them twice."""
        error, now = self._submission.error, self._worker.wall_clock()
        was_missed = error is not None and error.code == "batch_lost"
        try:
            await self._collect(status, accept_loss=was_missed and now > self._submission.find_until)
        except NoResult as failure:
            if failure.code == "batch_lost" and not was_missed:
                await self._update(find_until=now + LISTING_SECONDS)
            raise

    async def _collect(self, status: RemoteStatus | None, *, accept_loss: bool = True) -> None:
        async with self._worker.transfers:
            jobs = await self._load_jobs()
            fields = await jobs.collect(self._api() if status else None, status, accept_loss=accept_loss)
        if jobs.structured is not None:
            style = RequestStyle(structured=jobs.structured)
            await self._in_thread(partial(self._store.swap_ref, self._style_ref, None, style))
        await self._update(state="collected", failure=status.problem if status else None, **fields)

    async def _close(self) -> None:
        try:
            if self._model:
                await self._api().delete(self._submission)
        except NoResult as failure:
            if failure.code not in ("bad_credentials", "account_blocked", "request_refused"):
                raise
            # A key may be allowed to write and not to delete. The provider's own expiry then applies.
            log.warning("batch_not_deleted", extra={"run": self._name.run, "code": failure.code})
        await self._update(state="closed", error=None)

    def _api(self) -> BatchApi:
        role, model = self._submission.role, self._model
        if role is None or model is None:
            raise NoResult("blocked", "damaged_input", "A submission that makes no call has a batch.")
        return self._api_of(role, model)

    def _api_of(self, role: Role, model: Model) -> BatchApi:
        provider, endpoint = provider_for(model.api), endpoint_of(model, role, self._settings)
        if provider.traits.batch_api is None or not isinstance(provider, HttpProvider):
            raise NoResult("blocked", "no_batch_api")
        return _APIS[provider.traits.batch_api](Server(provider, endpoint, self._worker.http))

    async def _load_jobs(self) -> SubmittedJobs:
        worker, submission, model, settings = self._worker, self._submission, self._model, self._settings
        if model and submission.adapted and (provider := settings.providers.get(model.provider)):
            adapted = {model.provider: provider.model_copy(update=submission.adapted)}
            settings = settings.model_copy(update={"providers": settings.providers | adapted})
        return SubmittedJobs(
            self._name,
            submission,
            (await self._in_thread(partial(self._submissions.jobs, submission))).jobs,
            model,
            settings,
            worker.inputs,
            lambda job: worker.load(self._name, submission.role, job, worker.inputs),
            worker.store_threads,
            worker.check_threads,
        )

    async def _control(self) -> RunControl | None:
        """None once the run has ended."""
        held = await self._in_thread(partial(self._store.read_ref, run_ref(self._name.run), RunControl))
        return held.value if held and held.value.status in ("running", "paused") else None

    async def _update(self, **fields: Any) -> None:
        changed = self._submission.model_copy(update=fields)
        if changed != self._submission:
            swapped = await self._in_thread(
                partial(self._submissions.swap, self._number, self._held, changed)
            )
            await self._read()
            if not swapped or self._submission != changed:
                raise _Overtaken

    async def _read(self) -> None:
        held = await self._in_thread(partial(self._submissions.read, self._number))
        if held is None:
            raise _Overtaken
        self._held = held

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker.store_threads, work)


def _problem(failure: NoResult) -> BatchProblem:
    return BatchProblem(code=failure.code, blocked=failure.outcome == "blocked", detail=failure.detail)
