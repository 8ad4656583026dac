"""What keeps commands quick to start. The times themselves are in benchmarks/speed.py."""

import subprocess
import sys

from tests.support.packs import make_cases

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
