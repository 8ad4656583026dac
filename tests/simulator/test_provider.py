import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import httpx
import pytest

from evalfarm_core.model.roles import ROLES, execution_of
from evalfarm_core.settings.schema import Settings
from evalfarm_simulator import MODELS, Behaviour, Reply, Simulator
from evalfarm_simulator.dialects import duration
from evalfarm_simulator.limits import RateLimiter

HELLO = {"model": MODELS["actor"], "messages": [{"role": "user", "content": "Hello"}]}


def post(url):
    return httpx.post(f"{url}/chat/completions", json=HELLO, trust_env=False, verify=False)


def test_both_apis_give_the_same_reply_and_the_books_match_their_usage(simulator, call):
    first, second = call.openai().json(), call.anthropic().json()
    assert first["choices"][0]["message"]["content"] == second["content"][0]["text"]
    assert (first["choices"][0]["finish_reason"], second["stop_reason"]) == ("stop", "end_turn")
    books = simulator.books
    assert books.answered == {"actor": 2}
    assert books.input_tokens["actor"] == first["usage"]["prompt_tokens"] + second["usage"]["input_tokens"]
    assert books.output_tokens["actor"] == 2 * first["usage"]["completion_tokens"] > 0
    assert books.first_at <= books.last_at


def test_a_reply_is_cut_off_at_the_cap(call):
    reply = call.openai(max_completion_tokens=5).json()
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["completion_tokens"]) == ("length", 5)
    assert call.anthropic(max_tokens=5).json()["stop_reason"] == "max_tokens"


def test_only_simulated_model_names_are_served(call):
    response = call.openai(model="actor")
    assert (response.status_code, response.json()["error"]["code"]) == (404, "model_not_found")
    assert call.anthropic(model="actor").json()["error"]["type"] == "not_found_error"
    assert call.openai(model=MODELS["actor"] + "-2").json()["model"] == MODELS["actor"] + "-2"


def test_a_wrong_key_is_echoed_in_the_401(simulator, call):
    simulator.behaviour.api_key = "right"
    response = call.openai(headers={"Authorization": "Bearer sk-wrong"})
    assert response.status_code == 401
    assert "sk-wrong" in response.json()["error"]["message"]
    assert call.openai(headers={"Authorization": "Bearer right"}).status_code == 200
    assert call.anthropic(headers={"x-api-key": "right"}).status_code == 200


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": []},
        {"messages": "hi"},
        {"messages": [{"role": "user", "content": [{"text": 5}]}]},
        {"messages": [{"role": "assistant", "content": "prefill"}]},
        {"max_tokens": None},
        {"max_tokens": "5"},
        {"temperature": 1},
        {"stream": True},
    ],
)
def test_what_anthropic_would_refuse_is_a_400(call, fields):
    response = call.anthropic(**fields)
    assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")


def test_each_model_is_throttled_alone_and_told_how_long_to_wait(simulator, call):
    simulator.behaviour.requests_per_minute = 1
    assert call.openai().headers["x-ratelimit-limit-requests"] == "1"
    refused = call.openai()
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "rate_limit_exceeded")
    assert 30_000 < int(refused.headers["retry-after-ms"]) <= 60_000
    headers = call.anthropic().headers
    assert headers["anthropic-ratelimit-requests-remaining"] == "0"
    assert datetime.fromisoformat(headers["anthropic-ratelimit-requests-reset"]).tzinfo
    assert call.openai("judge").status_code == 200
    assert simulator.books.throttled == {"actor": 2}
    simulator.behaviour.requests_per_minute = None
    assert call.openai().status_code == 200


def test_an_unannounced_limit_shows_in_no_header_or_message(simulator, call):
    simulator.behaviour = Behaviour(requests_per_minute=7, announce_limits=False)
    call.openai()
    refused = call.openai()
    assert refused.status_code == 429
    assert "7" not in refused.text
    assert not [name for name in refused.headers if "ratelimit" in name or "retry" in name]


def test_the_cap_counts_against_the_token_limit(simulator, call):
    simulator.behaviour.tokens_per_minute = 1000
    assert call.openai(max_tokens=1001).json()["error"]["message"].startswith("Request too large")
    assert call.openai(max_tokens=900).headers["x-ratelimit-remaining-tokens"] == "100"
    assert call.openai(max_tokens=900).status_code == 429
    assert simulator.books.charged_tokens == {"actor": 900}


@pytest.mark.parametrize(
    ("behaviour", "tokens", "expected"),
    [
        (Behaviour(requests_per_minute=600), 1, 620),
        (Behaviour(requests_per_minute=600, tokens_per_minute=6000, burst_seconds=10), 100, 70),
        (Behaviour(tokens_per_minute=6000), 1000, 7),
    ],
)
def test_a_greedy_minute_gets_the_limit_plus_one_burst(behaviour, tokens, expected):
    limits = RateLimiter()
    tries = (limits.admit("model", tokens, behaviour, tick / 100) for tick in range(6001))
    assert sum(not any(each.wait for each in allowances) for allowances in tries) == expected


