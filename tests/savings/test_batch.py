"""`--batch` from the command line, with real workers and the simulator's batch APIs."""

import math
import re

import pytest

from evalfarm_scheduler.batches import work
from evalfarm_simulator import Reply
from evalfarm_simulator.wire import Response
from evalfarm_worker.batches import jobs, lifecycle
from tests.agents.test_images import drawing, inline, row
from tests.pages.support import HOME, words
from tests.support.packs import BETTER, make_cases
from tests.support.servers import wait_until

PRICES = "input_price_per_million = 1\noutput_price_per_million = 4\nmax_tokens = 600"
DEAR = """provider = "simulated"
model = "evalfarm-simulated-actor-2"
input_price_per_million = 1_000_000
output_price_per_million = 0"""
TRAIN = make_cases(("train",), 6)
APIS = ("openai", "anthropic")


def set_up(workspace, api="openai", run="retry_seconds = 0.2\noutage_seconds = 1"):
    workspace.configure(
        f"[run]\n{run}\n", api=api, provider_extra="batch_poll_seconds = 0.05", role_extra=PRICES
    )
    workspace.init()
    return workspace.simulator.behaviour.batch


def bench(workspace, cases=TRAIN, *more, exit=0):
    return workspace.json("teaching-bench", "--cases", workspace.pack(cases), "--batch", *more, exit=exit)


@pytest.mark.parametrize("api", APIS)
def test_conversations_go_by_batch_at_half_the_price_through_lost_replies_and_expiry(workspace, api):
    behaviour, simulator = set_up(workspace, api), workspace.simulator
    checked = [{"id": "asks", "description": "Asks.", "check": {"type": "regex", "pattern": "."}}]
    cases = [
        TRAIN[0] | {"script": ["And then?"]},
        TRAIN[1] | {"persona": "A keen learner.", "max_turns": 2},
        TRAIN[2] | {"rubric": checked},
        *TRAIN[3:],
    ]
    live = workspace.json("teaching-bench", "--cases", workspace.pack(cases))
    simulator.books.reset()
    behaviour.replies_to_lose, behaviour.requests_to_expire = 2, 2
    run = bench(workspace, cases)
    assert run["splits"]["train"]["score"] == live["splits"]["train"]["score"]
    assert run["usage"]["calls"] == workspace.calls == 14
    tokens = run["usage"]["input_tokens"] + 4 * run["usage"]["output_tokens"]
    assert run["usage"]["cost"] == run["savings"]["batch"] == pytest.approx(tokens / 2e6)
    assert (behaviour.replies_to_lose, simulator.batches.kept, run["open_batches"]) == (0, [], [])
    assert workspace.json("verify")["ok"]


@pytest.mark.parametrize("api", [*APIS, "openai-responses"])
def test_tools_and_images_go_by_batch(workspace, api):
    set_up(workspace, api).requests_to_expire = 1
    images, tools = [], [{"name": "find", "description": "Finds the lesson.", "result": "Eighths"}]

    def calling(call):
        images.extend(call.images)
        return Reply(tool_calls=[("find", {})]) if call.tools and not call.tool_results else None

    workspace.simulator.behaviour.intercept = calling
    run = bench(
        workspace, [row("both", {"type": "text", "text": "Why?"}, inline(drawing(1))) | {"tools": tools}]
    )
    assert (run["usage"]["calls"], workspace.calls, images) == (3, 3, [drawing(1)] * 3)
    assert "Eighths" in workspace.run("runs", "export", run["id"], "--format", "jsonl").out


def test_auto_improve_sends_every_role_by_batch_and_warns_of_the_holdout(workspace):
    set_up(workspace)
    run = workspace.json("auto-improve", "--cases", workspace.pack(), "--batch")
    sent = sum(batch.size for batch in workspace.simulator.batches.queue.batches.values())
    assert (run["activated"], run["usage"]["calls"], workspace.calls) == (True, sent, sent)
    assert any("holdout's text" in note for note in run["notes"])


def test_a_server_without_the_api_is_refused_before_the_actor_is_paid(workspace):
    set_up(workspace)
    settings = (workspace.folder / "evalfarm.toml").read_text()
    plain = f'[providers.plain]\nbase_url = "{workspace.simulator.url}/plain"\n'
    workspace.write(
        "evalfarm.toml",
        plain + settings.replace('[judge]\nprovider = "simulated"', '[judge]\nprovider = "plain"'),
    )
    run = bench(workspace, exit=4)
    assert (run["status"], run["error"]["code"]) == ("refused", "no_batch_api")
    assert "[providers.plain]" in run["error"]["message"]
    assert workspace.simulator.batches.queue.created == 0


