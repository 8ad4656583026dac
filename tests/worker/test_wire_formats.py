"""Tools, images, caching and the clouds' addresses, on each API."""

import asyncio
import base64
import json

import pytest

from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import ToolCall
from evalfarm_core.model.orders import Arm, Order, Part
from evalfarm_core.prompts.messages import Line, Picture, Request
from evalfarm_simulator import MODELS, Reply
from evalfarm_worker.jobs.prefixes import actor_prefix
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers import caching
from evalfarm_worker.providers.calls import Call, Response
from evalfarm_worker.providers.exchange import Exchange, Receipt
from tests.packs.helpers import png
from tests.support.packs import BASE, make_cases
from tests.support.scripted import completion
from tests.worker.bench import a_case, settings_for
from tests.worker.test_providers import PLAIN, call, calls, error

APIS = ["openai", "openai-responses", "anthropic"]
LONG = f"{BASE} " + "Mind the details. " * 300
DIGEST = "sha256:" + "0" * 64
TOOL = {"name": "refund", "description": "Refund an order.", "result": "receipt-77"}


def exchange(api, request=PLAIN, shared=0, role=None, url="http://h", **provider):
    settings = settings_for(url, role, api=api, **provider)
    return Exchange(Call(settings.model("actor"), request, shared_prefix=shared), "actor", settings)


def read(api, body):
    return exchange(api).read(Response(200, {}, body), Receipt())


@pytest.mark.parametrize("api", APIS)
def test_a_run_with_tools_an_image_and_long_instructions(workspace, api):
    seen = []

    def watch(asked):
        seen.append(asked)
        first_step = asked.tools and not asked.tool_results
        return Reply(tool_calls=[("refund", {}), ("unknown", {})]) if first_step else Reply(delay=0.05)

    workspace.simulator.behaviour.intercept = watch
    prices = {"input": 100, "cached_input": 10, "cache_write": 125, "output": 0}
    priced = "".join(f"{name}_price_per_million = {price}\n" for name, price in prices.items())
    workspace.configure(api=api, provider_extra="prompt_cache = true", role_extra=priced)
    (workspace.folder / "work.png").write_bytes(png())
    cases = make_cases("train")
    for case in cases:
        text = case["messages"][0]["content"]
        case["messages"][0]["content"] = [
            {"type": "text", "text": text},
            {"type": "image", "path": "work.png"},
        ]
        case["tools"] = [TOOL]
    workspace.init(LONG)
    run = workspace.json("teaching-bench", "--cases", workspace.pack(cases))

    books, usage = workspace.simulator.books, run["usage"]
    after_tools = [each for each in seen if each.tool_results]
    assert (run["splits"]["train"]["missing"], books.failed.total(), len(after_tools)) == (0, 0, 6)
    assert all(each.tool_results[0][2] == "receipt-77" and each.images == (png(),) for each in after_tools)
    assert sum(each.images == (png(),) for each in seen if each.role == "judge") == 6
    cached, written = books.cached_tokens.total(), books.cache_write_tokens.total()
    assert (usage["cached_tokens"], cached) == (cached, 11 * written), "one call writes, and the rest read"
    fresh = books.input_tokens.total() - cached - written
    assert usage["cost"] == pytest.approx((100 * fresh + 10 * cached + 125 * written) / 1e6)
    assert usage["by_role"]["actor"]["prices"][MODELS["actor"]] == prices | {"listed": False}


@pytest.mark.parametrize(
    ("api", "path", "provider", "header"),
    [
        ("openai", "/openai/v1", {"api_key_header": "api-key"}, "api-key"),
        ("openai", "/openai/deployments/d", {"api_key_header": "api-key", "api_version": "1"}, "api-key"),
        ("openai-responses", "/openai/v1/", {"api_key_header": "api-key"}, "api-key"),
        ("openai", "/openai/v1", {}, "authorization"),
        ("anthropic", "/anthropic", {}, "x-api-key"),
    ],
    ids=["Azure", "Azure deployment", "Azure Responses", "Bedrock", "Bedrock Messages"],
)
def test_the_documented_settings_for_the_clouds(simulator, monkeypatch, api, path, provider, header):
    seen = []
    simulator.behaviour.api_key, simulator.behaviour.intercept = "a-cloud-key", seen.append
    monkeypatch.setenv("A_KEY", "a-cloud-key")
    url = simulator.url.removesuffix("/v1") + path
    settings = settings_for(url, {"model": MODELS["actor"]}, api=api, api_key_env="A_KEY", **provider)
    assert call(settings, role="actor")[0].ending == "complete"
    assert "a-cloud-key" in seen[0].headers[header]


