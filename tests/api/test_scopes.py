"""Every route against every scope. A new route fails here until someone decides who may use it."""

import pytest

from evalfarm_gate.api.middleware import HEALTH_PATHS
from tests.api.routes import IN_PROJECT, all_routes, filled
from tests.support.packs import BETTER, make_cases
from tests.support.workspace import ADMIN_TOKEN, bearer

ADMIN = {"admin"}
RUN = {"run", "promote", *ADMIN}
READ = {"read", *RUN}
APP = {"app", *ADMIN}
ANY = READ | APP

WITHIN_A_PROJECT = {
    "GET /bench": READ,
    "GET /erasures": READ,
    "POST /erasures": ADMIN,
    "GET /pointer": ANY,
    "POST /prune": ADMIN,
    "GET /trend": READ,
    "GET /holdouts": READ,
    "POST /images": RUN,
    "GET /imports": READ,
    "POST /imports": RUN,
    "DELETE /imports/{entry}": ADMIN,
    "GET /knowledge/patterns": READ,
    "GET /knowledge/proposals": READ,
    "GET /knowledge/snapshots": READ,
    "GET /learning-checks": READ,
    "POST /learning-checks": APP,
    "GET /learning-checks/{check}": ANY,
    "POST /learning-checks/{check}/stages/{stage}": APP,
    "GET /learning-topics": ANY,
    "POST /learning-topics": ADMIN,
    "POST /lint": READ,
    "POST /packs": RUN,
    "POST /plan": RUN,
    "POST /pointer": ADMIN,
    "GET /pointer/history": READ,
    "POST /pointer/rollback": ADMIN,
    "GET /registered-packs": READ,
    "PUT /registered-packs/{name}": ADMIN,
    "GET /revisions/{revision}": READ,
    "GET /runs": READ,
    "POST /runs": RUN,
    "GET /runs/{run}": READ,
    "POST /runs/{run}/calibration": READ,
    "GET /runs/{run}/sample": READ,
    "POST /runs/{run}/cancel": RUN,
    "GET /runs/{run}/export": READ,
    "POST /runs/{run}/pause": RUN,
    "POST /runs/{run}/resume": RUN,
    "GET /runs/{run}/splits/{split}/changes": READ,
    "GET /runs/{run}/splits/{split}/episodes": READ,
    "GET /runs/{run}/splits/{split}/families": READ,
    "GET /runs/{run}/splits/{split}/images/{image}": READ,
    "GET /runs/{run}/splits/{split}/worst": READ,
    "POST /sheets": RUN,
    "POST /runs/{run}/unseal": ADMIN,
    "POST /sessions": APP,
    "GET /sessions/{session}": ANY,
    "GET /verification": READ,
}
ELSEWHERE = {
    "GET /metrics": READ,
    "GET /v1/openapi.json": ANY,
    "GET /v1/tokens": ADMIN,
    "POST /v1/tokens": ADMIN,
    "DELETE /v1/tokens/{token}": ADMIN,
}


def allowed(method, path):
    if path == "/" or path.startswith("/projects"):
        return READ
    if path.startswith(IN_PROJECT):
        return WITHIN_A_PROJECT[f"{method} {path.removeprefix(IN_PROJECT)}"]
    return ELSEWHERE[f"{method} {path}"]


GUARDED = [(method, path) for method, path in all_routes() if path not in HEALTH_PATHS]


@pytest.fixture
def gate(workspace):
    workspace.init()
    return workspace.serve(working=False)


def status(gate, method, path, token):
    [url] = filled(path, project=["default"], split=["train"], stage=["precheck"])
    body = {} if method in ("POST", "PUT") else None
    return gate.request(
        method, url, json=body, headers={"authorization": f"Bearer {token}".strip()}
    ).status_code


def test_each_route_admits_exactly_its_scopes(gate):
    tokens = {scope: gate.token(scope) for scope in ANY}
    for method, path in GUARDED:
        answers = {scope: status(gate, method, path, token) for scope, token in tokens.items()}

        assert {scope for scope, code in answers.items() if code != 403} == allowed(method, path), (
            method,
            path,
        )
        assert not any(code == 401 or code >= 500 for code in answers.values()), (method, path, answers)


def test_only_health_answers_without_a_good_token(gate):
    revoked = gate.token("admin", name="gone")
    gate.delete("/v1/tokens/gone").raise_for_status()
    for token in ("", ADMIN_TOKEN + "x", revoked):
        for method, path in [*GUARDED, ("GET", "/no-such-route"), ("GET", "/docs")]:
            assert status(gate, method, path, token) == 401, (method, path)
        assert [status(gate, "GET", path, token) for path in sorted(HEALTH_PATHS)] == [200, 200]


def test_even_an_admin_is_kept_out_of_other_projects(gate):
    outsider = gate.token("admin", projects=["other"])
    for method, path in GUARDED:
        if "{project}" in path:
            assert status(gate, method, path, outsider) == 403, (method, path)

    gate.token("read", name="not-theirs")
    wider = {"name": "wider", "scopes": ["read"], "projects": ["*"]}
    assert gate.post("/v1/tokens", json=wider, headers=bearer(outsider)).status_code == 403
    assert gate.delete("/v1/tokens/not-theirs", headers=bearer(outsider)).status_code == 404
    assert len(gate.get("/v1/tokens", headers=bearer(outsider)).json()["items"]) == 1


def test_promoting_takes_the_scope_and_a_registered_pack(workspace, gate, monkeypatch):
    workspace.json("pack", "add", workspace.pack(make_cases(seed=1), "tutor.jsonl"))
    (workspace.folder / "tutor.jsonl").unlink()
    promote = ("promote", "--candidate", workspace.write("new.md", BETTER), "--detach", "--cases")

    gate.aim(monkeypatch, gate.token("promote"))
    assert "registered" in workspace.json(*promote, workspace.pack(), exit=4)["error"]["message"]
    run = workspace.json(*promote, "tutor")

    gate.aim(monkeypatch, gate.token("run"))
    for words in ((*promote, "tutor"), ("auto-improve", "--cases", "tutor"), ("runs", "cancel", run["id"])):
        assert workspace.json(*words, exit=4)["error"]["code"] == "forbidden"
    assert workspace.json("compare", *promote[1:], "tutor")["status"] == "running"


def test_a_client_cannot_choose_the_policy_the_judge_or_a_promotions_repeats(workspace, gate):
    digest = workspace.json("pack", "add", workspace.pack())["digest"]
    request = {"kind": "compare", "pack": digest, "instructions": BETTER}
    for loosening in (
        {"policy": "large-pack"},
        {"judge": {"model": "kind"}},
        {"kind": "promote", "repeats": 9},
        {"margin": 0.5},
        {"variants": [{}]},
    ):
        assert gate.post("/v1/projects/default/runs", json=request | loosening).status_code == 400
    assert gate.post("/v1/projects/default/runs", json=request).status_code == 202


def test_a_token_is_shown_once_and_stored_only_as_a_hash(workspace, gate, monkeypatch):
    made = workspace.json("token", "create", "ci", "--scope", "read")
    stored = b"".join(
        path.read_bytes() for path in (workspace.folder / ".evalfarm").rglob("*") if path.is_file()
    )
    assert made["id"].encode() in stored
    assert made["token"][-20:].encode() not in stored
    assert made["token"][-20:] not in workspace.run("token", "list", "--json").out

    gate.aim(monkeypatch, made["token"])
    assert workspace.json("runs", "list") == []
    gate.delete(f"/v1/tokens/{made['id']}").raise_for_status()
    assert workspace.json("runs", "list", exit=4)["error"]["code"] == "forbidden"
