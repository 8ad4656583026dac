"""The interface through which a submission uses one vendor's batch API."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from typing import Any, NamedTuple, Protocol

import httpx

from evalfarm_core.protocol.submissions import BatchProblem, Submission
from evalfarm_worker.outcomes import FREE, PERHAPS_BILLED, NoResult
from evalfarm_worker.providers.calls import Response, malformed
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.failures import OUTCOMES
from evalfarm_worker.providers.http import Http
from evalfarm_worker.providers.provider import HttpProvider

QUERY_SECONDS = 60
TRANSFER_SECONDS = 300
"""The longest that an upload or a creation may take."""

_DETAIL_CHARACTERS = 300


class RemoteStatus(NamedTuple):
    ended: bool
    finished: int = 0
    sources: tuple[str, ...] = ()
    """Where the results are, once it has ended."""
    rejected: Mapping[int, Response] = {}
    """By index, the requests for which the provider failed the whole batch before it ran any."""
    problem: BatchProblem | None = None
    succeeded: int = 0
    """How many replies the provider says that it has billed."""


class BatchLookup(NamedTuple):
    batch: str = ""
    undecided: bool = False
    """A batch that may be ours is still running, and only its results will show whose it is."""


class Gone(NoResult):
    """The provider has no such route, batch or file."""


class BatchApi(Protocol):
    """Each method makes one attempt and raises `NoResult`. All but `create` are safe to repeat."""

    async def check(self) -> None:
        """Raise unless the server has this API and accepts the key. It costs nothing."""

    def encode(self, custom_id: str, body: dict[str, Any]) -> bytes:
        """One request, as `upload` and `create` take it."""

    async def upload(self, submission: Submission, requests: list[bytes]) -> str:
        """Do what must come before `create`, and return what `create` and `find` need of it."""

    async def discard(self, upload: str) -> None:
        """Undo an upload from which no batch will be created."""

    async def create(self, submission: Submission, requests: list[bytes]) -> str:
        """The batch's id. A failure whose bill is `FREE` certainly created none; any other may have."""

    async def find(self, submission: Submission) -> BatchLookup:
        """Look for the batch that an unanswered `create` made. It never returns someone else's."""

    async def status(self, submission: Submission) -> RemoteStatus: ...

    async def cancel(self, submission: Submission) -> None: ...

    def results(self, source: str) -> AsyncIterator[tuple[str, Response]]:
        """The `custom_id` and response of each request that ran, in any order."""

    async def delete(self, submission: Submission) -> None:
        """Remove all of the submission's text that the provider lets a caller remove."""


class Server:
    """A provider's batch routes, called with the same key and read for the same errors as its live ones."""

    def __init__(self, provider: HttpProvider, endpoint: Endpoint, http: Http) -> None:
        self.provider, self.endpoint = provider, endpoint
        self._http = http

    async def get(self, url: str, **query: str | int) -> dict[str, Any]:
        return await self.send("GET", str(httpx.URL(url).copy_merge_params(query)))

    async def send(
        self, method: str, url: str, content: bytes = b"", content_type: str = "application/json"
    ) -> dict[str, Any]:
        headers = await self.provider.headers(self.endpoint, content) | {"content-type": content_type}
        try:
            response = await self._http.request(
                method, url, headers, content, TRANSFER_SECONDS if content else QUERY_SECONDS
            )
        except NoResult as failure:
            # A live call excuses a stale connection, but a creation may have arrived over it.
            failure.bill = FREE if failure.outcome == "unreachable" else PERHAPS_BILLED
            raise
        if not 200 <= response.status < 300:
            raise self.failure(response)
        if not isinstance(response.body, dict):
            raise malformed("The response is not a JSON object.")
        return response.body

    async def rows(self, url: str) -> AsyncGenerator[dict[str, Any]]:
        """The objects of a JSON Lines file, of any size."""
        headers = await self.provider.headers(self.endpoint, b"") | {"accept": "*/*"}
        async with aclosing(self._http.lines(url, headers, QUERY_SECONDS, self.failure)) as lines:
            async for line in lines:
                if not line.strip():
                    continue
                try:
                    row = json.loads(line.decode("utf-8-sig", errors="replace"))
                except (ValueError, RecursionError):
                    row = None
                if not isinstance(row, dict):
                    # Skipping it would pay again for a reply that a second download may bring whole.
                    raise malformed("A line of the batch's results is not a JSON object.")
                yield row

    def failure(self, response: Response) -> NoResult:
        error = self.provider.error(response)
        code = error.code if error else "malformed_response"
        words = error.fields.get("message", "") if error else ""
        detail = self.endpoint.scrubber.error(f"HTTP {response.status}: {words}")[:_DETAIL_CHARACTERS]
        refused = 400 <= response.status < 500 and response.status != 408
        kind = Gone if response.status in (404, 405, 410, 501) else NoResult
        return kind(OUTCOMES.get(code, "fault"), code, detail, FREE if refused else PERHAPS_BILLED)


def custom_id(submission: Submission, index: int) -> str:
    return f"{submission.token}-{index}"


def index_of(submission: Submission, name: str) -> int | None:
    """None if the `custom_id` is not one of this submission's."""
    token, _, index = name.partition("-")
    return int(index) if token == submission.token and index.isdecimal() else None


def id_in(found: Mapping[str, Any]) -> str:
    name = found.get("id")
    if not isinstance(name, str) or not name:
        raise malformed("The response has no id.")
    return name


def as_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).encode()
