"""Gate, scheduler and workers as separate processes, on real Redis and real S3."""

import signal
import threading

import httpx
import pytest

from evalfarm_simulator import Reply
from tests.support.packs import BASE, BETTER, make_cases, text_of
from tests.support.servers import free_port, wait_until
from tests.support.workspace import ADMIN_TOKEN, kill


class Fleet:
    def __init__(self, workspace):
        self._workspace, self._port = workspace, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.scheduler = workspace.spawn("scheduler")
        self.workers = [workspace.spawn("worker") for _ in range(2)]
        self.start_gate()

    def start_gate(self):
        self.gate = self._workspace.spawn(
            "gate", "--port", self._port, env={"EVALFARM_ADMIN_TOKEN": ADMIN_TOKEN}
        )
        wait_until(self._is_up, "the gate", 60)

    def _is_up(self):
        try:
            return httpx.get(f"{self.url}/healthz", trust_env=False).is_success
        except httpx.TransportError:
            return False


@pytest.fixture
def fleet(workspace, redis_server, s3_location, monkeypatch):
    workspace.configure(
        f'[farm]\nbroker = "{redis_server.url}"\nstore = "{s3_location}"\n',
        provider_extra="max_in_flight = 6",
    )
    running = Fleet(workspace)
    monkeypatch.setenv("EVALFARM_URL", running.url)
    monkeypatch.setenv("EVALFARM_TOKEN", ADMIN_TOKEN)
    workspace.init(BASE)
    return running


def start_promotion(workspace, cases, name="a"):
    candidate = workspace.write(f"{name}.md", f"{BETTER} Sign as {name}.")
    return workspace.spawn(
        "promote", "--cases", workspace.pack(cases, f"{name}.jsonl"), "--candidate", candidate, "--json"
    )


def test_of_two_racing_promotions_one_wins_and_the_other_keeps_its_holdout(workspace, fleet):
    packs = {name: make_cases(seed=seed) for seed, name in enumerate("ab")}
    reached, both_under_way = set(), threading.Event()

    def hold_validations(call):
        names = {name for name, cases in packs.items() if text_of(cases[6]) in call.text}
        reached.update(names)
        if len(reached) == 2:
            both_under_way.set()
        return Reply(until=both_under_way) if names else None

    workspace.simulator.behaviour.intercept = hold_validations
    processes = [start_promotion(workspace, cases, name) for name, cases in packs.items()]

    assert sorted(process.wait(120) for process in processes) == [0, 4], workspace.stderr()
    loser, winner = sorted(workspace.json("runs", "list"), key=lambda run: run["activated"])
    assert (loser["status"], loser["error"]["code"]) == ("refused", "stale_incumbent")
    assert "holdout" not in loser["splits"]
    active = workspace.json("revision", "show")
    assert (active["generation"], active["digest"]) == (1, winner["candidate"])
    assert workspace.json("verify")["verdicts"] == 1
    assert not (workspace.folder / ".evalfarm").exists()


def test_a_waiting_client_gets_its_verdict_through_the_loss_of_every_part(
    workspace, fleet, redis_server, s3_server
):
    """Each part dies while replies are being held back, so every fault meets calls in flight."""
    marks = [20, 60, 100, 140, 180, 220]
    releases = {mark: threading.Event() for mark in marks}
    workspace.simulator.behaviour.intercept = lambda _: next(
        (
            Reply(until=releases[mark])
            for mark in marks
            if workspace.calls >= mark and not releases[mark].is_set()
        ),
        None,
    )

    def lose_a_worker():
        kill(fleet.workers[0])
        workspace.spawn("worker")

    def drain_a_worker():
        fleet.workers[1].send_signal(signal.SIGTERM)

    def lose_redis():
        redis_server.kill()
        redis_server.start()

    def lose_the_scheduler():
        kill(fleet.scheduler)
        workspace.spawn("scheduler")

    def lose_the_gate():
        kill(fleet.gate)
        fleet.start_gate()

    def lose_the_store():
        s3_server.kill()
        releases[marks[-1]].set()
        try:
            wait_until(lambda: httpx.get(f"{fleet.url}/readyz", timeout=30).status_code == 503, "the outage")
        finally:
            s3_server.start()

    client = start_promotion(workspace, make_cases(["validation", "holdout"], families=35))
    faults = (lose_a_worker, drain_a_worker, lose_redis, lose_the_scheduler, lose_the_gate, lose_the_store)
    for mark, fault in zip(marks, faults, strict=True):
        wait_until(lambda mark=mark: workspace.calls > mark, f"progress before {fault.__name__}", 60)
        fault()
        releases[mark].set()

    run = workspace.finish(client)
    assert (run["activated"], workspace.generation, fleet.workers[1].wait(30)) == (True, 1, 0)
    assert workspace.calls <= 280 + 24
    assert workspace.json("verify")["ok"]
