"""One farm with a run of every kind, which the tests of this folder read and do not change."""

import json
from contextlib import chdir, closing
from types import SimpleNamespace

import pytest

from evalfarm.client.http import Connection
from evalfarm.client.runs import pack_name, submit, wait
from evalfarm.embedded.farm import driving
from evalfarm_simulator import Reply, Simulator
from tests.pages.physics import make_runs
from tests.pages.support import HOSTILE, SEALED, crawl, visitor
from tests.support.packs import BASE, BETTER, families_of, make_cases, with_regression, with_tie
from tests.support.workspace import ADMIN_TOKEN, Workspace

_LIMITED_AND_PRICED = {
    "provider_extra": "requests_per_minute = 60000",
    "role_extra": "input_price_per_million = 1\noutput_price_per_million = 4",
}


@pytest.fixture(scope="package")
def farm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("farm")
    with Simulator() as simulator, Workspace(folder, simulator) as workspace:

        def configure(more=""):
            workspace.configure("[run]\nretry_seconds = 0.5\n" + more, **_LIMITED_AND_PRICED)

        configure()
        gate = workspace.serve(working=False)
        with chdir(folder):
            workspace.init()
            with driving(workspace.farm()), closing(Connection(gate.url, ADMIN_TOKEN, "physics")) as other:
                runs = _every_kind_of_run(workspace, Connection(gate.url, ADMIN_TOKEN))
                physics = make_runs(workspace, other, configure)
        configure()
        yield SimpleNamespace(workspace=workspace, gate=gate, runs=runs, physics=physics)


@pytest.fixture(scope="package")
def client(farm):
    with closing(visitor(farm.gate)) as signed_in:
        yield signed_in


@pytest.fixture(scope="package")
def everything(client):
    return crawl(client)


def _every_kind_of_run(workspace, connection):
    behaviour = workspace.simulator.behaviour

    def run(status, kind, cases, **fields):
        started = submit(connection, kind, workspace.pack(cases), **fields)
        ended = wait(connection, started.id, timeout=60)
        assert ended.status == status, ended
        return ended.id

    mixed = make_cases("validation", families=12)
    first, second, *_ = families_of(mixed, "validation")
    mixed = with_tie(with_regression(mixed, first), second)
    training = make_cases("train", families=3)
    labels = [{"case_id": case["id"], "response": HOSTILE, "labels": {"hint": True}} for case in training]
    runs = {
        "rejected": run("rejected", "compare", mixed, instructions=BETTER),
        "paused": run("paused", "compare", mixed[:6], instructions=BETTER, max_calls=20),
        "sweep": run("completed", "sweep", training, variants=[{"temperature": t} for t in (0, 0.5, 1)]),
        "calibration": run("completed", "calibrate", training, labels=labels),
    }
    behaviour.intercept = lambda call: _refuse(call, mixed[0]["messages"][0]["content"])
    runs["invalid"] = run("invalid", "compare", mixed[:6], instructions=BETTER)
    behaviour.intercept = _be_hostile
    runs["hostile"] = run("rejected", "compare", _hostile_cases(), instructions=f"{BASE} {HOSTILE}")
    behaviour.intercept = None
    workspace.configure('[gate]\npolicy = "large-pack"\n', **_LIMITED_AND_PRICED)
    many = make_cases("validation", families=25, seed=3)
    runs["binned"] = run("rejected", "compare", with_regression(many, many[0]["family"]), instructions=BETTER)
    runs["improved"] = run("accepted", "auto-improve", [_marked(case) for case in make_cases(seed=1)])
    for name, cases in (
        ("spent", "pack.jsonl"),
        ("fresh", workspace.pack(make_cases(seed=4), "fresh.jsonl")),
    ):
        connection.send("PUT", f"registered-packs/{name}", {"digest": pack_name(connection, cases)})
    connection.close()
    return runs


def _refuse(call, question):
    return Reply.error(400, message=HOSTILE) if call.role == "actor" and question in call.text else None


def _be_hostile(call):
    if call.role == "actor":
        return Reply.text(HOSTILE)
    marks = [{"criterion_id": HOSTILE, "rationale": HOSTILE, "passed": True}]
    return Reply.text(json.dumps({"judgments": marks}))


def _hostile_cases():
    (case,) = make_cases("validation", families=1, seed=2)
    return [
        case
        | {
            "id": HOSTILE,
            "family": HOSTILE,
            "messages": [{"role": "user", "content": HOSTILE}],
            "script": ["And a second question?", {"say": "Hello again.", "new_conversation": True}],
            "reference": HOSTILE,
            "rubric": [{"id": HOSTILE, "description": HOSTILE}],
        }
    ]


def _marked(case):
    """Everything that names or quotes a holdout case holds one word, which can be searched for."""
    if case["split"] != "holdout":
        return case
    return case | {
        "id": SEALED + case["id"],
        "family": SEALED + case["family"],
        "domain": SEALED,
        "metadata": {SEALED: SEALED},
        "messages": [{"role": "user", "content": f"{SEALED} {case['messages'][0]['content']}"}],
        "rubric": [row | {"id": SEALED + row["id"]} for row in case["rubric"]],
    }
