"""The two passes over a submission's jobs: preparing their requests, and finishing them from the results."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from evalfarm_core.model.jobs import PROBE, Job
from evalfarm_core.model.results import Entry, Failure, Segment
from evalfarm_core.model.roles import Model
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.submissions import Submission
from evalfarm_core.records import Digest
from evalfarm_core.settings.schema import Settings
from evalfarm_worker.batches.api import BatchApi, Gone, RemoteStatus, custom_id, index_of
from evalfarm_worker.jobs.attempts import JobEnding, attempt_of, unexpected
from evalfarm_worker.jobs.probe import probe_call, was_let_in
from evalfarm_worker.jobs.protocol import NO_REPLY, LoadedJob
from evalfarm_worker.outcomes import FREE, PERHAPS_BILLED, NoResult
from evalfarm_worker.providers.calls import Call, Reply, Response
from evalfarm_worker.providers.capabilities import Capabilities
from evalfarm_worker.providers.exchange import Exchange, Receipt
from evalfarm_worker.runtime.inputs import Inputs

MAX_BATCH_BYTES = 48 * 2**20
"""Well under the vendors' 200 MB and 256 MB, since a worker holds a batch in memory while it sends it."""

_SPOOL_BYTES = 8 * 2**20
_SEGMENT_ENTRIES = 256
_SEGMENT_CHARACTERS = 500_000
_JOBS_BETWEEN_PAUSES = 32


class Results:
    """A batch's responses by job. They come in any order, and wait on disk so that jobs can go in theirs."""

    def __init__(self, file: IO[bytes]) -> None:
        self.lost = False
        """Some responses that the provider may have billed are not here."""
        self._succeeded = 0
        self._file = file
        self._offsets: dict[int, int] = {}

    async def download(self, api: BatchApi, submission: Submission, status: RemoteStatus) -> None:
        for index, response in status.rejected.items():
            self._add(index, response)
        for source in status.sources:
            try:
                async for name, response in api.results(source):
                    if (found := index_of(submission, name)) is not None:
                        self._add(found, response)
            except Gone:
                self.lost = True
        self.lost = (self.lost or self._succeeded < status.succeeded) and len(self._offsets) < submission.sent

    def get(self, index: int) -> Response | None:
        if index not in self._offsets:
            return None
        self._file.seek(self._offsets[index])
        return Response(*json.loads(self._file.readline()))

    def _add(self, index: int, response: Response) -> None:
        if index not in self._offsets:
            self._offsets[index] = self._file.tell()
            self._file.write(json.dumps(response).encode() + b"\n")
            self._succeeded += response.status == 200