def test_a_request_that_always_fails_goes_missing_by_name_and_can_be_repaired(workspace):
    set_up(workspace)
    doomed = TRAIN[0]["messages"][0]["content"]
    workspace.simulator.behaviour.intercept = lambda call: Reply.error(500) if doomed in call.text else None
    run = bench(workspace, exit=3)
    assert [each["case_id"] for each in run["splits"]["train"]["missing_episodes"]] == [TRAIN[0]["id"]]
    workspace.simulator.behaviour.intercept = None
    repaired = workspace.json("runs", "resume", run["id"])
    assert (repaired["status"], repaired["usage"]["calls"]) == ("completed", workspace.calls)


@pytest.mark.parametrize(
    ("reply", "code"),
    [(Reply.error(429, "insufficient_quota"), "quota_exhausted"), (Reply.error(500), "provider_unavailable")],
)
def test_when_every_request_fails_the_run_pauses_and_blames_no_episode(workspace, reply, code):
    set_up(workspace)
    workspace.simulator.behaviour.intercept = lambda call: reply
    run = bench(workspace, exit=5)
    assert (run["error"]["code"], run["progress"]["missing"]) == (code, 0)
    workspace.simulator.behaviour.intercept = None
    assert workspace.json("runs", "resume", run["id"])["status"] == "completed"


@pytest.mark.parametrize(
    ("reply", "spared", "code"),
    [(Reply.error(400), 0, "provider_unavailable"), (Reply.error(402), 2, "quota_exhausted")],
    ids=["a refused option", "credit for a probe"],
)
def test_when_only_probes_are_answered_the_run_pauses_too(workspace, reply, spared, code):
    set_up(workspace, run="max_attempts = 1\noutage_seconds = 1")
    failing = [case["messages"][0]["content"] for case in TRAIN[spared:]]
    workspace.simulator.behaviour.intercept = lambda call: reply if call.messages[0][1] in failing else None
    run = bench(workspace, exit=5)
    assert (run["error"]["code"], run["progress"]["missing"]) == (code, 0)


def test_each_arms_requests_are_priced_as_its_own_model(workspace):
    set_up(workspace, run=f"[models.dear]\n{DEAR}")
    run = workspace.experiment("compare", None, BETTER, "--batch", "--model", "dear")
    assert run["usage"]["by_role"]["actor"]["cost"] > 1


@pytest.mark.parametrize("miss", ["404", "cut short"])
def test_results_that_are_missing_for_a_moment_are_not_paid_for_again(workspace, monkeypatch, miss):
    set_up(workspace)
    serve, misses = workspace.simulator.batches.serve, [miss]

    def lagging(request):
        response = serve(request)
        if not (request.path.endswith("/content") and misses and misses.pop()):
            return response
        return Response(404, b"{}") if miss == "404" else Response(200, response.body.splitlines()[0])

    monkeypatch.setattr(workspace.simulator.batches, "serve", lagging)
    assert (bench(workspace)["usage"]["calls"], workspace.calls, misses) == (12, 12, [])


def test_results_that_never_appear_are_asked_for_again(workspace, monkeypatch):
    set_up(workspace)
    monkeypatch.setattr(lifecycle, "LISTING_SECONDS", 0)
    batches = workspace.simulator.batches
    serve = batches.serve

    def losing(request):
        is_lost = request.path.endswith("/content") and batches.queue.created == 1
        return Response(404, b"{}") if is_lost else serve(request)

    monkeypatch.setattr(batches, "serve", losing)
    actor = bench(workspace)["usage"]["by_role"]["actor"]
    assert (actor["calls"], actor["unsure_calls"]) == (6, 6)


def test_an_account_that_is_refused_in_mid_run_is_not_taken_for_a_missing_api(workspace, monkeypatch):
    set_up(workspace)
    batches, frozen = workspace.simulator.batches, Response(422, b'{"error": "Ledger 7 is frozen."}')
    serve = batches.serve
    monkeypatch.setattr(
        batches, "serve", lambda each: frozen if workspace.calls and each.query == "limit=1" else serve(each)
    )
    error = bench(workspace, exit=5)["error"]
    assert (error["code"], "Ledger 7" in error["message"]) == ("provider_unavailable", True)


def test_replies_of_a_second_model_are_set_aside(workspace):
    set_up(workspace)
    odd = TRAIN[-1]["messages"][0]["content"]
    workspace.simulator.behaviour.intercept = lambda call: Reply(model="next") if odd in call.text else None
    run = bench(workspace, exit=5)
    assert (run["error"]["code"], workspace.calls) == ("model_changed", 6)
    workspace.simulator.behaviour.intercept = None
    assert workspace.json("runs", "resume", run["id"])["usage"]["calls"] == workspace.calls == 13


