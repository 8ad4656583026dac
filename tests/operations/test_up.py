import json
import os
import shutil
import signal
import socket
import sys
from pathlib import Path

import httpx
import pytest

from evalfarm.serve.layout import Ports
from evalfarm.serve.supervisor import Service, Supervisor
from evalfarm_core.errors import EvalfarmError
from tests.operations.helpers import KEY, announcement, hold_replies, is_running, status_of, use_a_key
from tests.support.servers import LOOPBACK, free_port, require, wait_until
from tests.support.workspace import ADMIN_TOKEN

ANY_PORTS = ("--port", 0, "--flower-port", 0)


def start(workspace, *more, env=None):
    process = workspace.spawn("up", "--json", *ANY_PORTS, *more, env=env)
    return process, announcement(process, workspace)


def aim(monkeypatch, farm):
    monkeypatch.setenv("EVALFARM_URL", farm["url"])
    monkeypatch.setenv("EVALFARM_TOKEN", farm["token"])


def survivors(pids):
    return [name for name, pid in pids.items() if is_running(pid)]


def events(workspace):
    return [json.loads(line)["event"] for line in workspace.stderr().splitlines() if line.startswith("{")]


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_farm_promotes_keeps_its_secrets_apart_and_outlives_its_parts(workspace, monkeypatch):
    require("redis-server")
    use_a_key(workspace)
    workspace.init()
    process, farm = start(workspace, env={"TUTOR_KEY": KEY})
    pids, flower = farm["pids"], farm["flower"]

    def holders(secret, part):
        return {name for name, pid in pids.items() if secret in Path(f"/proc/{pid}/{part}").read_text()}

    assert holders(KEY, "environ") == {"worker-1", "worker-2"}
    assert holders(farm["token"], "environ") == {"gate"}
    assert holders(flower["password"], "environ") == {"flower"}
    assert not holders(farm["token"], "cmdline") | holders(flower["password"], "cmdline")
    assert status_of(flower["url"], auth=(flower["user"], flower["password"])) == 200
    with httpx.Client(trust_env=False, follow_redirects=True) as browser:
        assert browser.get(farm["sign_in_url"]).status_code == 200
    with socket.create_connection((LOOPBACK, httpx.URL(farm["broker"]).port)) as stranger:
        stranger.sendall(b"PING\r\n")
        assert stranger.recv(7) == b"-NOAUTH"

    # This process has no key, so the farm's workers did the calls.
    assert workspace.json("teaching-bench", "--cases", workspace.pack())["splits"]["train"]["score"] == 0.75

    os.kill(pids["redis"], signal.SIGKILL)
    os.kill(pids["scheduler"], signal.SIGKILL)
    aim(monkeypatch, farm)
    assert workspace.experiment("promote")["activated"]
    assert "scheduler was ended by signal 9. Starting it again." in workspace.stderr()

    process.send_signal(signal.SIGHUP)
    assert process.communicate(timeout=60)[0] == ""
    assert (process.returncode, survivors(pids)) == (0, [])
    assert KEY not in workspace.stderr()


def test_ctrl_c_drains_the_workers_before_redis_stops(workspace, monkeypatch):
    require("redis-server")
    workspace.init()
    process, farm = start(workspace, "--workers", 1)
    called, release = hold_replies(workspace.simulator)
    aim(monkeypatch, farm)
    workspace.json("teaching-bench", "--cases", workspace.pack(), "--detach")
    assert called.wait(60)
    os.killpg(process.pid, signal.SIGINT)
    wait_until(lambda: "worker_draining" in events(workspace), "the drain")
    assert survivors(farm["pids"]) == list(farm["pids"])
    release.set()
    assert (process.wait(60), survivors(farm["pids"])) == (0, [])
    assert events(workspace).index("worker_stopped") < events(workspace).index("scheduler_stopped")
    assert not {"broker_away", "broker_unreachable"} & set(events(workspace))


def test_killing_up_outright_leaves_no_process(workspace):
    require("redis-server")
    process, farm = start(workspace, "--workers", 1)
    os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not survivors(farm["pids"]), "every service to end", 60)
    assert "worker_stopped" in events(workspace)


