import re
import time

from evalfarm_core.protocol.fleet_status import FleetStatus, PoolStatus
from evalfarm_core.protocol.run_control import PoolUse
from evalfarm_simulator import Reply
from evalfarm_storage.open_runs import FLEET_REF
from tests.operations.helpers import ROOT, Scrape
from tests.support.packs import BASE, SAME
from tests.support.servers import wait_until
from tests.support.workspace import bearer

PRICES = "input_price_per_million = 1.0\noutput_price_per_million = 2.0"


def test_metrics_agree_with_what_the_provider_saw(workspace, monkeypatch):
    workspace.configure(role_extra=PRICES)
    refusals = [Reply.error(429, retry_after=0.05)] * 2
    workspace.simulator.behaviour.intercept = lambda _: refusals.pop() if refusals else None
    gate = workspace.serve()
    gate.aim(monkeypatch)
    workspace.init()
    usage = workspace.experiment("compare")["usage"]

    def complete():
        scrape = Scrape(gate.get("/metrics"))
        return scrape if scrape("attempts_total", outcome="done") == workspace.calls else None

    value = wait_until(complete, "the scheduler's report")
    assert value("attempts_total", outcome="throttled") == 2
    assert value("call_seconds_count") == value("call_seconds_bucket", le="+Inf") == usage["calls"] == 24
    assert value("tokens_total", direction="input") == usage["input_tokens"]
    assert value("tokens_total", direction="output") == usage["output_tokens"]
    assert abs(value("cost_total") - usage["cost"]) < 1e-6
    assert (value("scheduler_up"), value("workers"), value("fleet_admissible_calls")) == (1, 1, 0)
    assert value("verdicts", kind="compare", verdict="accepted") == value("verdicts") == 1


def test_a_token_sees_only_the_runs_of_its_projects_and_ended_ones_are_not_read(workspace, monkeypatch):
    workspace.init()
    workspace.experiment("compare", None, SAME, exit=1)
    workspace.json("revision", "init", workspace.write("base.md", BASE), "--project", "other")
    paused = workspace.experiment("compare", None, SAME, "--project", "other", "--max-calls", 0, exit=5)
    backend, reads = workspace.farm().backend, []
    read = backend.read
    monkeypatch.setattr(backend, "read", lambda key: reads.append(key) or read(key))
    gate = workspace.serve(working=False, backend=backend)

    assert gate.get("/metrics", headers=bearer("unknown")).status_code == 401
    assert gate.get("/metrics", headers=bearer(gate.token("app"))).status_code == 403
    narrow = gate.get("/metrics", headers=bearer(gate.token("read")))
    assert Scrape(narrow)("runs") == Scrape(narrow)("runs", status="rejected") == 1
    assert "other" not in narrow.text
    assert Scrape(gate.get("/metrics"))("runs", project="other", status="paused") == 1

    workspace.json("runs", "cancel", paused["id"], "--project", "other")
    value = Scrape(gate.get("/metrics"))
    assert (value("runs", status="paused"), value("runs", status="cancelled")) == (0, 1)
    reads.clear()
    assert Scrape(gate.get("/metrics"))("runs") == 2
    assert [key for key in reads if "/runs/" in key or "/objects/" in key] == []


def test_a_damaged_run_is_counted_as_such(workspace):
    workspace.init()
    run = workspace.json("teaching-bench", "--cases", workspace.pack())
    (workspace.folder / ".evalfarm/default/refs/runs" / run["id"]).write_text("{")
    assert workspace.json("runs", "list") == []
    assert Scrape(workspace.serve(working=False).get("/metrics"))("runs", status="damaged") == 1


def test_a_silent_scheduler_leaves_no_backlog_to_scale_on(workspace):
    now = [time.time()]
    gate = workspace.serve(working=False, clock=lambda: now[0])
    assert [(s.name, s.value) for s in Scrape(gate.get("/metrics")).samples] == [("evalfarm_scheduler_up", 0)]
    use = PoolUse(name='a "pool"\n', used=0.9, requests_per_minute=60, tokens_per_minute=900, in_flight=2)
    pool = PoolStatus(use=use, backlog=5000, admissible=3, latency_counts=(1, 2, *[0] * 9, 4))
    status = FleetStatus(updated=now[0], workers=1, max_in_flight=256, pools=(pool,))
    workspace.farm().store.swap_ref(FLEET_REF, None, status)

    value = Scrape(response := gate.get("/metrics"))
    assert value("backlog_jobs", pool=use.name) == 5000
    assert (value("fleet_admissible_calls"), value("allowance_used_ratio")) == (3, 0.9)
    assert [value("call_seconds_bucket", le=le) for le in ("0.1", "0.25", "300.0", "+Inf")] == [1, 3, 3, 7]
    served = set(re.findall(r"# TYPE (\w+)", response.text))
    documented = set(re.findall(r"evalfarm_[a-z_]+", (ROOT / "docs/monitoring.md").read_text()))
    assert served | {"evalfarm_webhooks_pending"} == documented
    assert set(re.findall(r"evalfarm_[a-z_]+", (ROOT / "k8s/autoscaler.yaml").read_text())) <= served

    now[0] += 60
    value = Scrape(gate.get("/metrics"))
    assert (value("scheduler_up"), value("scheduler_report_age_seconds")) == (0, 60)
    assert value("fleet_admissible_calls") is value("backlog_jobs") is None