@pytest.mark.parametrize("api", [*APIS, "http"])
@pytest.mark.parametrize("arguments", ['{"amount": ', "[1]", '{"amount": NaN}'])
def test_bad_arguments_go_back_in_a_form_that_no_server_refuses(api, arguments):
    answered = ToolCall(id="c1", name="refund", arguments=arguments, result="Not JSON.", is_error=True)
    sent = json.dumps(
        exchange(api, Request("", (*PLAIN.messages, Line("assistant", "", (), (answered,))))).body()
    )
    assert ("Not JSON." in sent, "amount" in sent, "[1]" in sent) == (True, False, False)


def test_what_a_server_adds_to_a_tool_step_goes_back_with_it():
    own = {"index": 0, "function": {"name": "refund", "arguments": "{}"}, "extra_content": {"signature": "s"}}
    reply = read("openai", completion(None, message={"tool_calls": [own], "reasoning_content": "Hm."}))
    answered = reply.tool_calls[0].model_copy(update={"id": "ours", "result": "Done."})
    request = Request("", (*PLAIN.messages, Line("assistant", "", (), (answered,), reply.raw)))
    _, step, result = exchange("openai", request).body()["messages"]
    assert (step["reasoning_content"], step["tool_calls"][0]["extra_content"]) == ("Hm.", {"signature": "s"})
    assert step["tool_calls"][0]["id"] == result["tool_call_id"] == "ours"


def test_joined_messages_keep_each_image_in_its_place():
    first, second = (
        Picture(DIGEST, "image/png", data=base64.b64encode(each).decode()) for each in (b"1", b"2")
    )
    request = Request("", (Line("user", "a", (first,)), Line("user", "b", (second._replace(at=0),))))
    (message,) = exchange("anthropic", request).body()["messages"]
    assert [block.get("text") or block["source"]["data"] for block in message["content"]] == [
        "a",
        "MQ==",
        "Mg==",
        "b",
    ]


def output(text, kind="output_text", **item):
    return {
        "type": "message",
        "content": [{"type": kind, "refusal" if kind == "refusal" else "text": text}],
        **item,
    }


@pytest.mark.parametrize(
    ("body", "text", "ending"),
    [
        (
            {"output": [output("Hm", phase="commentary"), output("Hi", phase="final_answer")]},
            "Hi",
            "complete",
        ),
        ({"output": [output("No.", "refusal")]}, "No.", "refused"),
        ({"output": [], "status": "incomplete", "incomplete_details": {"reason": "new"}}, "", "cut_off"),
        (
            {"output": [], "status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            "",
            "filtered",
        ),
        ({"output": [], "status": "failed", "error": {"code": "bio_policy"}}, "", "filtered"),
        ({"output": [], "status": "queued"}, "", "spoiled"),
    ],
)
def test_how_a_response_ends(body, text, ending):
    assert read("openai-responses", body)[:2] == (text, ending)


def test_responses_are_not_stored_and_options_never_replace_the_instructions():
    body = exchange("openai-responses", role={"options": {"instructions": "Other", "top_p": 1}}).body()
    assert (body["store"], body["instructions"], body["top_p"]) == (False, "Be kind.", 1)


@pytest.mark.parametrize(
    ("api", "model", "provider", "marks"),
    [
        ("anthropic", "any", {}, 1),
        ("anthropic", "any", {"prompt_cache": False}, 0),
        ("openai", "gpt-5.6-sol", {}, 1),
        ("openai-responses", "gpt-6.3-astra", {}, 1),
        ("openai", "gpt-5.4", {}, 0),
        ("openai", "gpt-35-turbo", {}, 0),
        ("openai", "a-deployment", {"prompt_cache": True}, 1),
    ],
)
def test_only_a_shared_prefix_is_marked_and_only_where_a_mark_is_taken(api, model, provider, marks):
    def sent(shared):
        request = Request(LONG, (Line("system", "Year 5."), *PLAIN.messages))
        return json.dumps(exchange(api, request, shared, {"model": model}, **provider).body())

    mark = "cache_control" if api == "anthropic" else "prompt_cache_breakpoint"
    assert (sent(len(LONG)).count(mark), sent(0).count(mark)) == (marks, 0)
    assert "Year 5." not in sent(len(LONG)).partition(mark)[0] or not marks
    assert ("prompt_cache_options" in sent(0)) == (bool(marks) and api != "anthropic")


def test_a_refused_mark_is_left_out_of_the_next_try(server):
    server.answer = lambda seen: (
        error(400, message="prompt_cache_options?") if "prompt_cache_options" in seen.body else "Hi"
    )
    request = PLAIN._replace(system=LONG)
    (first, _), (second, _) = calls(settings_for(server.url, {"model": "gpt-6"}), request, request)
    assert (first.outcome, second.text) == ("returned", "Hi")


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        (
            {"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 9}},
            (90, 60, 9),
        ),
        ({"prompt_tokens": 90, "prompt_cache_hit_tokens": 60}, (90, 60, 0)),
        ({"prompt_tokens": 5, "cache_read_input_tokens": 60}, (65, 60, 0)),
        ({"prompt_tokens": 90, "prompt_tokens_details": None}, (90, 0, 0)),
    ],
)
def test_cached_tokens_are_a_part_of_the_input_however_they_are_reported(usage, tokens):
    reply = read("openai", completion("Hi", usage=usage))
    assert (reply.input_tokens, reply.cached_tokens, reply.cache_write_tokens) == tokens