def test_durations_are_written_as_openai_does():
    assert [duration(seconds) for seconds in (0.25, 41.5, 360)] == ["250ms", "41.5s", "6m0s"]


def test_errors_come_as_500s_and_as_dropped_connections(simulator, call):
    simulator.behaviour.error_rate = 0.5
    seen = []
    for _ in range(40):
        try:
            seen.append(call.openai().status_code)
        except httpx.TransportError:
            seen.append("dropped")
    assert set(seen) == {200, 500, "dropped"}
    assert simulator.books.failed.total() == 40 - seen.count(200)


def test_an_intercept_sees_the_call_and_may_change_any_part_of_the_reply(simulator, call):
    calls = []
    replies = [
        Reply.text("\ud800", "content_filter", model="other"),
        Reply.error(429, "insufficient_quota", "No credit.", retry_after=3),
        Reply.raw("<html>", headers={"Content-Type": "text/html"}),
        Reply(model="other"),
    ]
    simulator.behaviour.intercept = lambda seen: calls.append(seen) or replies.pop(0)
    filtered = call.anthropic(system="Be kind.").json()
    assert (filtered["content"][0]["text"], filtered["stop_reason"]) == ("\ud800", "refusal")
    assert (calls[0].role, calls[0].api) == ("actor", "anthropic")
    assert calls[0].text == "Be kind.\nIs 0.10 more than 0.9?"
    spent = call.openai()
    assert (spent.json()["error"]["type"], spent.headers["retry-after"]) == ("insufficient_quota", "3")
    page = call.openai()
    assert (page.text, page.headers["content-type"]) == ("<html>", "text/html")
    renamed = call.openai().json()
    assert renamed["model"] == "other"
    assert "0.10" in renamed["choices"][0]["message"]["content"]


def test_held_calls_are_in_flight_together_and_block_no_other(simulator, call):
    release, arrivals = threading.Event(), threading.Semaphore(0)

    def hold_the_actor(seen):
        arrivals.release()
        return Reply(until=release) if seen.role == "actor" else None

    simulator.behaviour.intercept = hold_the_actor
    with ThreadPoolExecutor(5) as pool:
        held = [pool.submit(post, simulator.url) for _ in range(5)]
        assert all(arrivals.acquire(timeout=30) for _ in held)
        assert call.openai("judge").status_code == 200
        assert not any(future.done() for future in held)
        release.set()
        assert [future.result().status_code for future in held] == [200] * 5
    assert (simulator.books.most_in_flight, simulator.books.in_flight) == (6, 0)


def test_a_delay_outlasts_the_callers_timeout(simulator, call):
    simulator.behaviour.latency = 600
    with pytest.raises(httpx.ReadTimeout):
        call.client.post("chat/completions", json=HELLO, timeout=0.1)


def test_an_intercepts_failure_is_raised_when_the_simulator_stops():
    with pytest.raises(ZeroDivisionError), Simulator(Behaviour(intercept=lambda _: 1 / 0)) as simulator:
        post(simulator.url)


def test_it_comes_back_on_the_same_port_after_an_outage():
    with Simulator() as simulator:
        post(simulator.url)
    with pytest.raises(httpx.ConnectError):
        post(simulator.url)
    with simulator:
        post(simulator.url)
    assert simulator.books.answered.total() == 2


def test_its_settings_fill_every_role_and_label_the_evidence(simulator):
    text = simulator.settings_toml("anthropic", "requests_per_minute = 60", "max_tokens = 300")
    settings = Settings.model_validate(tomllib.loads(text))
    assert {(settings.model(role).base_url, settings.model(role).max_tokens) for role in ROLES} == {
        (simulator.url, 300)
    }
    assert execution_of(settings.model("actor"), settings.model("judge")) == "simulated"


def test_as_a_process_it_prints_its_url_and_serves_its_books():
    command = [sys.executable, "-m", "evalfarm_simulator", "--requests-per-minute", "1", "--lifetime", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert [post(url).status_code for _ in range(2)] == [200, 429]
            books = httpx.get(url.removesuffix("/v1") + "/books", trust_env=False).json()
        finally:
            process.terminate()
    assert (books["answered"], books["throttled"]) == ({"actor": 1}, {"actor": 1})


def test_as_a_process_it_stops_by_itself():
    command = [sys.executable, "-m", "evalfarm_simulator", "--lifetime", "0"]
    assert subprocess.run(command, capture_output=True, timeout=60).returncode == 0
