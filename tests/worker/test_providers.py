import asyncio
import json
import time

import httpx
import pytest

from evalfarm_core.prompts.requests import JUDGMENTS, Line, Request
from evalfarm_core.protocol.broker import Limits
from evalfarm_worker.jobs.probe import probe, try_model
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers import http
from evalfarm_worker.providers.calls import Call
from evalfarm_worker.providers.client import ModelClient, Receipt
from evalfarm_worker.providers.endpoints import endpoint_of
from evalfarm_worker.providers.exchange import Exchange
from evalfarm_worker.providers.limits import limits_in
from evalfarm_worker.providers.reasoning import without_thinking
from evalfarm_worker.providers.registry import provider_for
from evalfarm_worker.providers.transport import proxy_for
from tests.support.scripted import DROP, Answer, ScriptedServer, completion, verdict
from tests.support.servers import free_port
from tests.worker.bench import settings_for

KEY = "sk-test/0123456789+abcdef"
PLAIN = Request("Be kind.", (Line("user", "Hi"),))
SHAPED = PLAIN._replace(shape=JUDGMENTS)
IRREGULAR = Request(
    "Be kind.",
    tuple(
        Line(*line)
        for line in [
            ("system", "Year 5."),
            ("assistant", "Hi"),
            ("user", ""),
            ("system", "Time!"),
            ("user", "b"),
        ]
    ),
)
NO_ROOM = "Could not finish the message because max_tokens was reached."
MESSAGE = {"content": [{"type": "text", "text": "Hello."}], "stop_reason": "end_turn"}


def calls(settings, *requests, role="judge", model=None, together=False):
    """Each call's reply or failure, and its receipt, through one client."""

    async def one(client, request):
        receipt = Receipt()
        try:
            return await client.call(
                Call(model or settings.model(role), request), role, settings, receipt
            ), receipt
        except NoResult as failure:
            return failure, receipt

    async def every():
        client = ModelClient()
        try:
            if together:
                return await asyncio.gather(*(one(client, request) for request in requests))
            return [await one(client, request) for request in requests]
        finally:
            await client.close()

    return asyncio.run(every())


def call(settings, request=PLAIN, **named):
    return calls(settings, request, **named)[0]


def error(status, headers=None, **fields):
    return Answer({"error": fields}, status, headers or {})


@pytest.mark.parametrize(
    ("api", "base", "version", "url"),
    [
        ("openai", "http://h:1", None, "http://h:1/v1/chat/completions"),
        ("openai", "http://h/v1/", None, "http://h/v1/chat/completions"),
        ("openai", "http://h/v1beta/openai/?a=b", None, "http://h/v1beta/openai/chat/completions?a=b"),
        ("openai", "http://h/v1/chat/completions", "7", "http://h/v1/chat/completions?api-version=7"),
        (
            "openai",
            "https://x.openai.azure.com/",
            None,
            "https://x.openai.azure.com/openai/v1/chat/completions",
        ),
        ("anthropic", "http://h", "7", "http://h/v1/messages"),
        ("anthropic", "http://h/proxy/v1/", None, "http://h/proxy/v1/messages"),
        ("anthropic", "http://h/v1/messages?a=b", None, "http://h/v1/messages?a=b"),
        ("http", "http://h/tutor/?a=b", None, "http://h/tutor/?a=b"),
    ],
)
def test_an_address_works_however_it_is_written(api, base, version, url):
    settings = settings_for(base, api=api, api_version=version)
    assert provider_for(api).url(endpoint_of(settings.model("actor"), "actor", settings)) == url


@pytest.mark.parametrize(
    ("base", "field"),
    [
        ("https://api.openai.com/v1", "max_completion_tokens"),
        ("https://x.openai.azure.com/openai/v1", "max_completion_tokens"),
        ("https://api.openai.com.example/v1", "max_tokens"),
        ("http://localhost:11434/v1", "max_tokens"),
    ],
)
def test_the_caps_name_follows_the_host(base, field):
    settings = settings_for(base, {"max_tokens": 9})
    assert Exchange(Call(settings.model("actor"), PLAIN), "actor", settings).body()[field] == 9


