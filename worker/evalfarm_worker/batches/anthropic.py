"""Anthropic's Message Batches: the requests go inline, and a batch carries nothing that names its owner."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlsplit

from evalfarm_core.protocol.submissions import Submission
from evalfarm_worker.batches.api import BatchLookup, Gone, RemoteStatus, Server, as_json, id_in, index_of
from evalfarm_worker.providers.calls import Response, count, malformed, mapping, sequence, string
from evalfarm_worker.providers.failures import status_of


class AnthropicBatches:
    def __init__(self, server: Server) -> None:
        self._server = server

    async def check(self) -> None:
        await self._newest_created()

    def encode(self, custom_id: str, body: dict[str, Any]) -> bytes:
        return as_json({"custom_id": custom_id, "params": body})

    async def upload(self, submission: Submission, requests: list[bytes]) -> str:
        """Uploads nothing. Returns the newest batch's creation time, so `find` can skip older ones."""
        return str(await self._newest_created())

    async def discard(self, upload: str) -> None:
        return

    async def create(self, submission: Submission, requests: list[bytes]) -> str:
        return id_in(await self._server.send("POST", self._url(), b'{"requests":[%b]}' % b",".join(requests)))

    async def find(self, submission: Submission) -> BatchLookup:
        """Newer batches of the same size may be ours. Once one has ended, its `custom_id`s show that."""
        undecided = False
        async for batch in self._since(float(submission.upload)):
            if _total(batch) != submission.sent:
                continue
            if batch.get("processing_status") != "ended":
                undecided = True
            elif await self._belongs_to(submission, id_in(batch)):
                return BatchLookup(id_in(batch))
        return BatchLookup(undecided=undecided)

    async def status(self, submission: Submission) -> RemoteStatus:
        batch = await self._server.get(self._url(submission.batch))
        counts = mapping(batch.get("request_counts"))
        # `results_url` is not used, so that the key never follows an address from a response.
        return RemoteStatus(
            ended=batch.get("processing_status") == "ended",
            finished=_total(batch) - (count(counts, "processing") or 0),
            sources=(submission.batch,),
            succeeded=count(counts, "succeeded") or 0,
        )

    async def cancel(self, submission: Submission) -> None:
        await self._server.send("POST", self._url(submission.batch, "cancel"))

    async def results(self, source: str) -> AsyncIterator[tuple[str, Response]]:
        async for row in self._server.rows(self._url(source, "results")):
            name, result = string(row.get("custom_id")), mapping(row.get("result"))
            if result.get("type") == "succeeded":
                yield name, Response(200, {}, result.get("message"))
            elif result.get("type") == "errored":
                kind = string(mapping(mapping(result.get("error")).get("error")).get("type"))
                yield name, Response(status_of({kind}), {}, result.get("error"))

    async def delete(self, submission: Submission) -> None:
        if submission.batch:
            with suppress(Gone):
                await self._server.send("DELETE", self._url(submission.batch))

    async def _belongs_to(self, submission: Submission, batch: str) -> bool:
        with suppress(Gone):
            async with aclosing(self._server.rows(self._url(batch, "results"))) as rows:
                async for row in rows:
                    return index_of(submission, string(row.get("custom_id"))) is not None
        return False

    async def _newest_created(self) -> float:
        batches = (await self._server.get(self._url(), limit=1)).get("data")
        if not isinstance(batches, list):
            raise malformed("The list of batches has no data.")
        return _created(mapping(batches[0])) if batches else 0.0

    async def _since(self, earliest: float) -> AsyncIterator[dict[str, Any]]:
        """The list is newest first."""
        query: dict[str, str | int] = {"limit": 1000}
        while True:
            page = await self._server.get(self._url(), **query)
            batches = [mapping(each) for each in sequence(page.get("data"))]
            for batch in batches:
                if _created(batch) < earliest:
                    return
                yield batch
            if not (page.get("has_more") and batches) or query.get("after_id") == id_in(batches[-1]):
                return
            query["after_id"] = id_in(batches[-1])

    def _url(self, *parts: str) -> str:
        live = urlsplit(self._server.provider.url(self._server.endpoint))
        return live._replace(
            path="/".join([live.path, "batches", *(quote(each, safe="") for each in parts)])
        ).geturl()


def _total(batch: dict[str, Any]) -> int:
    counts = mapping(batch.get("request_counts"))
    return sum(count(counts, name) or 0 for name in counts)


def _created(batch: dict[str, Any]) -> float:
    try:
        return datetime.fromisoformat(string(batch.get("created_at"))).timestamp()
    except ValueError:
        raise malformed("A batch has no created_at.") from None
