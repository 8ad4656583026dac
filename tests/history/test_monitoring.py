"""The alert rules and the dashboard, evaluated by promtool on what a gate really exports."""

import json
import subprocess
import time

import pytest
import yaml

from evalfarm_core.protocol.fleet_status import LATENCY_BOUNDS, FleetStatus, PoolStatus
from evalfarm_core.protocol.run_control import PoolUse
from evalfarm_gate.project import pointer
from evalfarm_gate.runs import control
from evalfarm_gate.runs.catalog import index
from evalfarm_storage.open_runs import FLEET_REF
from tests.history.test_webhooks import notifying
from tests.operations.helpers import ROOT, Scrape
from tests.support.packs import make_cases
from tests.support.servers import require

RULES = ROOT / "monitoring/alerts.yaml"
POOL = PoolStatus(
    use=PoolUse(name="main/model", used=0.9, in_flight=2),
    backlog=50,
    outcomes={"done": 7},
    latency_counts=(1,) * (len(LATENCY_BOUNDS) + 1),
)


@pytest.fixture
def scrape(history, workspace, monkeypatch):
    farm = notifying(history.project).farm

    def scraped(*, workers=1, age=0, rising=True):
        """An hour of series from one scrape. Counters rise if the pool is finishing jobs."""
        status = FleetStatus(updated=time.time() - age, workers=workers, max_in_flight=256, pools=(POOL,))
        farm.store.update_ref(FLEET_REF, FleetStatus, lambda _: status)
        gate, series = workspace.serve(working=False, backend=farm.backend, settings=farm.settings), []
        for sample in Scrape(gate.get("/metrics")).samples:
            labels = ",".join(f"{name}={json.dumps(value)}" for name, value in sample.labels.items())
            step = sample.value if rising and sample.name.endswith(("_total", "_bucket")) else 0
            series.append({"series": f"{sample.name}{{{labels}}}", "values": f"{sample.value:f}+{step:f}x60"})
        return series

    workspace.serve(working=False, backend=farm.backend).aim(monkeypatch)
    return scraped


def register(workspace, name, seed):
    workspace.json("pack", "add", workspace.pack(make_cases(seed=seed)), "--name", name)


def check(folder, *cases):
    """Each case is the input series, and for each query the label sets of the ones that it must give."""
    tests = [
        {
            "interval": "1m",
            "input_series": series,
            "promql_expr_test": [
                {
                    "expr": query,
                    "eval_time": "59m",
                    "exp_samples": [{"labels": each, "value": 1} for each in wanted],
                }
                for query, wanted in queries.items()
            ],
        }
        for series, queries in cases
    ]
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    done = subprocess.run(
        [require("promtool"), "test", "rules", folder / "test.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def firing(*names):
    query = 'group by (alertname) (ALERTS{alertstate="firing"})'
    return {query: [f'{{alertname="Evalfarm{name}"}}' for name in names]}


def test_each_alert_fires_for_its_fault_and_none_on_a_sound_farm(history, workspace, scrape):
    project, backend = history.project, history.project.farm.backend
    register(workspace, "tutor", seed=1)
    cases = [(scrape(), firing("RunPaused", "FewHoldoutsLeft"))]
    register(workspace, "spare", seed=2)
    control.cancel(project, history.paused, "admin")
    cases += [
        (scrape(), firing()),
        (scrape(age=60), firing("NoScheduler")),
        (scrape(workers=0), firing("NoWorker")),
        (scrape(rising=False), firing("PoolStarved")),
        ([], firing("MetricsAbsent")),
    ]
    pointer.roll_back(notifying(project), "0", "admin")
    backend.replace(key := f"default/refs/runs/{history.first}", b"{", backend.version(key))
    index.refresh(project, [history.first])
    cases.append((scrape(), firing("WebhooksUndelivered", "RunDamaged")))
    check(workspace.folder, *cases)
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert [rule["alert"] for rule in rules if rule["alert"] not in str(cases)] == []


def test_each_panel_of_the_dashboard_has_data(workspace, scrape):
    register(workspace, "tutor", seed=1)
    panels = json.loads((ROOT / "monitoring/grafana-dashboard.json").read_text())["panels"]
    queries = [
        each["expr"].replace("$__rate_interval", "5m") for panel in panels for each in panel["targets"]
    ]
    check(workspace.folder, (scrape(), {f"group({query})": ["{}"] for query in queries}))