def test_a_batch_that_the_provider_has_lost_is_sent_again_only_after_a_resume(workspace, monkeypatch):
    behaviour, queue = set_up(workspace), workspace.simulator.batches.queue
    monkeypatch.setattr(lifecycle, "LISTING_SECONDS", -1000)
    behaviour.seconds = math.inf
    run = bench(workspace, TRAIN, "--detach")["id"]
    queue.batches.clear()
    behaviour.seconds = 0
    assert workspace.json("runs", "resume", run, exit=5)["error"]["code"] == "batch_not_found"
    assert queue.created == 1
    actor = workspace.json("runs", "resume", run)["usage"]["by_role"]["actor"]
    assert (actor["calls"], actor["unsure_calls"]) == (6, 6)


def test_a_judge_that_takes_no_schema_is_asked_again_without_one(workspace):
    set_up(workspace)
    refusal = Reply.error(400, message="response_format is not supported by this model")
    workspace.simulator.behaviour.intercept = lambda call: refusal if "response_format" in call.body else None
    assert bench(workspace)["usage"]["calls"] == 12


def test_batches_shrink_to_the_limits_on_size_and_queue(workspace, monkeypatch):
    set_up(workspace).max_queued = 3
    monkeypatch.setattr(jobs, "MAX_BATCH_BYTES", 8_000)
    run = bench(workspace)
    assert (run["usage"]["calls"], workspace.calls, workspace.simulator.batches.kept) == (12, 12, [])


def test_requests_that_outgrow_a_batch_do_not_then_wait_for_each_other(workspace, monkeypatch):
    set_up(workspace)
    monkeypatch.setattr(jobs, "MAX_BATCH_BYTES", 1)
    submit, most_open = work.BatchWork._submit, []

    def counting(self, draft):
        submit(self, draft)
        most_open.append(sum(each.role == "actor" for each in self.pending))

    monkeypatch.setattr(work.BatchWork, "_submit", counting)
    assert (bench(workspace)["usage"]["calls"], max(most_open) >= 3) == (12, True)


def test_a_large_order_stops_at_a_pilot_that_fails(workspace, monkeypatch):
    set_up(workspace)
    monkeypatch.setattr(work, "MAX_REQUESTS", 4)
    monkeypatch.setattr(work, "PILOT_EPISODES", 2)
    workspace.simulator.behaviour.intercept = lambda call: Reply.text("?") if call.role == "judge" else None
    run = bench(workspace, exit=3)
    assert (run["splits"]["train"]["missing"], workspace.simulator.books.answered["actor"]) == (6, 2)


def test_caps_count_what_is_submitted(workspace):
    set_up(workspace)
    run = bench(workspace, TRAIN, "--max-calls", 8, exit=5)
    assert (run["error"]["code"], workspace.calls) == ("max_calls", 8)
    cap = 2 * run["usage"]["cost"]
    run = workspace.json("runs", "resume", run["id"], "--max-calls", 99, "--max-cost", cap, exit=5)
    assert (run["error"]["code"], run["usage"]["cost"] <= cap) == ("max_cost", True)
    assert (
        workspace.json("runs", "resume", run["id"], "--max-cost", 9)["usage"]["calls"]
        == workspace.calls
        == 12
    )


@pytest.mark.parametrize("api", APIS)
def test_an_embedded_run_can_be_left_and_cancelled(workspace, api):
    set_up(workspace, api).seconds = math.inf
    run = bench(workspace, TRAIN, "--detach")
    (batch,) = workspace.simulator.batches.queue.batches.values()
    assert [(each["id"], each["requests"]) for each in run["open_batches"]] == [(batch.id, 6)]
    assert "a batch of 6 actor requests" in run["progress"]["waiting_for"]
    page = workspace.serve(working=False).get(f"{HOME}/runs/{run['id']}")
    assert re.search(f"Batches at the provider .* actor {batch.id} \\w+ 0 of 6 ", words(page))
    cancelled = workspace.json("runs", "cancel", run["id"])
    assert (batch.cancelled, cancelled["open_batches"], workspace.simulator.batches.kept) == (True, [], [])


def test_a_paused_run_keeps_its_batch_and_submits_no_other(workspace, monkeypatch):
    behaviour, queue = set_up(workspace), workspace.simulator.batches.queue
    behaviour.seconds = math.inf
    workspace.serve().aim(monkeypatch)
    run = workspace.experiment("compare", None, BETTER, "--batch", "--detach")["id"]
    wait_until(
        lambda: any(each["id"] for each in workspace.json("runs", "show", run)["open_batches"]), "a batch"
    )
    assert "Still at the provider" in workspace.json("runs", "pause", run)["notes"][-1]
    behaviour.seconds = 0
    wait_until(lambda: not workspace.json("runs", "show", run)["open_batches"], "the batch to be collected")
    assert (queue.created, workspace.json("runs", "show", run)["usage"]["calls"]) == (1, 12)
    assert workspace.json("runs", "resume", run)["usage"]["calls"] == workspace.calls == 24
