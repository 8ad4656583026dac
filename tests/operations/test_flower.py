import base64
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing

import httpx
import pytest
import redis
from celery.events.state import State
from playwright.sync_api import sync_playwright

from evalfarm.serve.flower_events import fail_lost_tasks, with_failures
from evalfarm.serve.logins import flower_logins
from evalfarm_simulator import Reply
from tests.operations.helpers import KEY, announcement, status_of, use_a_key
from tests.support.packs import BASE, make_cases
from tests.support.servers import LOOPBACK, require, wait_until

NO_LOGIN = {"FLOWER_UNAUTHENTICATED_API": "true", "FLOWER_READ_ONLY": "false", "FLOWER_DEBUG": "true"}


def overhear(workspace, broker):
    """Every command that Redis is sent from now on, task events and reports included."""
    heard = []
    monitor = workspace.enter_context(redis.Redis.from_url(broker.url, socket_timeout=None).monitor())

    def listen():
        try:
            while True:
                heard.append(monitor.connection.read_response())
        except Exception:
            return

    threading.Thread(target=listen, daemon=True).start()
    return heard


def decoded(commands):
    """With the bodies of messages, which kombu sends in base64."""
    text = b"\n".join(commands).decode(errors="replace")
    bodies = re.findall(r'\\"body\\": \\"([A-Za-z0-9+/=]+)', text)
    return "\n".join(base64.b64decode(body).decode(errors="replace") for body in bodies)


def task_table(url, login):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        credentials = {"username": login[0], "password": login[1]}
        with closing(browser):
            page = browser.new_page(viewport={"width": 1366, "height": 768}, http_credentials=credentials)
            page.goto(f"{url}/tasks")
            page.wait_for_selector("#tasks-table tbody >> text=SUCCESS")
            return page.evaluate("""() => [...document.querySelectorAll("#tasks-table tbody tr")].map(row =>
                [...row.cells].filter(cell => cell.scrollWidth <= cell.clientWidth
                                              && cell.getBoundingClientRect().right <= innerWidth)
                              .map(cell => cell.innerText))""")


def test_flower_lists_batches_and_shows_no_text_key_or_password(workspace, broker):
    use_a_key(workspace)
    workspace.init()
    process = workspace.spawn("flower", "--port", 0, "--json", env=NO_LOGIN)
    workspace.spawn("scheduler")
    workspace.spawn("worker", env={"TUTOR_KEY": KEY})
    found = announcement(process, workspace)
    url, login = found["url"], (found["user"], found["password"])
    flower = workspace.enter_context(httpx.Client(base_url=url, auth=login, trust_env=False, timeout=60))
    workers = wait_until(lambda: flower.get("/workers?json=1").json()["data"], "the worker", 90)
    worker, heard = workers[0]["hostname"], overhear(workspace, broker)

    cases = make_cases("train")
    run = workspace.json("teaching-bench", "--cases", workspace.pack(cases))
    wait_until(
        lambda: all(t["state"] == "SUCCESS" for t in flower.get("/api/tasks").json().values()), "events"
    )
    rows = task_table(url, login)
    for role in ("actor", "judge"):
        batches = [
            row for row in rows if row[:3] == [run["id"], role, f"simulated/evalfarm-simulated-{role}"]
        ]
        assert sum(int(row[3]) for row in batches) == 6, rows
        assert all(row[4] == f"{{'done': {row[3]}}}" for row in batches)

    workspace.simulator.behaviour.intercept = lambda _: Reply.error(401, message=f"Incorrect API key: {KEY}")
    paused = workspace.run("teaching-bench", "--cases", "pack.jsonl")
    assert paused.code == 5
    failed = wait_until(lambda: flower.get("/api/tasks?state=FAILURE").json(), "the refused batch")
    assert all("done" not in task["result"] for task in failed.values())

    paths = ["/", "/tasks", "/broker", "/metrics", "/api/tasks", "/api/queues/length"]
    paths += [f"/worker/{worker}", "/api/workers?refresh=1"]
    paths += [
        f"{at}/{task}" for task in flower.get("/api/tasks").json() for at in ("/task", "/api/task/info")
    ]
    pages = "\n".join(flower.get(path).raise_for_status().text for path in paths)
    messages = decoded(heard)
    assert "task-succeeded" in messages
    assert run["id"] in messages
    everything = pages + messages + paused.out + paused.err + workspace.stderr()
    texts = [BASE, *(case["messages"][0]["content"][:25] for case in cases), "Gives a hint"]
    assert [text for text in texts if text in pages + messages + workspace.stderr()] == []
    assert [secret for secret in (KEY, broker.password, login[1]) if secret in everything] == []

    table = "/tasks/datatable?draw=1&start=0&length=9&order[0][column]=0"
    assert {row["run"] for row in flower.get(f"{table}&search[value]={run['id']}").json()["data"]} == {
        run["id"]
    }
    assert {status_of(url + path) for path in [*paths, table]} == {401}
    assert status_of(url, auth=(login[0], "another")) == 401
    for path in (f"/api/worker/shutdown/{worker}", "/api/task/send-task/evalfarm.act"):
        assert flower.post(path).status_code == 403

    broker.kill()
    broker.start()
    workspace.simulator.behaviour.intercept = None

    def hears_of_a_new_run():
        return (
            workspace.json("teaching-bench", "--cases", "pack.jsonl")["id"] in flower.get("/api/tasks").text
        )

    wait_until(hears_of_a_new_run, "Flower to follow a Redis that has restarted", 60)
    broker.kill()
    process.terminate()
    assert (process.communicate(timeout=30)[0], process.returncode) == ("", 0)


