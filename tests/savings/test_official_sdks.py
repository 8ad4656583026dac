"""No hosted provider can be called in a test, so the vendors' own SDKs stand in for their contracts.

They drive the simulator's batch routes and parse its replies strictly. Then every request that the farm
sends is checked against their types.
"""

import json
from collections.abc import Iterator
from email.parser import BytesParser
from email.policy import HTTP
from urllib.parse import parse_qsl

import anthropic
import openai
import pytest
from anthropic.types.messages import batch_create_params as anthropic_create
from anthropic.types.messages import batch_list_params as anthropic_list
from openai.types import batch_create_params, batch_list_params, file_create_params, file_list_params
from openai.types.chat import ChatCompletion, completion_create_params
from pydantic import TypeAdapter

from evalfarm_simulator import MODELS
from tests.savings.test_batch import TRAIN, bench, set_up

ASKED = {"model": MODELS["actor"], "max_tokens": 200, "messages": [{"role": "user", "content": "Help?"}]}
STRICT = {"api_key": "made-up", "max_retries": 0, "_strict_response_validation": True}


def test_the_openai_sdk_runs_a_batch(simulator):
    bodies = {"late": ASKED, "good": ASKED, "bad": ASKED | {"messages": []}}
    rows = [
        {"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body}
        for name, body in reversed(bodies.items())
    ]
    simulator.behaviour.batch.requests_to_expire = 1
    with openai.OpenAI(base_url=simulator.url, **STRICT) as client:
        file = client.files.create(
            file=("in.jsonl", "\n".join(map(json.dumps, rows)).encode()), purpose="batch"
        )
        asked = {"input_file_id": file.id, "endpoint": "/v1/chat/completions", "completion_window": "24h"}
        batch = client.batches.retrieve(client.batches.create(**asked, metadata={"a": "b"}).id)
        assert (batch.status, batch.metadata, batch.request_counts.completed) == ("expired", {"a": "b"}, 1)
        (good,) = map(json.loads, client.files.content(batch.output_file_id).text.splitlines())
        assert ChatCompletion.model_validate(good["response"]["body"]).choices[0].message.content
        late, bad = map(json.loads, client.files.content(batch.error_file_id).text.splitlines())
        assert (late["error"]["code"], bad["response"]["status_code"]) == ("batch_expired", 400)

        simulator.behaviour.batch.seconds = 1e6
        second = client.batches.create(**asked)
        assert client.batches.cancel(second.id).status == "cancelling"
        assert [each.status for each in client.batches.list(limit=1)] == ["cancelled", "expired"]
        assert all(client.files.delete(each.id).deleted for each in client.files.list().data)
    assert (simulator.batches.kept, simulator.books.answered.total()) == ([], 1)


def test_the_anthropic_sdk_runs_a_batch(simulator):
    bodies = {"bad": ASKED | {"messages": []}, "good": ASKED, "late": ASKED}
    rows = [{"custom_id": name, "params": body} for name, body in bodies.items()]
    simulator.behaviour.batch.requests_to_expire = 1
    with anthropic.Anthropic(base_url=simulator.url.removesuffix("/v1"), **STRICT) as client:
        batches = client.messages.batches
        batch = batches.retrieve(batches.create(requests=rows).id)
        results = {each.custom_id: each.result for each in batches.results(batch.id)}
        assert (batch.processing_status, results["late"].type) == ("ended", "expired")
        assert results["bad"].error.error.type == "invalid_request_error"
        assert results["good"].message.content[0].text

        simulator.behaviour.batch.seconds = 1e6
        assert batches.cancel(batches.create(requests=rows).id).processing_status == "canceling"
        listed = list(batches.list(limit=1))
        assert [each.request_counts.canceled for each in listed] == [3, 0]
        for each in listed:
            batches.delete(each.id)
    assert simulator.batches.kept == []


def conforms(kind, value):
    """Validation drops the keys that the type lacks, so a value conforms only if it comes back whole."""
    return _plain(TypeAdapter(kind).validate_python(value)) == value


def _plain(value):
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_our_requests_have_the_sdks_types(workspace, monkeypatch, api):
    routes, requests = workspace.simulator.batches, []
    serve = routes.serve
    monkeypatch.setattr(routes, "serve", lambda request: requests.append(request) or serve(request))
    set_up(workspace, api).replies_to_lose = 1
    bench(workspace, TRAIN[:2])
    kinds = {
        ("POST", "/v1/batches"): batch_create_params.BatchCreateParams,
        ("GET", "/v1/batches"): batch_list_params.BatchListParams,
        ("GET", "/v1/files"): file_list_params.FileListParams,
        ("POST", "/v1/messages/batches"): anthropic_create.BatchCreateParams,
        ("GET", "/v1/messages/batches"): anthropic_list.BatchListParams,
    }
    checked = []
    for request in requests:
        if kind := kinds.get((request.method, request.path)):
            query = {
                name: int(value) if value.isdigit() else value for name, value in parse_qsl(request.query)
            }
            checked.append((kind, json.loads(request.body) if request.body else query))
        elif request.path == "/v1/files":
            head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
            parts = BytesParser(policy=HTTP).parsebytes(head + request.body).iter_parts()
            form = {
                each.get_param("name", header="content-disposition"): each.get_payload(decode=True)
                for each in parts
            }
            assert form.keys() == {"file", "purpose", "expires_after[anchor]", "expires_after[seconds]"}
            expiry = {
                "anchor": form["expires_after[anchor]"].decode(),
                "seconds": int(form["expires_after[seconds]"]),
            }
            checked.append((file_create_params.ExpiresAfter, expiry))
            bodies = (json.loads(line)["body"] for line in form["file"].splitlines())
            checked += [
                (completion_create_params.CompletionCreateParamsNonStreaming, body) for body in bodies
            ]
    assert len({kind for kind, _ in checked}) == (5 if api == "openai" else 2)
    for kind, value in checked:
        assert conforms(kind, value), (kind, value)
        assert not conforms(kind, value | {"made_up": 1})
