"""Sessions, and the Python client against a served gate."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import evalfarm
from evalfarm import Client, EvalfarmError
from evalfarm_gate.bench.audit import check_learners
from tests.learners.conftest import PROJECT
from tests.support.packs import BASE, BETTER
from tests.support.workspace import ADMIN_TOKEN, bearer

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


def test_a_session_keeps_its_revision_through_promotion_and_rollback(workspace):
    first = workspace.init()["digest"]
    gate = workspace.serve()
    with Client(gate.url, gate.token("app")) as app, Client(gate.url, ADMIN_TOKEN) as admin:
        before = app.start_session("ada")
        run = admin.wait(admin.submit("promote", workspace.pack(), instructions=BETTER).id, timeout=120)
        assert (run.status, admin.run(run.id).activated, admin.revision().generation) == ("accepted", True, 1)
        assert admin.revision(0).digest == run.incumbent
        during = app.start_session()
        assert app.session(before.id) == before
        gate.post(f"{PROJECT}/pointer/rollback", json={}).raise_for_status()
        after = app.start_session()

        held = [app.session(each.id) for each in (before, during, after)]
        assert [(each.revision, each.generation, each.instructions) for each in held] == [
            (first, 0, BASE),
            (run.candidate, 1, BETTER),
            (first, 2, BASE),
        ]
        check = app.start_learning_check("fractions", session=during.id)
        assert (check.revision, check.generation) == (run.candidate, 1)
    assert workspace.json("verify")["ok"]


def test_the_commands_start_and_show_a_session(workspace):
    assert workspace.json("session", "start", exit=2)["error"]["code"] == "no_revision"
    digest = workspace.init()["digest"]
    started = workspace.json("session", "start", "--learner", "ada")
    assert (started["revision"], started["generation"], started["instructions"]) == (digest, 0, BASE)
    assert workspace.json("session", "show", started["id"]) == started
    assert BASE in workspace.run("session", "show", started["id"]).out
    for name in (started["id"][:-1], "../pointer", ""):
        assert workspace.json("session", "show", name, exit=2)["error"]["code"] == "not_found"


def test_a_start_whose_answer_is_lost_makes_one_session(workspace, client, monkeypatch):
    workspace.init()
    send, lost = httpx.Client.send, []

    def lose_the_first(self, request, **options):
        response = send(self, request, **options)
        if not lost:
            lost.append(response.json()["id"])
            raise httpx.ReadError("lost")
        return response

    monkeypatch.setattr(httpx.Client, "send", lose_the_first)
    assert [client.start_session("ada").id] == lost
    assert list(workspace.farm().project("default").store.ref_names("sessions")) == lost


def test_a_key_belongs_to_one_request_of_one_token(workspace, gate, client):
    workspace.init()
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda _: client.start_session("ada", key="1").id, range(6)))
    assert len(ids) == 1
    with pytest.raises(EvalfarmError, match="another request"):
        client.start_session("bo", key="1")
    with Client(gate.url, gate.token("app")) as other:
        assert other.start_session("ada", key="1").id not in ids


def test_each_scope_reaches_only_its_own_routes(workspace, gate):
    workspace.init()
    app, reader = bearer(gate.token("app")), bearer(gate.token("read"))
    session = gate.post(f"{PROJECT}/sessions", headers=app).json()["id"]
    for headers, method, path, status in [
        (reader, "GET", f"sessions/{session}", 200),
        (reader, "POST", "sessions", 403),
        (reader, "POST", "learning-checks", 403),
        (reader, "POST", "imports", 403),
        (app, "GET", "learning-topics", 200),
        (app, "POST", "learning-topics", 403),
        (app, "GET", "learning-checks", 403),
        (app, "GET", "bench", 403),
    ]:
        assert gate.request(method, f"{PROJECT}/{path}", headers=headers).status_code == status, path
    assert gate.get(f"/v1/projects/other/sessions/{session}").status_code == 404


def test_verify_names_what_a_learners_record_has_lost(workspace):
    workspace.init()
    session = workspace.json("session", "start")["id"]
    check = workspace.json("learning-check", "start", "fractions", "--session", session)
    workspace.json("bench", "import", workspace.write("q.csv", f"session,score\n{session},1/2\n"))
    project = workspace.farm().project("default")
    assert not list(check_learners(project))

    project.store.delete_ref(f"sessions/{session}")
    next(workspace.folder.rglob(check["bank"].removeprefix("sha256:"))).unlink()

    damaged = workspace.json("verify", exit=1)["damaged"]
    assert [each["place"] for each in damaged] == [f"learning check {check['id']}"] * 2 + ["imports"]
    assert all("is missing" in each["problem"] for each in damaged)


def test_the_manuals_examples_run_and_it_lists_every_public_name(workspace, monkeypatch, capsys):
    workspace.init()
    workspace.pack()
    workspace.write("candidate.md", BETTER)
    workspace.serve().aim(monkeypatch)
    monkeypatch.setattr("builtins.input", lambda prompt: "3/8")
    text = MANUAL.read_text()
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, {})
    assert capsys.readouterr().out.splitlines() == [BASE, "1 of 5", f"{BASE} False True", "accepted 0.25"]
    methods = [name for name in vars(Client) if not name.startswith("_")]
    assert [name for name in (*evalfarm.__all__, *methods) if f"`{name}" not in text] == []
