"""A command that is stopped, repeated or kept waiting says what is going on, and wastes nothing."""

import os
import signal
import threading
from contextlib import contextmanager

import pytest

from evalfarm.client import runs
from evalfarm.client.http import Connection
from evalfarm.embedded import farm
from evalfarm_core.errors import NotFound, Unreachable
from evalfarm_gate.runs import view
from evalfarm_scheduler import scheduler
from evalfarm_simulator import Reply
from tests.experiments.test_pauses import bench, hold_after
from tests.support.packs import make_cases
from tests.support.servers import wait_until


@pytest.fixture(autouse=True)
def initialised(workspace):
    workspace.init()


def test_a_reply_that_comes_after_the_scheduler_has_left_is_not_paid_for_again(workspace, monkeypatch):
    monkeypatch.setattr(scheduler, "DRAIN_SECONDS", 0)
    release = hold_after(workspace, 0)

    def interrupt_with_calls_in_flight(*_, **__):
        wait_until(lambda: workspace.calls == 3, "the calls")
        threading.Timer(2, release.set).start()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(runs, "wait", interrupt_with_calls_in_flight)
        run = bench(workspace, families=3, exit=5)

    assert workspace.json("runs", "resume", run["id"])["status"] == "completed"
    assert workspace.calls == 6


def test_a_second_ctrl_c_leaves_at_once_and_still_names_the_run(workspace):
    release = hold_after(workspace, 0)
    process = workspace.spawn("teaching-bench", "--cases", workspace.pack(), "--json")
    wait_until(lambda: workspace.calls, "a call in flight")
    process.send_signal(signal.SIGINT)
    wait_until(lambda: workspace.json("runs", "list")[0]["status"] == "paused", "the pause")
    process.send_signal(signal.SIGINT)

    assert workspace.finish(process, exit=5, seconds=farm.GRACE_SECONDS - 10)["status"] == "paused"
    release.set()


def test_ctrl_c_while_the_services_start_pauses_the_run(workspace, monkeypatch):
    @contextmanager
    def interrupted(*_):
        raise KeyboardInterrupt
        yield

    monkeypatch.setattr(farm, "driving", interrupted)
    assert bench(workspace, exit=5)["status"] == "paused"


def test_sigterm_while_the_pack_is_read_still_gives_a_document(workspace, monkeypatch):
    monkeypatch.setattr(runs, "read_pack", lambda _: os.kill(os.getpid(), signal.SIGTERM))
    assert bench(workspace, exit=5)["error"]["code"] == "interrupted"


def test_a_retried_job_goes_on_with_its_paused_run_but_keeps_its_cap(workspace):
    workspace.simulator.behaviour.intercept = lambda _: Reply(status=402)
    first = bench(workspace, "--key", "job", "--max-calls", 4, families=3, exit=5)
    assert first["error"]["code"] == "quota_exhausted"
    workspace.simulator.behaviour.intercept = lambda _: None

    again = bench(workspace, "--key", "job", families=3, exit=5)

    assert (again["id"], again["error"]["code"], again["usage"]["calls"]) == (first["id"], "max_calls", 4)


def test_a_retried_job_undoes_a_persons_pause_only_on_their_own_farm(workspace, monkeypatch):
    run = bench(workspace, "--key", "job", "--detach", families=3)
    workspace.json("runs", "pause", run["id"])
    with monkeypatch.context() as patch:
        workspace.serve(working=False).aim(patch)
        assert bench(workspace, "--key", "job", families=3, exit=5)["status"] == "paused"
    assert bench(workspace, "--key", "job", families=3)["status"] == "completed"


def test_a_command_that_waits_its_turn_is_not_told_to_resume(workspace, monkeypatch):
    release = hold_after(workspace, 0)
    first = workspace.spawn("teaching-bench", "--cases", workspace.pack(name="first.jsonl"), "--json")
    wait_until(lambda: workspace.calls, "a call in flight")
    monkeypatch.setattr(view, "_SILENT_SECONDS", 0)
    monkeypatch.setattr("evalfarm.output.progress._FIRST_LINE_SECONDS", 0)
    threading.Timer(1, release.set).start()

    second = workspace.run("teaching-bench", "--cases", workspace.pack(make_cases(["train"], families=2)))

    assert "waiting for another command" in second.err
    assert (second.code, workspace.finish(first)["status"]) == (0, "completed")


def test_a_gate_that_drops_away_is_mentioned_and_a_run_that_vanishes_is_no_bad_input(workspace, monkeypatch):
    run = bench(workspace, "--detach")
    answers = iter([run, Unreachable("The gate is out of reach."), NotFound("No such run.")])

    def answer(*_, **__):
        if isinstance(found := next(answers), Exception):
            raise found
        return found

    monkeypatch.setattr(Connection, "get", answer)
    result = workspace.run("runs", "watch", run["id"])

    assert result.code == 5
    assert "out of reach. Trying again" in result.err
    assert f"evalfarm runs resume {run['id']}" in result.err