def test_only_what_is_configured_is_sent(server):
    call(settings_for(server.url))
    role = {"max_tokens": 9, "temperature": 0.0, "options": {"reasoning_effort": "low"}}
    call(settings_for(server.url, role, max_tokens_field="max_completion_tokens"))
    bare, full = (seen.body for seen in server.seen)
    assert set(bare) == {"model", "messages", "stream"}
    assert bare["stream"] is False
    assert full == bare | {"max_completion_tokens": 9, "temperature": 0, "reasoning_effort": "low"}
    assert "authorization" not in server.seen[0].headers


@pytest.mark.parametrize(
    ("role", "provider", "version"),
    [
        ({}, {}, "2026-10-21"),
        ({"temperature": 0.0}, {}, "2023-06-01"),
        ({"options": {"top_k": 3}}, {}, "2023-06-01"),
        ({"temperature": 0.0}, {"api_version": "2030-01-01"}, "2030-01-01"),
    ],
)
def test_anthropics_version_allows_the_sampling(server, role, provider, version):
    server.answer = MESSAGE
    call(settings_for(server.url, role, api="anthropic", **provider))
    assert server.seen[0].headers["anthropic-version"] == version


def test_anthropic_gets_alternating_turns_and_its_blocks_and_counts_are_joined(server):
    blocks = [{"type": "thinking", "thinking": "Hm"}, *MESSAGE["content"], {"type": "text", "text": " Bye."}]
    usage = {"input_tokens": 3, "cache_read_input_tokens": 40, "cache_creation_input_tokens": None}
    server.answer = {"content": blocks, "stop_reason": "max_tokens", "usage": usage | {"output_tokens": 5}}
    settings = settings_for(server.url, {"options": {"output_config": {"effort": "low"}}}, api="anthropic")
    reply, receipt = call(settings, IRREGULAR._replace(shape=JUDGMENTS))
    sent = server.seen[0].body
    assert (reply.text, reply.ending, receipt.bill[:3]) == ("Hello. Bye.", "cut_off", ("yes", 43, 5))
    assert sent["system"] == "Be kind.\n\nYear 5."
    assert [each["role"] for each in sent["messages"]] == ["user", "assistant", "user"]
    assert sent["messages"][-1]["content"] == "(no message)\n\n[System] Time!\n\nb"
    assert set(sent["output_config"]) == {"format", "effort"}


def test_a_server_that_wants_alternating_roles_gets_them_on_the_next_try(server):
    def strict(seen):
        roles = [each["role"] for each in seen.body["messages"]]
        fine = roles == ["system", "user", "assistant", "user"]
        return "Fine." if fine else error(400, message="Conversation roles must alternate user/assistant")

    server.answer = strict
    (first, _), (second, _) = calls(settings_for(server.url), IRREGULAR, IRREGULAR)
    assert (first.outcome, second.text) == ("returned", "Fine.")