@pytest.mark.parametrize(
    ("instructions", "fields", "repeats", "shared"),
    [
        (LONG, [{}, {}], 1, LONG),
        (BASE, [{}, {}], 1, ""),
        (LONG, [{}], 1, ""),
        (LONG, [{}], 2, LONG),
        (LONG, [{"tools": [TOOL]}, {}], 1, ""),
        (LONG + "\n\nHelp {{name}}.", [{"vars": {"name": "Ada"}}, {"vars": {"name": "Bo"}}], 2, LONG),
        ("{{name}} " + LONG, [{"vars": {"name": "Ada"}}, {"vars": {"name": "Bo"}}], 1, ""),
        ("{{name}} " + LONG, [{"vars": {"name": "Ada"}}] * 2, 1, "Ada " + LONG),
    ],
    ids=[
        "usual",
        "short",
        "one call",
        "repeats",
        "own tools",
        "late variable",
        "early variable",
        "same values",
    ],
)
def test_a_prefix_is_shared_only_if_another_call_will_send_it(instructions, fields, repeats, shared):
    cases: list[Case] = [a_case(**each) for each in fields]
    arm = Arm(name="a", revision=DIGEST, actor=settings_for("http://h").model("actor"))
    part = Part(source=DIGEST, count=len(cases), repeats=repeats)
    order = Order(run="r", number=0, kind="cases", parts=(part,), arms=(arm,), models={})
    assert actor_prefix(order, 0, cases[0], cases, instructions) == len(shared)


def test_a_throttled_first_call_leaves_the_cache_cold():
    warmer, asked, sent = caching.Warmer(), exchange("anthropic", PLAIN, 8).call, []

    async def send():
        async with warmer.turn(asked):
            sent.append(await asyncio.sleep(0))
            raise NoResult("throttled", "rate_limited")

    async def every():
        return await asyncio.gather(send(), send(), send(), return_exceptions=True)

    assert [each.outcome for each in asyncio.run(every())] == ["throttled", "returned", "returned"]
    assert len(sent) == 1


def test_calls_that_waited_long_for_the_cache_go_back_to_be_paced(monkeypatch):
    monkeypatch.setattr(caching, "_BRIEF_WAIT_SECONDS", -1)
    warmer, asked = caching.Warmer(), exchange("anthropic", PLAIN, 8).call

    async def send():
        async with warmer.turn(asked):
            await asyncio.sleep(0)

    async def every():
        return [*await asyncio.gather(send(), send(), return_exceptions=True), await send()]

    first, second, later = asyncio.run(every())
    assert (first, type(second), second.outcome, later) == (None, NoResult, "returned", None)
