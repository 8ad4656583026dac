import itertools
import json
import threading
import time
from contextlib import suppress

import pytest

from evalfarm.serve import webhooks
from evalfarm_core.errors import BadInput, Unreachable
from evalfarm_core.settings.schema import NotifySettings
from evalfarm_gate.project import outbox, pointer
from evalfarm_gate.runs import control
from evalfarm_gate.runs.driver import Driver
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.webhooks.delivery import Deliverer
from evalfarm_gate.webhooks.receiver import receiver_of
from evalfarm_simulator import Reply
from tests.history.stores import Watched, copy_of, on
from tests.support.packs import BETTER, make_cases, text_of
from tests.support.servers import LOOPBACK, wait_until
from tests.support.webhooks import NOTIFY_SETTINGS, SECRET, receiving

NOTIFY = NotifySettings(url_env="HOOK", secret_env="HOOK_SECRET")
ENVIRONMENT = {"HOOK": f"http://{LOOPBACK}/hook", "HOOK_SECRET": SECRET}


@pytest.fixture
def receiver(workspace, monkeypatch):
    workspace.configure(NOTIFY_SETTINGS)
    with receiving(monkeypatch) as server:
        yield server


def notifying(project, **changes):
    settings = project.farm.settings().model_copy(update={"notify": NOTIFY})
    return on(project, settings=lambda: settings, **changes)


def test_commands_send_signed_events_that_hold_no_text(workspace, receiver):
    cases = make_cases()
    workspace.init()
    workspace.simulator.behaviour.intercept = lambda _: Reply.error(401, message=text_of(cases[6]))
    run = workspace.experiment("promote", cases, BETTER, "--label", "commit=abc", exit=5)
    workspace.simulator.behaviour.intercept = None
    workspace.json("runs", "resume", run["id"])
    events = [event for _, event in receiver.heard]
    assert [event["type"] for event in events] == [
        "pointer.moved",
        "run.paused",
        "pointer.moved",
        "run.ended",
    ]
    _, paused, moved, ended = (event["data"] for event in events)
    assert (paused["id"], list(paused["error"])) == (run["id"], ["code"])
    assert (moved["generation"], moved["run"], moved["previous_revision"]) == (1, run["id"], run["incumbent"])
    assert (ended["labels"], ended["splits"]["holdout"]["mean_delta"]) == ({"commit": "abc"}, 0.25)
    texts = [BETTER[:20], *(each[:12] for case in cases for each in (text_of(case), case["family"]))]
    assert [text for text in texts if text in json.dumps(events)] == []


def test_a_hanging_receiver_holds_no_command_and_the_next_one_delivers(workspace, receiver, monkeypatch):
    receiver.answering.clear()
    receiver.status = 500
    with monkeypatch.context() as patch:
        patch.setattr(webhooks, "EXIT_SECONDS", 0.5)
        result = workspace.run("revision", "init", workspace.write("base.md", BETTER))
    assert (result.code, "has not accepted" in result.err) == (0, True)
    receiver.answering.set()
    for thread in threading.enumerate():
        if thread.name == "webhooks":
            thread.join(30)
    receiver.status = 200
    for _ in range(2):
        workspace.json("runs", "list")
    first, second = receiver.heard
    assert first == second


def test_a_gate_delivers_by_itself(workspace, receiver, monkeypatch):
    workspace.serve().aim(monkeypatch)
    workspace.init()
    workspace.json("teaching-bench", "--cases", workspace.pack())
    wait_until(lambda: "run.ended" in [event["type"] for _, event in receiver.heard], "the event")


def test_retries_back_off_across_restarts_and_keep_their_id(history):
    now, sent = [start := time.time()], []
    project = notifying(history.project, clock=lambda: now[0])
    pointer.roll_back(project, "0", "admin")

    def refuse(url, body, headers):
        sent.append((round(now[0] - start), headers["webhook-id"], body))
        return "HTTP 503"

    for _ in range(40):
        Deliverer(project.farm, refuse, ENVIRONMENT).deliver()
        now[0] += 1
    assert [at for at, _, _ in sent] == [0, 2, 6, 14, 30]
    assert len({each[1:] for each in sent}) == 1


def test_no_crash_loses_an_event_or_announces_what_did_not_happen(history):
    def act(project, post):
        control.cancel(project, history.paused, "admin")
        pointer.roll_back(project, "0", "admin")
        Driver(project.farm).tick()
        Deliverer(project.farm, post, ENVIRONMENT).deliver()

    for write in itertools.count(1):
        project, heard = notifying(copy_of(history.project)), {}

        def post(url, body, headers, heard=heard):
            heard[headers["webhook-id"]] = json.loads(body)["type"]

        crashing = Watched(project.farm.backend, fail_from=write)
        with suppress(Unreachable):
            act(on(project, crashing), post)
        Driver(project.farm).tick()
        Deliverer(project.farm, post, ENVIRONMENT).deliver(ignore_backoff=True)
        happened = {
            "run.ended": load_run(project, history.paused).state.status == "cancelled",
            "pointer.moved": pointer.active(project.store).number == 2,
        }
        assert sorted(heard.values()) == sorted(kind for kind in happened if happened[kind]), write
        if crashing.writes < write:
            break
    assert write > 10


def types_delivered(project):
    heard = []
    deliverer = Deliverer(
        project.farm, lambda _, body, __: heard.append(json.loads(body)["type"]), ENVIRONMENT
    )
    deliverer.deliver()
    return heard


def test_discarding_a_move_that_never_happened_spares_the_move_that_follows(history, monkeypatch):
    outbox.expect_generation(notifying(history.project), 2)
    project, real = notifying(history.project, clock=lambda: time.time() + 3600), outbox.expect_generation
    monkeypatch.setattr(outbox, "expect_generation", lambda *given: real(*given) or types_delivered(project))
    pointer.roll_back(project, "0", "admin")
    assert types_delivered(project) == ["pointer.moved"]


def test_an_event_waits_for_a_damaged_pointer_to_be_restored(history):
    pointer.roll_back(notifying(history.project), "0", "admin")
    project = notifying(history.project, clock=lambda: time.time() + 3600)
    backend, key = project.farm.backend, "default/refs/pointer"
    sound = backend.read(key)
    backend.replace(key, b"{}", sound.version)
    assert types_delivered(project) == []
    backend.replace(key, sound.data, backend.version(key))
    assert types_delivered(project) == ["pointer.moved"]


@pytest.mark.parametrize(
    "wrong", [{"HOOK": ""}, {"HOOK": "ftp://hunter2"}, {"HOOK_SECRET": "whsec_hunter2"}, {"HOOK_SECRET": "é"}]
)
def test_a_bad_address_or_secret_is_named_and_not_quoted(wrong):
    with pytest.raises(BadInput, match=f"^{next(iter(wrong))}, which") as refusal:
        receiver_of(NOTIFY, ENVIRONMENT | wrong)
    assert "hunter2" not in refusal.value.message