def test_a_server_that_names_the_other_cap_gets_it_once(server):
    server.answer = error(
        400, message="Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    )
    (first, _), (second, _) = calls(settings_for(server.url, {"max_tokens": 9}), PLAIN, PLAIN)
    assert (first.outcome, second.outcome) == ("returned", "fault")
    assert server.seen[1].body["max_completion_tokens"] == 9


@pytest.mark.parametrize(
    ("refusal", "trials"), [(error(400, message="response_format is unavailable"), 0), (Answer({}, 422), 1)]
)
def test_a_refused_schema_costs_no_attempt_and_one_tiny_call_at_most(server, refusal, trials):
    server.answer = lambda seen: refusal if "response_format" in seen.body else "Fine."
    at_once = calls(settings_for(server.url), SHAPED, SHAPED, SHAPED, together=True)
    assert {failure.outcome for failure, _ in at_once} == {"returned"}
    assert sum(receipt.bill.billed == "yes" for _, receipt in at_once) == trials
    second, _ = calls(settings_for(server.url), SHAPED, SHAPED)[1]
    assert (second.text, second.structured) == ("Fine.", False)
    assert call(settings_for(server.url, structured_output=True), SHAPED)[0].code == "request_refused"
    assert call(settings_for(server.url, structured_output=False), SHAPED)[0].text == "Fine."


@pytest.mark.parametrize("refused", [{0}, {0, 1, 2}, {1}], ids=["the first", "the account", "a later one"])
def test_an_unrelated_refusal_never_turns_the_schema_off(server, refused):
    server.answer = lambda _: error(400, message="No.") if len(server.seen) - 1 in refused else "Fine."
    results = [result for result, _ in calls(settings_for(server.url), SHAPED, SHAPED, SHAPED)]
    assert [result.code for result in results if isinstance(result, NoResult)] == ["request_refused"]
    assert all("response_format" in seen.body for seen in server.seen if "Be kind." in seen.text)


def test_a_verdict_that_a_schema_forced_into_the_reasoning_field_is_the_reply(server):
    server.answer = completion(None, message={"reasoning_content": verdict(hint=True)})
    assert call(settings_for(server.url), SHAPED)[0].text == verdict(hint=True)
    assert call(settings_for(server.url, structured_output=False), SHAPED)[0].text == ""
    assert call(settings_for(server.url), role="actor")[0].text == ""


def test_a_draft_verdict_in_a_judges_reasoning_is_left_out(server):
    server.answer = f"<thought>{verdict(hint=False)}</thought>\n{verdict(hint=True)}"
    assert call(settings_for(server.url), SHAPED)[0].text == verdict(hint=True)


def system_messages(body):
    return [each["content"] for each in body["messages"] if each["role"] == "system"]


@pytest.mark.parametrize(
    ("base", "name", "provider", "sent"),
    [
        ("https://api.openai.com/v1", "actor", {}, 2),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "actor", {}, 1),
        ("http://gateway", "google/Gemini-3", {}, 1),
        ("http://gateway", "gemini-3", {"later_system_messages": True}, 2),
        ("http://gateway", "actor", {"later_system_messages": False}, 1),
        ("http://gateway", "actor", {"api": "anthropic"}, 0),
    ],
)
def test_a_server_that_is_known_needs_no_check_of_later_system_messages(base, name, provider, sent):
    settings = settings_for(base, {"model": name}, **provider)
    exchange = Exchange(Call(settings.model("actor"), IRREGULAR), "actor", settings)
    assert (exchange.may_lose_instructions, len(system_messages(exchange.body()))) == (False, sent)


@pytest.mark.parametrize(
    ("read", "sent"),
    [(slice(None), 2), (slice(-1, None), 1), (slice(1), 1), (None, 2)],
    ids=["reads all", "keeps the last", "keeps the first", "counts nothing"],
)
def test_a_later_system_message_goes_as_it_is_unless_the_server_drops_one(server, read, sent):
    def counting(seen):
        tokens = read and 20 + len("".join(system_messages(seen.body)[read])) // 4
        return completion("OK", usage={"prompt_tokens": tokens})

    server.answer = counting
    results = calls(settings_for(server.url), PLAIN, *[IRREGULAR] * 4, role="actor")
    assert [getattr(result, "outcome", "done") for result, _ in results].count("returned") == 2
    assert all(receipt.bill.billed == "yes" for _, receipt in results)
    assert ["Be kind." in seen.text for seen in server.seen] == [True, False, False, True, True]
    assert (len(system_messages(server.seen[-1].body)), "Time!" in server.seen[-1].text) == (sent, True)


def test_calls_that_start_together_share_one_check_of_the_server(server):
    results = calls(settings_for(server.url), *[IRREGULAR] * 5, role="actor", together=True)
    assert ({failure.code for failure, _ in results}, len(server.seen)) == ({"server_check"}, 2)


