"""The vendors' documented oddities that the simulator does not have, as canned responses."""

import asyncio
import json

import pytest

from evalfarm_core.protocol.submissions import Submission
from evalfarm_core.records import digest_of
from evalfarm_core.settings.schema import Settings
from evalfarm_worker.batches.api import Server
from evalfarm_worker.batches.openai import OpenAIBatches
from evalfarm_worker.outcomes import FREE, NoResult
from evalfarm_worker.providers.calls import Response
from evalfarm_worker.providers.endpoints import endpoint_of
from evalfarm_worker.providers.registry import provider_for

SUBMISSION = Submission(
    token="ours", role="actor", episode=0, jobs=digest_of(b""), calls=2, size=9, upload="file-1", batch="b"
)


class Canned:
    def __init__(self, *responses):
        self.responses, self.asked = list(responses), []

    async def request(self, method, url, headers, content, seconds):
        self.asked.append((url, headers, content))
        response = self.responses.pop(0)
        if isinstance(response, Exception):
            raise response
        return response if isinstance(response, Response) else Response(200, {}, response)

    async def lines(self, url, headers, seconds, refusal):
        for line in self.responses.pop(0).splitlines():
            yield line


def api_at(http, **provider):
    provider = {"base_url": "http://127.0.0.1:9/v1", **provider}
    settings = Settings.model_validate(
        {"providers": {"p": provider}, "actor": {"provider": "p", "model": "m"}}
    )
    model = settings.model("actor")
    return OpenAIBatches(Server(provider_for(model.api), endpoint_of(model, "actor", settings), http))


@pytest.mark.parametrize(
    ("provider", "url", "endpoint"),
    [
        (
            {"base_url": "https://x.openai.azure.com"},
            "https://x.openai.azure.com/openai/v1/batches",
            "chat/completions",
        ),
        (
            {"base_url": "https://x.openai.azure.com/openai/deployments/d", "api_version": "2024-10-21"},
            "https://x.openai.azure.com/openai/batches?api-version=2024-10-21",
            "chat/completions",
        ),
        ({"api": "openai-responses"}, "http://127.0.0.1:9/v1/batches", "responses"),
    ],
)
def test_batches_are_created_beside_the_live_address_with_the_same_key(monkeypatch, provider, url, endpoint):
    monkeypatch.setenv("MADE_UP_KEY", "made-up")
    http = Canned({"id": "b"})
    asyncio.run(
        api_at(http, api_key_env="MADE_UP_KEY", api_key_header="api-key", **provider).create(SUBMISSION, [])
    )
    ((asked, headers, content),) = http.asked
    assert (asked, headers["api-key"], json.loads(content)["endpoint"]) == (url, "made-up", f"/v1/{endpoint}")


@pytest.mark.parametrize(
    ("response", "certain"),
    [
        (Response(429, {}, {}), True),
        (NoResult("unreachable", "no_connection"), True),
        (Response(500, {}, {}), False),
        (Response(200, {}, "<html>"), False),
        (Response(200, {}, {}), False),
        (NoResult("returned", "connection_lost"), False),
    ],
)
def test_only_a_refusal_or_no_connection_proves_that_no_batch_was_created(response, certain):
    with pytest.raises(NoResult) as raised:
        asyncio.run(api_at(Canned(response)).create(SUBMISSION, []))
    assert (raised.value.bill == FREE) == certain


def test_a_lost_batch_is_looked_for_on_every_page():
    http = Canned(
        {"data": [{"id": "other", "metadata": None}], "has_more": True},
        {"data": [{"id": "mine", "input_file_id": "file-1"}]},
    )
    assert asyncio.run(api_at(http).find(SUBMISSION)).batch == "mine"
    assert "after=other" in http.asked[1][0]


def test_a_status_may_be_new_and_its_counts_null():
    assert not asyncio.run(
        api_at(Canned({"status": "queued", "request_counts": None})).status(SUBMISSION)
    ).ended


def test_a_failed_batch_blames_only_the_lines_that_it_names():
    errors = {"data": [{"code": "invalid_request", "message": "Bad.", "line": 2}]}
    status = asyncio.run(api_at(Canned({"status": "failed", "errors": errors})).status(SUBMISSION))
    assert (list(status.rejected), status.problem) == ([1], None)
    errors = {"data": [{"code": "model_not_found", "message": "No such model.", "line": None}]}
    status = asyncio.run(api_at(Canned({"status": "failed", "errors": errors})).status(SUBMISSION))
    assert (status.problem.code, status.problem.blocked) == ("unknown_model", True)


def test_a_download_that_is_cut_short_is_an_error_and_not_a_shorter_batch():
    async def read():
        whole = json.dumps(
            {"custom_id": "ours-0", "response": {"status_code": 200, "body": {"a": 1}}}
        ).encode()
        return [each async for each in api_at(Canned(whole + b"\n" + whole[:20])).results("file-2")]

    with pytest.raises(NoResult, match="malformed_response"):
        asyncio.run(read())