def test_without_redis_it_serves_embedded_and_says_how_to_get_flower(workspace, monkeypatch, tmp_path):
    use_a_key(workspace)
    workspace.init()
    env = {"PATH": str(tmp_path), "TUTOR_KEY": KEY, "EVALFARM_ADMIN_TOKEN": ADMIN_TOKEN}
    process, farm = start(workspace, env=env)
    assert (farm["embedded"], farm["flower"], farm["token"]) == (True, None, ADMIN_TOKEN)
    aim(monkeypatch, farm)
    assert workspace.experiment("compare")["status"] == "accepted"
    process.terminate()
    assert (process.wait(60), survivors(farm["pids"])) == (0, [])
    assert "install redis-server or valkey-server" in workspace.stderr()


def test_a_broker_that_is_set_is_used_and_left_running(workspace, broker):
    process = workspace.spawn("up", *ANY_PORTS, "--workers", 1)
    shown = ""
    while "export EVALFARM_TOKEN=" not in shown:
        shown += process.stdout.readline() or pytest.fail(workspace.stderr())
    process.terminate()
    assert process.wait(60) == 0
    assert f"redis://{LOOPBACK}:{broker.port}/0" in shown
    assert broker.password not in shown + workspace.stderr()
    assert broker.process.poll() is None


def test_a_server_that_cannot_start_is_quoted(workspace, tmp_path):
    workspace.write("valkey-server", f"#!{shutil.which('sh')}\necho 'Out of memory'\nexit 1\n")
    (tmp_path / "valkey-server").chmod(0o755)
    process = workspace.spawn("up", "--json", *ANY_PORTS, "--workers", 1, env={"PATH": str(tmp_path)})
    error = workspace.finish(process, exit=5)["error"]
    assert error["message"] == "redis exited with status 1. Out of memory The farm was stopped."


def test_what_is_wrong_beforehand_starts_nothing(workspace, monkeypatch):
    with socket.create_server((LOOPBACK, 0)) as taken:
        error = workspace.json("up", "--port", taken.getsockname()[1], exit=2)["error"]
    assert "Choose another with --port" in error["message"]
    monkeypatch.setenv("EVALFARM_BROKER", f"redis://:hidden@{LOOPBACK}:{free_port()}/0")
    error = workspace.json("up", *ANY_PORTS, exit=5)["error"]
    assert (error["code"], "hidden" in error["message"]) == ("unreachable", False)
    monkeypatch.setenv("EVALFARM_ADMIN_TOKEN", "short")
    assert workspace.json("up", *ANY_PORTS, exit=2)["error"]["code"] == "bad_settings"


def test_a_usual_port_that_is_taken_gives_way_to_a_free_one():
    usual = free_port()
    with Ports() as ports:
        assert ports.take(None, usual) == usual
        assert ports.take(None, usual) not in (0, usual)


def supervised(*commands, say=print):
    services = [Service(f"s{n}", command, dict(os.environ), n) for n, command in enumerate(commands)]
    return Supervisor(services, os.environ, say)


def watch_until(supervisor, condition):
    wait_until(lambda: supervisor.watch(0.02) or condition(), "the supervisor")


def test_a_child_that_fails_to_start_takes_the_others_down():
    failure = pytest.raises(EvalfarmError, match="s1 could not be started")
    with failure, supervised(["sleep", "100"], ["/no/such/program"]) as supervisor:
        watch_until(supervisor, lambda: False)
    assert (list(supervisor.pids), survivors(supervisor.pids)) == (["s0"], [])


def test_a_child_that_keeps_dying_is_given_up_on():
    said = []
    with supervised(["sh", "-c", "sleep 0.3; exit 7"], say=said.append) as supervisor:
        supervisor.restarting = True
        with pytest.raises(EvalfarmError, match="s0 exited with status 7"):
            watch_until(supervisor, lambda: False)
    assert said == ["s0 exited with status 7. Starting it again."] * 4


def test_a_second_ctrl_c_cuts_the_draining_short(tmp_path):
    ready = tmp_path / "ready"
    stubborn = (
        f"trap 'trap - TERM; kill -INT {os.getpid()}' TERM; touch {ready}; while :; do sleep 0.05; done"
    )
    with supervised(["sh", "-c", stubborn]) as supervisor:
        watch_until(supervisor, ready.exists)
    assert survivors(supervisor.pids) == []