@pytest.mark.parametrize(
    ("answer", "text", "ending"),
    [
        (error(400, metadata={"error_type": "refusal"}), "", "refused"),
        (error(400, metadata={"error_type": "max_tokens_exceeded"}), "", "cut_off"),
        (error(400, message=NO_ROOM), "", "cut_off"),
        (error(400, code="data_inspection_failed"), "", "filtered"),
        (error(400, message="Content Exists Risk"), "", "filtered"),
        (error(400, message=f"litellm.BadRequestError: OpenAIException - {NO_ROOM}"), "", "cut_off"),
        (error(400, metadata={"raw": json.dumps({"error": {"message": NO_ROOM}})}), "", "cut_off"),
        (error(400, metadata={"raw": '{"error": {"code": "content_filter"}}'}), "", "filtered"),
        (completion("", "sensitive"), "", "filtered"),
        (completion([{"text": "It is 4.", "thought": True}, {"text": "Try it."}]), "Try it.", "complete"),
        (error(400, code="tool_use_failed", failed_generation="<function"), "<function", "complete"),
        (completion(""), "", "complete"),
        (completion("", usage=None), "", "complete"),
    ],
)
def test_the_actors_own_behaviour_is_a_result_however_it_is_sent(server, answer, text, ending):
    server.answer = answer
    reply, receipt = call(settings_for(server.url), role="actor")
    assert (reply.text, reply.ending, receipt.bill.billed) == (text, ending, "yes")


@pytest.mark.parametrize(
    ("text", "read", "cut"),
    [
        ("Count the equal parts. " * 2000, 2050, True),
        ("Count the equal parts. " * 2000, 10_000, False),
        ("数一数相等的部分。" * 2000, 2050, True),
        ("Посчитайте равные части. " * 2000, 8000, False),
        ("a" + " " * 40_000 + "=" * 40_000, 1000, False),
        ("Count the equal parts.", 1, False),
    ],
    ids=range(6),
)
def test_a_prompt_that_the_server_cut_is_noticed(server, text, read, cut):
    server.answer = completion("Hi", usage={"prompt_tokens": read, "completion_tokens": 1})
    assert call(settings_for(server.url), Request("", (Line("user", text),)))[0].prompt_cut is cut


def test_a_blank_served_name_is_no_name(server):
    server.answer = completion("Hi", model=" ")
    assert call(settings_for(server.url))[0].served_model is None


@pytest.mark.parametrize(
    ("limit", "left", "reset", "a_minute"),
    [(14400, 14370, "2m59.56s", None), (500, 499, "120ms", 500), (3, 0, "1m0s", 3), (5000, 4999, "60", 5000)],
)
def test_a_days_limit_is_not_taken_for_a_minutes(limit, left, reset, a_minute):
    values = {"limit": limit, "remaining": left, "reset": reset}
    headers = {f"x-ratelimit-{name}-requests": str(value) for name, value in values.items()}
    assert limits_in(headers | {"x-ratelimit-limit-tokens": "9"}).requests == a_minute


def probed(settings):
    async def run():
        client = ModelClient()
        try:
            await probe(settings.model("actor"), lambda each: client.call(each, "actor", settings, Receipt()))
        except NoResult as failure:
            return failure
        finally:
            await client.close()

    return asyncio.run(run())


