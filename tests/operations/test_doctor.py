import json
import threading

import pytest
import redis

from evalfarm.doctor import local_checks
from evalfarm.doctor.findings import Diagnosis, DoctorCheck, examine
from evalfarm_simulator import Reply
from tests.operations.helpers import KEY, use_a_key
from tests.support.servers import LOOPBACK, free_port, wait_until


class Report(dict):
    def __init__(self, workspace, *words, exit):
        self.text = json.dumps(document := workspace.json("doctor", *words, exit=exit))
        assert document["ok"] == (exit == 0)
        super().__init__({check["name"]: check["message"] for check in document["checks"]})
        self.statuses = {check["name"]: check["status"] for check in document["checks"]}

    def named(self, status):
        return {name for name in self if self.statuses[name] == status}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(local_checks, "_WATCH_SECONDS", 0.2)


def test_a_sound_farm_costs_one_call_for_each_distinct_model(workspace):
    settings = workspace.simulator.settings_toml().replace("simulated-proposer", "simulated-maintainer")
    workspace.write("evalfarm.toml", settings)
    report = Report(workspace, exit=0)
    assert report.named("ok") >= {"settings", "store", "broker", "actor", "judge", "maintainer", "proposer"}
    assert (report.named("note"), workspace.calls) == ({"prices"}, 4)
    assert "Nothing to fix." in workspace.run("doctor").out


def test_starter_settings_name_the_placeholder_and_the_unset_key(workspace, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    (workspace.folder / "evalfarm.toml").unlink()
    assert "evalfarm init" in Report(workspace, exit=1)["settings"]
    assert not (workspace.folder / ".evalfarm").exists()
    workspace.json("init")
    report = Report(workspace, exit=1)
    assert report.named("failed") == {"actor", "judge"}
    assert "your-model-name" in report["judge"]
    assert "OPENAI_API_KEY is not set" in report["judge"]


def test_every_fault_is_reported_at_once_and_no_secret_is(workspace, broker, monkeypatch, impatient):
    use_a_key(workspace)
    monkeypatch.setenv("TUTOR_KEY", KEY)
    replies = {"judge": Reply.error(401, message=f"Incorrect API key: {KEY}"), "learner": Reply.error(429)}
    workspace.simulator.behaviour.intercept = lambda call: replies.get(call.role)
    monkeypatch.setenv("EVALFARM_STORE", "evalfarm.toml")
    monkeypatch.setenv("EVALFARM_BROKER", broker.url.replace(broker.password, "mistyped"))
    report = Report(workspace, exit=1)
    assert report.named("failed") == {"store", "broker", "judge"}
    assert (report.statuses["actor"], report.statuses["learner"]) == ("ok", "note")
    assert "refuses the password" in report["broker"]
    assert "refused the key" in report["judge"]
    assert KEY not in report.text
    assert "mistyped" not in report.text


def test_broken_settings_do_not_stop_the_checks_of_what_the_environment_names(workspace, monkeypatch):
    workspace.write("evalfarm.toml", "[actor")
    monkeypatch.setenv("EVALFARM_BROKER", f"redis://{LOOPBACK}:{free_port()}/0")
    report = Report(workspace, exit=1)
    assert (report.named("failed"), report.named("skipped")) == (
        {"settings", "broker"},
        {"store", "providers"},
    )


def test_a_broker_that_evicts_and_a_missing_scheduler_are_found(workspace, broker, impatient):
    with redis.Redis.from_url(broker.url) as client:
        client.config_set("maxmemory-policy", "allkeys-lru")
    report = Report(workspace, exit=1)
    assert report.named("failed") == {"broker", "scheduler"}
    assert "Set it to noeviction" in report["broker"]
    assert broker.password not in report.text


def test_a_scheduler_counts_only_while_it_lives(workspace, broker, monkeypatch):
    scheduler = workspace.spawn("scheduler")
    wait_until(lambda: "lease_taken" in workspace.stderr(), "the scheduler", 90)
    assert Report(workspace, exit=1).named("failed") == {"workers"}
    workspace.spawn("worker")
    wait_until(lambda: "worker_started" in workspace.stderr(), "the worker", 90)
    assert Report(workspace, exit=0)["workers"] == "1 reporting."
    scheduler.kill()
    scheduler.wait()
    monkeypatch.setattr(local_checks, "_WATCH_SECONDS", 0.2)
    assert Report(workspace, exit=1).named("failed") == {"scheduler"}


def test_a_farm_that_runs_in_the_folder_is_not_called_embedded(workspace):
    assert "embedded" in Report(workspace, exit=0)["broker"]
    workspace.serve()
    wait_until(lambda: "workers" in Report(workspace, exit=0).named("ok"), "the fleet")
    assert "evalfarm up" in Report(workspace, exit=0)["broker"]


def test_with_a_url_it_tries_the_gate_the_token_and_the_fleet(workspace, monkeypatch):
    report = Report(workspace, "--url", f"http://{LOOPBACK}:{free_port()}", exit=1)
    assert (report.named("failed"), report.named("ok")) == ({"gate"}, set())
    idle = workspace.serve(working=False)
    assert Report(workspace, "--url", idle.url, exit=1).named("failed") == {"token"}
    idle.aim(monkeypatch, idle.token("read"))
    assert Report(workspace, "--project", "other", exit=1).named("failed") == {"token", "scheduler"}
    workspace.serve()
    wait_until(lambda: workspace.run("doctor").code == 0, "the fleet")
    assert Report(workspace, exit=0).named("ok") == {"gate", "store", "token", "scheduler", "workers"}
    assert workspace.calls == 0


def test_a_check_that_hangs_or_crashes_holds_up_no_other():
    over = threading.Event()

    def crash():
        raise RuntimeError(KEY)

    checks = [DoctorCheck("slow", lambda: over.wait() and iter(())), DoctorCheck("crash", crash)]
    found = examine(
        [*checks, DoctorCheck("quick", lambda: iter([Diagnosis("quick", "ok", "")]))], seconds=0.5
    )
    over.set()
    assert [finding.status for finding in found] == ["failed", "failed", "ok"]
    assert KEY not in str(found)


def test_a_long_name_does_not_run_into_its_finding(workspace):
    workspace.configure('[models.much-cheaper]\nprovider = "simulated"\nmodel = "evalfarm-simulated-actor"\n')
    assert "models.much-cheaper  evalfarm-simulated-actor" in workspace.run("doctor").out
