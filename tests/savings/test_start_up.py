"""What keeps commands quick to start. The times themselves are in benchmarks/speed.py."""

import subprocess
import sys

import pytest

from evalfarm.embedded.farm import LocalGate
from evalfarm_core.settings.file import SettingsFile
from tests.support.packs import make_cases
from tests.support.workspace import ServedGate, bearer

LOADED = (
    "import sys; from evalfarm.main import run; run(['runs', 'list']); print(*sys.modules, file=sys.stderr)"
)


def test_an_embedded_list_loads_no_web_stack_and_equals_the_apis(workspace, monkeypatch):
    workspace.init()
    pack = workspace.pack(make_cases(("train",), 1))
    for label in ("a=1", "a=2"):
        workspace.json("teaching-bench", "--cases", pack, "--label", label)
    loaded = subprocess.run(
        [sys.executable, "-c", LOADED], capture_output=True, text=True, check=True
    ).stderr.split()
    assert "evalfarm_gate.runs.catalog.listing" in loaded
    assert {"fastapi", "uvicorn", "httpx", "celery", "numpy", "scipy", "boto3"}.isdisjoint(loaded)

    queries = [(), ("--limit", 1), ("--label", "a=1"), ("--status", "paused"), ("--kind", "sweeep")]
    embedded = [workspace.run("runs", "list", "--json", *query) for query in queries]
    workspace.serve().aim(monkeypatch)
    assert embedded == [workspace.run("runs", "list", "--json", *query) for query in queries]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/openapi.json", 200),
        ("GET", "/healthz", 200),
        ("GET", "/v1/projects/default/verification", 200),
        ("GET", "/v1/projects/default/nothing", 404),
        ("PATCH", "/v1/projects/default/runs", 405),
    ],
)
def test_a_commands_gate_adds_routes_when_asked_and_answers_as_a_served_one(workspace, method, path, status):
    workspace.init()
    expected = workspace.serve(working=False).request(method, path)
    with (
        LocalGate(SettingsFile(workspace.folder / "evalfarm.toml"), writing=False) as gate,
        ServedGate(gate.url) as http,
    ):
        http.headers.update(bearer(gate.token))
        assert http.get("/v1/projects/default/runs").status_code == 200
        answer = http.request(method, path)
    assert (answer.status_code, answer.json()) == (status, expected.json())