def test_a_refused_probe_carries_the_providers_words_without_the_key(server, monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    server.answer = error(422, message=f"Ledger 7\nof {KEY} is frozen.")
    assert (
        probed(settings_for(server.url, api_key_env="A_KEY")).words
        == "HTTP 422: Ledger 7 of [redacted] is frozen."
    )


def test_a_probe_is_not_refused_for_what_it_left_out_or_its_tiny_cap(server):
    server.answer = lambda seen: "OK" if "enable_thinking" in seen.body else error(400)
    assert probed(settings_for(server.url, {"options": {"enable_thinking": False}})) is None
    server.answer = error(400, message="max_tokens must be at least 64")
    assert probed(settings_for(server.url)) is None


DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (error(429, code="rate_limit_exceeded"), "throttled rate_limited"),
        (error(429, code="slow_down"), "throttled rate_limited"),
        (Answer([{"error": {"message": "You exceeded your current quota"}}], 429), "throttled rate_limited"),
        (Answer([{"error": {"details": DAILY}}], 429), "blocked quota_exhausted"),
        (error(429, type="insufficient_quota"), "blocked quota_exhausted"),
        (error(429, code="project_spend_limit_exceeded"), "blocked quota_exhausted"),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), "blocked quota_exhausted"),
        (error(400, message="You have reached your specified API usage limits."), "blocked quota_exhausted"),
        (error(402), "blocked quota_exhausted"),
        *((error(n, type="budget_exceeded"), "blocked quota_exhausted") for n in (400, 422, 429, 500)),
        (error(429, {"retry-after": 5}, type="insufficient_quota"), "blocked quota_exhausted"),
        (error(429, details={"error_code": "contract_spend_limit_reached"}), "blocked quota_exhausted"),
        (
            error(429, message="Your project has exceeded its monthly spending cap."),
            "blocked quota_exhausted",
        ),
        (error(429, message="Your prepayment credits are depleted."), "blocked quota_exhausted"),
        (
            error(429, {"retry-after": 900}, message="Limit on tokens per day (TPD)"),
            "blocked quota_exhausted",
        ),
        (error(429, {"retry-after": 6}, message="Limit on requests per day (RPD)"), "throttled rate_limited"),
        (
            Answer({"message": "Token quota is exceeded."}, 403, {"retry-after": 9000}),
            "blocked quota_exhausted",
        ),
        (error(402, {"retry-after": 2}, message="In-flight budget exceeded"), "throttled rate_limited"),
        (error(403, {"retry-after": 2}), "throttled rate_limited"),
        (error(400, details={"error_code": "organization_on_hold"}), "blocked account_blocked"),
        (
            error(403, message="`inputs` tokens + `max_new_tokens` must be <= 9"),
            "impossible request_too_large",
        ),
        (error(400, code="data_inspection_failed"), "impossible request_filtered"),
        (
            error(400, code="invalid_prompt", message="Your prompt was flagged."),
            "impossible request_filtered",
        ),
        (error(400, metadata={"error_type": "invalid_prompt"}), "fault request_refused"),
        (error(400, code="json_validate_failed"), "unusable unreadable_reply"),
        (completion("", usage={"prompt_tokens": 0, "completion_tokens": 0}), "fault server_error"),
        (completion(None, None, usage=None), "fault server_error"),
        (completion("", "length", usage={"total_tokens": 0}), "fault server_error"),
        *((error(n, message="Insufficient balance"), "blocked quota_exhausted") for n in (200, 403, 500)),
        (error(400, code="Arrearage"), "blocked quota_exhausted"),
        (error(429, message="Your team's spending limit has been reached."), "blocked quota_exhausted"),
        (error(429, message="Rate limit of 150 per 86400s exceeded."), "blocked quota_exhausted"),
        (error(400, code="content_filter", message="Your account is suspended."), "blocked account_blocked"),
        (error(200, code="429"), "throttled rate_limited"),
        (
            error(429, code="rate_limit_exceeded", message="Request too large for m"),
            "impossible request_too_large",
        ),
        (error(400, message="prompt is too long: 9 tokens"), "impossible request_too_large"),
        (error(500, type="exceed_context_size_error"), "impossible request_too_large"),
        (Answer(b"<html>", 413), "impossible request_too_large"),
        (error(529, type="overloaded_error"), "overloaded overloaded"),
        (Answer(b"busy", 503), "overloaded overloaded"),
        (error(401), "blocked bad_credentials"),
        (error(400, message="API key not valid."), "blocked bad_credentials"),
        (error(403, message="m requires moderation. Your input was flagged"), "impossible request_filtered"),
        (error(400, code="content_filter"), "impossible request_filtered"),
        (error(403, code="model_not_found"), "blocked unknown_model"),
        (Answer({"error": "model 'm' not found"}, 400), "blocked unknown_model"),
        (Answer(b"", 404), "blocked unknown_model"),
        (error(400, message="No."), "fault request_refused"),
        (error(400, {"x-should-retry": "true"}), "fault server_error"),
        (error(500), "fault server_error"),
        (error(408), "fault timeout"),
        (error(200, code=429), "throttled rate_limited"),
        (error(200, message="Oops"), "fault server_error"),
        ({"choices": [{"error": {"code": 502}, "message": {"content": "Half"}}]}, "fault server_error"),
        ({"choices": []}, "fault malformed_response"),
        (Answer(b"<html>Log in</html>"), "fault malformed_response"),
        (Answer(b"[" * 100_000), "fault malformed_response"),
        (Answer(b"plain", 200, {"content-encoding": "gzip"}), "fault malformed_response"),
        (DROP, "fault connection_lost"),
    ],
)
def test_errors_are_told_apart_and_never_retried(server, answer, expected):
    server.answer = answer
    failure, _ = call(settings_for(server.url))
    assert f"{failure.outcome} {failure.code}" == expected
    assert len(server.seen) == 1