@pytest.mark.parametrize(
    ("variables", "pairs"),
    [
        ({"EVALFARM_FLOWER_AUTH": "ana:x,y:z", "FLOWER_BASIC_AUTH": "bo:w"}, ("ana:x,y:z",)),
        ({"EVALFARM_FLOWER_AUTH": "", "FLOWER_BASIC_AUTH": "ana:x, bo:w"}, ("ana:x", "bo:w")),
    ],
)
def test_a_login_that_is_given_is_used_and_never_shown(monkeypatch, variables, pairs):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    logins = flower_logins()
    assert (logins.pairs, logins.new_password) == (pairs, None)
    assert str(logins).startswith("user ana, password in ")


@pytest.mark.parametrize("login", ["hunter2", "admin:", ":hunter2", "admin:hunter2é"])
def test_a_login_that_could_not_work_is_refused(workspace, broker, monkeypatch, login):
    monkeypatch.setenv("EVALFARM_FLOWER_AUTH", login)
    message = workspace.json("flower", "--port", 0, exit=2)["error"]["message"]
    assert "user:password" in message
    assert "hunter2" not in message


def test_flower_needs_a_broker_and_a_free_port(workspace, monkeypatch):
    assert "needs a broker" in workspace.json("flower", exit=2)["error"]["message"]
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setenv("EVALFARM_BROKER", f"redis://{LOOPBACK}:{port}/0")
        assert "--port" in workspace.json("flower", "--port", port, exit=2)["error"]["message"]


def test_flower_keeps_only_the_latest_tasks_and_workers():
    script = """if True:
        import time
        from evalfarm.serve import flower as server
        from evalfarm.serve.logins import flower_logins

        server._OPTIONS.update(max_tasks=20, max_workers=5)
        flower = server._flower("redis://127.0.0.1:1/0", flower_logins())
        state, now = flower.events.state, time.time()
        for n in range(100):
            event = dict(uuid=f"t{n}", hostname=f"w{n}", name="act", timestamp=now, local_received=now)
            state.event(dict(event, type="task-received", clock=n))
            flower.workers[f"w{n}"]["stats"] = {}
        server._forget_old_workers(flower)
        print(len(state.tasks), len(state.workers), len(state.counter), len(flower.workers))
    """
    # In a process of its own, since Flower's options and metrics are global. It connects to nothing.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["20", "5", "5", "5"], done.stderr


def test_the_batches_of_a_killed_worker_fail_and_those_of_a_live_one_do_not():
    state, now = State(), time.time()
    for worker, heard in (("killed", now - 60), ("alive", now)):
        event = {"hostname": worker, "timestamp": heard, "local_received": heard, "clock": 1}
        state.event({**event, "type": "worker-heartbeat", "freq": 2, "active": 1})
        state.event({**event, "type": "task-started", "uuid": worker})
    fail_lost_tasks(state)
    assert {name: task.state for name, task in state.tasks.items()} == {
        "killed": "FAILURE",
        "alive": "STARTED",
    }
    assert [(worker.alive, worker.active) for worker in state.workers.values()] == [(False, 0), (True, 1)]


@pytest.mark.parametrize(
    ("result", "kind"),
    [({"done": 3, "returned": 1}, "task-succeeded"), ({"done": 3, "unreachable": 1}, "task-failed")],
)
def test_a_batch_with_a_failed_job_is_a_failed_task(result, kind):
    assert with_failures({"type": "task-succeeded", "result": repr(result)})["type"] == kind