@dataclass
class SubmittedJobs:
    """Its methods raise `NoResult` if the store is unavailable, and can then be called again."""

    name: OrderName
    submission: Submission
    jobs: tuple[Job, ...]
    model: Model | None
    settings: Settings
    inputs: Inputs
    load: Callable[[Job], Awaitable[LoadedJob]]
    store_threads: Executor
    check_threads: Executor
    structured: bool | None = None
    """After `collect`: whether the requests that could carry a schema, and were answered, did."""
    _answered: bool = False
    _learned: dict[str, Any] = field(default_factory=dict)

    async def requests(self, api: BatchApi) -> list[bytes]:
        """The encoded requests, in order, up to the size limit or the first job that needs no call."""
        requests: list[bytes] = []
        room = MAX_BATCH_BYTES
        async for index, job in self._each():
            try:
                call = self._probe() if job.episode == PROBE else (await self.load(job)).prepare()
                if call is None:
                    break
                request = api.encode(custom_id(self.submission, index), self._exchange(call).body())
            except NoResult as failure:
                if failure.outcome != "impossible":
                    raise
                break
            room -= len(request) + 1
            if room < 0 and requests:
                break
            requests.append(request)
        return requests

    async def collect(
        self, api: BatchApi | None, status: RemoteStatus | None, *, accept_loss: bool = True
    ) -> dict[str, Any]:
        """Store an entry for each job that came to something, and return the submission's new fields.

        `status` is None if no batch was created, or if the provider no longer knows the one that was.
        Without `accept_loss`, it raises `NoResult` rather than give up on replies that were paid for.
        """
        with SpooledTemporaryFile(_SPOOL_BYTES) as file:
            results = Results(file)
            if api and status:
                await results.download(api, self.submission, status)
            if results.lost and not accept_loss:
                raise NoResult("fault", "batch_lost")
            results.lost |= status is None
            segments = [await self._store(entries) async for entries in self._grouped(results)]
        adapted = self.submission.adapted | self._learned
        return {"segments": tuple(segments), "answered": self._answered, "adapted": adapted}

    async def _grouped(self, results: Results) -> AsyncIterator[list[Entry]]:
        """Groups the entries by kind of body, since scoring reads judgments without transcripts."""
        groups: dict[str, list[Entry]] = {}
        characters = 0
        async for index, job in self._each():
            if entry := await self._entry(index, job, results):
                groups.setdefault(entry.body.kind, []).append(entry)
                characters += len(entry.body.model_dump_json())
            full = characters > _SEGMENT_CHARACTERS or sum(map(len, groups.values())) >= _SEGMENT_ENTRIES
            if full or index == len(self.jobs) - 1:
                for group in groups.values():
                    yield group
                groups, characters = {}, 0

    async def _entry(self, index: int, job: Job, results: Results) -> Entry | None:
        """None if the job was not run, which costs nothing."""
        receipt = Receipt()
        ending: JobEnding = None
        try:
            work = None if job.episode == PROBE else await self.load(job)
            call = work.prepare() if work else self._probe()
            reply = self._reply(call, index, results, receipt) if call else NO_REPLY
            if reply is None:
                return None
            if work and work.is_slow:
                loop = asyncio.get_running_loop()
                ending = await loop.run_in_executor(self.check_threads, work.finish, reply, receipt.scrubber)
            elif work:
                ending = work.finish(reply, receipt.scrubber)
        except NoResult as failure:
            if failure.code == "store_away":
                raise
            ending = None if job.episode == PROBE and was_let_in(failure) else failure
        except Exception as error:
            # One job's bug must not keep the rest of a paid batch from being collected.
            ending = unexpected(error, self.name.run, job)
            if receipt.bill == FREE and results.get(index):
                receipt.bill = PERHAPS_BILLED
        attempt, body = attempt_of(job, self.submission.role, receipt, ending)
        self._answered |= attempt.is_answer
        # Unlike a live one, every attempt is stored: the scheduler learns of it in no other way.
        return Entry(attempt=attempt, body=body or Failure(kind="failure", detail=""))

    def _reply(self, call: Call, index: int, results: Results, receipt: Receipt) -> Reply | None:
        if index >= self.submission.sent:
            return None
        if (response := results.get(index)) is None:
            if not results.lost:
                return None
            receipt.bill = PERHAPS_BILLED
            raise NoResult("returned", "batch_lost")
        # Each response is read as the first of its kind would be: all were sent before anything was learned.
        capabilities = Capabilities()
        exchange = self._exchange(call, capabilities)
        try:
            reply = exchange.read(response, receipt)
        except NoResult:
            before = exchange.endpoint.settings
            after = capabilities.apply(call, before)
            self._learned |= {name: value for name, value in after if value != getattr(before, name)}
            raise
        if reply.structured is not None:
            self.structured = reply.structured
        return reply

    def _exchange(self, call: Call, capabilities: Capabilities | None = None) -> Exchange:
        return Exchange(call, self.submission.role or "judge", self.settings, capabilities)

    def _probe(self) -> Call | None:
        return probe_call(self.model) if self.model else None

    async def _each(self) -> AsyncIterator[tuple[int, Job]]:
        for index, job in enumerate(self.jobs):
            # Cached inputs never block, and the live calls on this event loop must go on.
            if index % _JOBS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)
            yield index, job

    async def _store(self, entries: list[Entry]) -> Digest:
        # With the token as its nonce, collecting the batch again writes the very same segments.
        segment = Segment(order=self.name.digest, nonce=self.submission.token, entries=tuple(entries))
        put = self.inputs.segments_of(self.name).put
        return await asyncio.get_running_loop().run_in_executor(self.store_threads, put, segment)