def test_no_connection_is_free():
    failure, receipt = call(settings_for(f"http://127.0.0.1:{free_port()}"))
    assert (failure.outcome, receipt.bill.billed) == ("unreachable", "no")


def test_a_reply_that_trickles_meets_the_deadline(server):
    def trickle(out):
        out.write(b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n")
        for _ in range(9999):
            out.write(b" ")
            time.sleep(0.01)

    server.answer = lambda _: trickle
    failure, receipt = call(settings_for(server.url, {"timeout": 0.5}))
    assert (failure.code, receipt.bill.billed) == ("timeout", "unknown")


def test_a_reply_past_the_bound_is_refused(server):
    server.answer = Answer(b" " * (http.MAX_RESPONSE_BYTES + 1))
    assert call(settings_for(server.url))[0].code == "reply_too_large"


@pytest.mark.parametrize(("unbilled_within", "billed"), [(60, "no"), (0, "unknown")])
def test_a_connection_closed_as_it_is_reused_costs_no_attempt_once(
    server, monkeypatch, unbilled_within, billed
):
    monkeypatch.setattr(http, "_UNBILLED_WITHIN_SECONDS", unbilled_within)
    monkeypatch.setattr(http, "_STALE_WITHIN_SECONDS", 60)
    server.answer = lambda seen: DROP if seen.body["messages"][-1]["content"] == "Crash" else "Fine."
    crash = Request("", (Line("user", "Crash"),))
    results = calls(settings_for(server.url), PLAIN, crash, PLAIN, crash)
    assert (results[1][0].outcome, results[3][0].outcome) == ("returned", "fault")
    assert results[1][1].bill.billed == billed


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 90}, (10, 80)),
        ({"input_tokens": "10", "output_tokens": 5.0}, (10, 5)),
        (None, (11, 100)),
        ({"prompt_tokens": -1, "completion_tokens": float("nan")}, (11, 100)),
    ],
)
def test_usage_is_read_or_else_estimated(server, usage, tokens):
    blocks = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "x" * 200}]
    server.answer = completion(blocks, usage=usage, message={"reasoning_content": "y" * 200})
    reply, receipt = call(settings_for(server.url))
    assert (reply.text, receipt.bill[:3]) == ("x" * 200, ("yes", *tokens))


