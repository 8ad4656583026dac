"""The API keeps to its own OpenAPI description, its paging and its limits."""

import socket

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks
from schemathesis.specs.openapi import checks as openapi_checks

from evalfarm_gate.api.middleware import MAX_BODY_BYTES
from tests.support.packs import BETTER
from tests.support.workspace import ADMIN_TOKEN, bearer

CHECKS = [
    checks.not_a_server_error,
    openapi_checks.status_code_conformance,
    openapi_checks.content_type_conformance,
    openapi_checks.response_schema_conformance,
]
EXAMPLES = 12

schemathesis.serializer.alias("application/jsonl", "text/plain")


def test_generated_requests_get_only_documented_answers(workspace):
    workspace.init()
    run = workspace.experiment("promote")
    workspace.json("pack", "add", "pack.jsonl")
    real = {
        "project": "default",
        "run": run["id"],
        "revision": "active",
        "session": workspace.json("session", "start")["id"],
        "check": workspace.json("learning-check", "start", "fractions")["id"],
    }
    gate = workspace.serve(working=False)
    schema = schemathesis.openapi.from_url(f"{gate.url}/v1/openapi.json", headers=bearer(ADMIN_TOKEN))
    operations = [result.ok() for result in schema.get_all_operations()]
    succeeded = set()

    for operation in operations:
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
        @given(case=cases, of_real_things=st.sampled_from([True, True, False]))
        def answers_as_documented(case, of_real_things):
            if of_real_things:
                case.path_parameters.update({name: real[name] for name in case.path_parameters.keys() & real})
            response = case.call(headers=bearer(ADMIN_TOKEN))
            case.validate_response(response, checks=CHECKS)
            if response.status_code < 300:
                succeeded.add(case.operation.label)

        answers_as_documented()

    assert len(succeeded) > len(operations) / 2


def test_pages_of_a_list_hold_each_item_once_while_more_are_added(workspace):
    workspace.init()
    gate = workspace.serve(working=False)
    request = {
        "kind": "compare",
        "pack": workspace.json("pack", "add", workspace.pack())["name"],
        "instructions": BETTER,
    }

    def submit():
        return gate.post("/v1/projects/default/runs", json=request).json()["id"]

    submitted, seen, query = [submit() for _ in range(5)], [], {"limit": 2}
    while query:
        page = gate.get("/v1/projects/default/runs", params=query).json()
        seen += [run["id"] for run in page["items"]]
        query = page["next"] and {"limit": 2, "cursor": page["next"]}
        submit()

    assert seen == submitted[::-1]


@pytest.mark.parametrize(("method", "path"), [("POST", "runs"), ("PUT", "registered-packs/packs")])
def test_a_body_past_the_limit_is_refused_before_it_is_sent(workspace, method, path):
    gate = workspace.serve(working=False)
    head = (
        f"{method} /v1/projects/default/{path} HTTP/1.1\r\nhost: gate\r\n"
        f"authorization: Bearer {ADMIN_TOKEN}\r\n"
        f"content-type: application/json\r\ncontent-length: {MAX_BODY_BYTES + 1}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", gate.base_url.port), timeout=30) as connection:
        connection.sendall(head.encode())

        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_body_that_hides_its_length_is_cut_off_at_the_limit(workspace):
    gate = workspace.serve(working=False)
    pieces = (b" " * 2**20 for _ in range(MAX_BODY_BYTES // 2**20 + 1))

    answer = gate.post(
        "/v1/projects/default/runs", content=pieces, headers={"content-type": "application/json"}
    )

    assert (answer.status_code, answer.json()["error"]["code"]) == (413, "too_large")


def test_json_that_cannot_be_stored_is_bad_input(workspace):
    gate = workspace.serve(working=False)
    for body in (b'{"instructions": "\\ud800"}', b"[" * 100_000, b"\xff", b'{"instructions": NaN}'):
        answer = gate.post(
            "/v1/projects/default/pointer", content=body, headers={"content-type": "application/json"}
        )

        assert (answer.status_code, answer.json()["error"]["code"]) == (400, "bad_input")
