"""The Batch API of OpenAI and Azure OpenAI: a file of requests in, and two files of results out."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from evalfarm_core.protocol.submissions import BatchProblem, Submission
from evalfarm_worker.batches.api import BatchLookup, Gone, RemoteStatus, Server, as_json, id_in
from evalfarm_worker.providers.calls import Response, count, malformed, mapping, sequence, string

_ENDED = ("completed", "failed", "expired", "cancelled")
_NOT_RUN = ("batch_expired", "batch_cancelled")
_METADATA_KEY = "evalfarm_submission"
# The shortest life that Azure allows. It matters only if the farm never gets to delete the file.
_FILE_SECONDS = 14 * 24 * 3600


class OpenAIBatches:
    def __init__(self, server: Server) -> None:
        self._server = server
        live = urlsplit(server.provider.url(server.endpoint))
        route = "/responses" if live.path.endswith("/responses") else "/chat/completions"
        self._route = f"/v1{route}"
        # Azure's older addresses name a deployment, but files and batches belong to the whole resource.
        self._root = live._replace(path=live.path.removesuffix(route).partition("/deployments/")[0])

    async def check(self) -> None:
        if not isinstance((await self._server.get(self._url("batches"), limit=1)).get("data"), list):
            raise malformed("The list of batches has no data.")

    def encode(self, custom_id: str, body: dict[str, Any]) -> bytes:
        return as_json({"custom_id": custom_id, "method": "POST", "url": self._route, "body": body})

    async def upload(self, submission: Submission, requests: list[bytes]) -> str:
        form = httpx.Request(
            "POST",
            self._url("files"),
            data={
                "purpose": "batch",
                "expires_after[anchor]": "created_at",
                "expires_after[seconds]": _FILE_SECONDS,
            },
            files={"file": (_file_name(submission), b"\n".join([*requests, b""]), "application/jsonl")},
        )
        return id_in(
            await self._server.send("POST", str(form.url), form.read(), form.headers["content-type"])
        )

    async def discard(self, upload: str) -> None:
        with suppress(Gone):
            await self._server.send("DELETE", self._url("files", upload))

    async def create(self, submission: Submission, requests: list[bytes]) -> str:
        asked = {
            "input_file_id": submission.upload,
            "endpoint": self._route,
            "completion_window": "24h",
            "metadata": {_METADATA_KEY: submission.token},
        }
        return id_in(await self._server.send("POST", self._url("batches"), as_json(asked)))

    async def find(self, submission: Submission) -> BatchLookup:
        # The list has no filter and no promised order, so all of it is read.
        async for batch in self._listed("batches", limit=100):
            token = mapping(batch.get("metadata")).get(_METADATA_KEY)
            if token == submission.token or batch.get("input_file_id") == submission.upload:
                return BatchLookup(id_in(batch))
        return BatchLookup()

    async def status(self, submission: Submission) -> RemoteStatus:
        batch = await self._server.get(self._url("batches", submission.batch))
        counts = mapping(batch.get("request_counts"))
        status = RemoteStatus(
            ended=batch.get("status") in _ENDED,
            finished=sum(count(counts, name) or 0 for name in ("completed", "failed")),
            succeeded=count(counts, "completed") or 0,
            sources=tuple(
                filter(None, (string(batch.get(name)) for name in ("output_file_id", "error_file_id")))
            ),
        )
        if batch.get("status") != "failed":
            return status
        errors = [mapping(each) for each in sequence(mapping(batch.get("errors")).get("data"))]
        if any(each.get("code") == "token_limit_exceeded" for each in errors):
            return status._replace(problem=BatchProblem(code="batch_queue_full"))
        rejected = {line - 1: _refusal(each) for each in errors if (line := count(each, "line"))}
        if rejected:
            return status._replace(rejected=rejected)
        failure = self._server.failure(_refusal(errors[0] if errors else {"message": "no reason was given"}))
        blocked = failure.outcome == "blocked"
        code = failure.code if blocked else "batch_failed"
        return status._replace(problem=BatchProblem(code=code, blocked=blocked, detail=failure.detail))

    async def cancel(self, submission: Submission) -> None:
        await self._server.send("POST", self._url("batches", submission.batch, "cancel"))

    async def results(self, source: str) -> AsyncIterator[tuple[str, Response]]:
        async for row in self._server.rows(self._url("files", source, "content")):
            response, error = mapping(row.get("response")), mapping(row.get("error"))
            body = response.get("body") or {"error": error}
            if (error or mapping(mapping(body).get("error"))).get("code") in _NOT_RUN or not (
                response or error
            ):
                continue
            headers = {"x-request-id": string(response.get("request_id"))}
            # An error with no status of its own is classified by its code, as one inside a live 200 is.
            yield string(row.get("custom_id")), Response(count(response, "status_code") or 200, headers, body)

    async def delete(self, submission: Submission) -> None:
        files = [submission.upload]
        with suppress(Gone):
            files += (await self.status(submission)).sources if submission.batch else ()
        # An upload whose reply was lost, or whose worker died, is known only by its name.
        with suppress(Gone):
            async for file in self._listed("files", purpose="batch"):
                if file.get("filename") == _file_name(submission):
                    files.append(id_in(file))
        for name in dict.fromkeys(filter(None, files)):
            await self.discard(name)

    async def _listed(self, route: str, **query: str | int) -> AsyncIterator[dict[str, Any]]:
        while True:
            page = await self._server.get(self._url(route), **query)
            items = [mapping(each) for each in sequence(page.get("data"))]
            for item in items:
                yield item
            if not (page.get("has_more") and items) or query.get("after") == id_in(items[-1]):
                return
            query["after"] = id_in(items[-1])

    def _url(self, *parts: str) -> str:
        path = "/".join([self._root.path, *(quote(part, safe="") for part in parts)])
        return self._root._replace(path=path).geturl()


def _file_name(submission: Submission) -> str:
    return f"evalfarm-{submission.token}.jsonl"


def _refusal(error: dict[str, Any]) -> Response:
    return Response(400, {}, {"error": error})