@pytest.mark.parametrize(
    ("headers", "fields", "wait"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, None, 0.25),
        ({"retry-after-ms": "-1", "retry-after": "1.5"}, None, 1.5),
        ({"retry-after": "Fri, 25 Dec 2026 10:00:07 GMT", "date": "Fri, 25 Dec 2026 10:00:00 GMT"}, None, 7),
        ({"retry-after": "6m0s"}, None, 360),
        ({}, {"details": [{"retryDelay": "45.8s"}]}, 45.8),
        ({}, {"message": "Please try again in 644ms. Visit us."}, 0.644),
        ({}, {"message": "Please retry after 3 seconds."}, 3),
    ],
)
def test_every_form_of_a_wait_is_read(headers, fields, wait):
    assert limits_in(headers, fields).retry_after == pytest.approx(wait)


@pytest.mark.parametrize(
    "value", ["-1", "0", "NaN", "inf", "1e99", "", "soon", "Thu, 01 Jan 1970 00:00:01 GMT"]
)
def test_nonsense_in_headers_is_ignored(value):
    assert (
        limits_in(dict.fromkeys(["retry-after", "retry-after-ms", "x-ratelimit-limit-tokens"], value)) is None
    )


def test_limits_are_read_from_successes(server):
    limits = {"requests": 50, "tokens": 8, "input-tokens": 900, "output-tokens": 80}
    server.answer = Answer(
        MESSAGE, 200, {f"Anthropic-Ratelimit-{name}-Limit": n for name, n in limits.items()}
    )
    _, receipt = call(settings_for(server.url, api="anthropic"))
    assert receipt.limits == Limits(requests=50, tokens=900, output_tokens=80)


@pytest.mark.parametrize(
    ("provider", "header", "value"),
    [
        ({}, "authorization", f"Bearer {KEY}"),
        ({"api": "anthropic"}, "x-api-key", KEY),
        ({"api_key_header": "api-key"}, "api-key", KEY),
    ],
)
def test_the_key_is_trimmed_and_sent_in_one_header(server, monkeypatch, provider, header, value):
    monkeypatch.setenv("A_KEY", f" {KEY}\r\n")
    call(settings_for(server.url, api_key_env="A_KEY", **provider))
    assert {name: text for name, text in server.seen[0].headers.items() if KEY in text} == {header: value}


@pytest.mark.parametrize(("value", "code"), [(" ", "missing_key"), ("sk-one\ntwo", "bad_credentials")])
def test_an_unusable_key_blocks_with_no_call(server, monkeypatch, value, code):
    monkeypatch.setenv("A_KEY", value)
    failure, _ = call(settings_for(server.url, api_key_env="A_KEY"))
    assert (failure.outcome, failure.code, server.seen) == ("blocked", code, [])
    assert "sk-one" not in failure.detail


def test_the_key_follows_neither_an_old_address_nor_a_redirect(server, monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    settings = settings_for(server.url, api_key_env="A_KEY")
    with ScriptedServer(error(401)) as other:
        server.answer = Answer(b"", 307, {"location": other.url})
        assert call(settings)[0].code == "unknown_model"
        assert other.seen == []
        failure, _ = call(settings, model=settings_for(other.url).model("judge"))
        assert KEY not in str(other.seen[0].headers)
        assert failure.detail.startswith("No key was sent")


def test_headers_from_the_environment_are_treated_like_the_key(server, monkeypatch):
    monkeypatch.setenv("GATEWAY", f"Bearer {KEY}")
    settings = settings_for(server.url, headers_env={"X-Gateway-Auth": "GATEWAY"})
    server.answer = error(400, message=f"Who is {KEY}?")
    assert "Who is [redacted]?" in call(settings)[0].detail
    assert server.seen[0].headers["x-gateway-auth"] == f"Bearer {KEY}"
    with ScriptedServer() as other:
        call(settings, model=settings_for(other.url).model("judge"))
        assert "x-gateway-auth" not in other.seen[0].headers
    monkeypatch.delenv("GATEWAY")
    assert call(settings)[0].words == "GATEWAY is not set where the worker runs."


def test_a_stand_in_key_does_not_change_a_reply(server, monkeypatch):
    monkeypatch.setenv("A_KEY", "none")
    server.answer = "There are none left."
    assert call(settings_for(server.url, api_key_env="A_KEY"))[0].text == "There are none left."


def test_loopback_never_goes_through_a_proxy(server, monkeypatch):
    with ScriptedServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "inside.example")
        assert call(settings_for(server.url), role="actor")[0].text == "What does the 8 count?"
        assert proxy.seen == []
    hosts = ["outside.example", "inside.example", "localhost:1", "[::1]", "127.0.0.2"]
    assert [proxy_for(httpx.URL(f"http://{host}")) for host in hosts] == [proxy.url, *[None] * 4]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\n<think>It is 4.</think>\n\nTry it.", "Try it."),
        ("It is 4.\n</think>\nTry it.", "Try it."),
        ("<think>It is 4, or", ""),
        ("<thought>4</thought><Reasoning effort='low'>4</REASONING>\nTry it.", "Try it."),
        ("<seed:think>4</seed:think>Try it.", "Try it."),
        ("[THINK]4[/THINK]Try it.", "Try it."),
        (
            "<|channel|>analysis<|message|>4<|end|><|start|>assistant<|channel|>final<|message|>Try it.",
            "Try it.",
        ),
        ("<thinker>Rodin</thinker>", "<thinker>Rodin</thinker>"),
        ("Close it with </think> next.", "Close it with </think> next."),
        ("<Thought_Process>4</thought_process><analysis>4</analysis>\nTry it.", "Try it."),
        ("<reflection>What did you learn?</reflection>", None),
        ("Try it. <thought>It is 4.</thought>", "Try it."),
        ("Well\n[THINK]4[/THINK]\nTry it. <think>4</think> Now.", "Well\n\nTry it. Now."),
        ("好。<think>是4</think>试试。", "好。试试。"),
        ("Like so:\n```\n<think>\na\n</think>\n```\n", None),
        ("[Thinking] Hmm.", None),
        ("<verdict>No</verdict>\n<reason>Too late.</reason>", None),
        ("Wrap it in <think>and</think> tags.", None),
        ("Open it.\n<think> is the tag.", None),
    ],
)
def test_reasoning_is_no_part_of_a_reply(text, shown):
    assert without_thinking(text) == (text if shown is None else shown)


def test_a_trial_says_what_answered_or_why_not(server, monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    settings = settings_for(server.url, api_key_env="A_KEY")
    server.answer = Answer(
        completion(verdict(question=True, brief=True)), 200, {"x-ratelimit-limit-requests": 500}
    )
    good = try_model(settings.model("judge"), "judge", settings)
    assert (good.ok, good.served_model, good.limits) == (True, "served", Limits(requests=500))
    escaped = json.dumps({"error": {"message": f"Bad key {KEY}"}}).replace("/", "\\/").replace("+", "\\u002b")
    server.answer = Answer(escaped.encode(), 401)
    bad = try_model(settings.model("judge"), "judge", settings)
    assert (bad.ok, bad.code) == (False, "bad_credentials")
    assert "Bad key [redacted]" in bad.detail


@pytest.mark.parametrize(
    ("answer", "code"),
    [("OK", "unreadable_reply"), (completion("{", "length"), "truncated"), (completion(""), "empty_reply")],
)
def test_a_judge_that_answers_but_cannot_judge_fails_its_trial(server, answer, code):
    server.answer, settings = answer, settings_for(server.url)
    assert try_model(settings.model("judge"), "judge", settings).code == code


def test_a_run_does_not_call_an_application_whose_version_has_changed(server):
    server.answer = {"reply": "Try it."}
    settings = settings_for(server.url, api="http", version="2")
    now = settings.model("actor")
    assert call(settings, role="actor", model=now)[0].text == "Try it."
    failure, _ = call(settings, role="actor", model=now.model_copy(update={"version": "1"}))
    assert (failure.outcome, failure.code, len(server.seen)) == ("blocked", "version_changed", 1)
