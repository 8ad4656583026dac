"""What every `Provider` promises, checked against each built-in one and one from another package."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from evalfarm_core.model.apis import BUILT_IN, installed_provider
from evalfarm_core.model.conversations import ToolCall
from evalfarm_core.model.roles import Model
from evalfarm_core.prompts.messages import Line, Picture, Request, ToolOffer
from evalfarm_core.records import canonical_bytes
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Call, Response
from evalfarm_worker.providers.exchange import Exchange, Receipt
from evalfarm_worker.providers.registry import PROVIDERS, provider_for
from tests.support.packs import make_cases
from tests.support.scripted import Answer, ScriptedServer, completion, verdict
from tests.worker.bench import settings_for
from tests.worker.test_providers import KEY, call

REQUEST = Request("Be kind.", (Line("user", "One"), Line("assistant", "Two"), Line("user", "Three")))

# For each API, a response with that text, from the model "served", that read 11 tokens and wrote 7.
ANSWERS = {
    "openai": completion,
    "openai-responses": lambda text: {
        "model": "served",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": text}]}],
        "usage": {"input_tokens": 11, "output_tokens": 7},
    },
    "anthropic": lambda text: {
        "model": "served",
        "content": [{"type": "text", "text": text}],
        "usage": {"input_tokens": 11, "output_tokens": 7},
    },
    "http": lambda text: {
        "reply": text,
        "model": "served",
        "usage": {"input_tokens": 11, "output_tokens": 7},
    },
    "acme": lambda text: {"text": text, "engine": "served", "read": 11, "written": 7},
}


@pytest.fixture(scope="module", autouse=True)
def _installed_package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "acme-1.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text(
        "[evalfarm.providers]\nacme = tests.worker.outside_provider:Acme\nbroken = no_such_module:Provider\n"
    )
    sys.path.append(str(folder.parent))
    yield
    sys.path.remove(str(folder.parent))
    installed_provider.cache_clear()


@pytest.fixture(params=ANSWERS)
def api(request, monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    return request.param


def configured(api, url="http://127.0.0.1:1"):
    return settings_for(url, api=api, api_key_env="A_KEY")


def exchange(settings):
    return Exchange(Call(settings.model("actor"), REQUEST), "actor", settings)


def test_every_built_in_api_has_a_provider_and_is_under_this_contract():
    assert {name: provider_for(name).traits for name in PROVIDERS} == BUILT_IN
    assert set(PROVIDERS) - set(ANSWERS) == {"python", "simulator"}, (
        "these differ from http and openai only in where they send, and have tests of their own"
    )


def test_a_body_holds_the_whole_conversation_in_order_and_no_key(api):
    text = json.dumps(exchange(configured(api)).body())
    assert text.index("One") < text.index("Two") < text.index("Three")
    assert "Be kind." in text
    assert KEY not in text


def test_a_body_holds_tools_their_results_and_images_or_the_call_is_refused(api):
    step = Line("assistant", "", (), (ToolCall(id="c1", name="look", arguments="{}", result="A result"),))
    asked = Line("user", "See", (Picture("sha256:" + "0" * 64, "image/png", data="cGljdHVyZQ=="),))
    request = Request("", (asked, step), tools=(ToolOffer("look", "A description", {"type": "object"}),))
    settings = configured(api)
    if settings.model("actor").api_traits.text_only:
        with pytest.raises(NoResult, match="not_supported"):
            Exchange(Call(settings.model("actor"), request), "actor", settings).body()
    else:
        text = json.dumps(Exchange(Call(settings.model("actor"), request), "actor", settings).body())
        assert all(each in text for each in ("A description", "A result", "cGljdHVyZQ=="))


def test_a_live_call_is_one_request_and_equals_its_pure_halves(api, server):
    server.answer = ANSWERS[api]("Hello.")
    settings, apart = configured(api, server.url), Receipt()
    reply, receipt = call(settings, REQUEST, role="actor")
    (seen,) = server.seen
    assert (reply.text, reply.ending, reply.served_model) == ("Hello.", "complete", "served")
    assert receipt.bill[:3] == ("yes", 11, 7)
    assert sum(KEY in value for value in seen.headers.values()) == 1
    assert seen.body == exchange(settings).body()
    assert (exchange(settings).read(Response(200, {}, server.answer), apart), apart.bill) == (
        reply,
        receipt.bill,
    )


def test_an_echoed_key_is_redacted(api):
    reply = exchange(configured(api)).read(Response(200, {}, ANSWERS[api](f"It is {KEY}.")), Receipt())
    assert reply.text == "It is [redacted]."
    with pytest.raises(NoResult) as refusal:
        exchange(configured(api)).read(Response(401, {}, {"error": {"message": f"Bad {KEY}"}}), Receipt())
    assert "Bad [redacted]" in refusal.value.detail


@pytest.mark.parametrize(
    ("status", "code"),
    [(429, "rate_limited"), (401, "bad_credentials"), (500, "server_error"), (200, "malformed_response")],
)
def test_a_failure_is_classified_and_not_retried(api, server, status, code):
    server.answer = Answer({}, status, {"retry-after": 3})
    failure, receipt = call(configured(api, server.url), role="actor")
    assert (failure.code, receipt.limits.retry_after, len(server.seen)) == (code, 3, 1)


NAMES = st.sampled_from(
    [
        "choices",
        "message",
        "content",
        "text",
        "type",
        "usage",
        "error",
        "tool_calls",
        "function",
        "name",
        "input",
        "output",
        "status",
        "reply",
        "model",
        "input_tokens",
        "prompt_tokens",
        "prompt_tokens_details",
        "details",
        "arguments",
        "id",
    ]
)
LEAVES = st.none() | st.booleans() | st.integers() | NAMES | st.sampled_from(["tool_use", "function_call"])
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4)
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from([200, 400]), st.dictionaries(NAMES, JSON, max_size=3))
def test_any_body_gives_a_reply_or_a_named_failure(status, changes):
    for api, answer in ANSWERS.items():
        settings = settings_for("http://127.0.0.1:1", api=api)
        try:
            assert isinstance(
                exchange(settings).read(Response(status, {}, answer("Hi") | changes), Receipt()).text, str
            )
        except NoResult as failure:
            assert failure.code  # noqa: PT017


def test_only_an_outside_providers_traits_are_stored():
    assert b"traits" not in canonical_bytes(configured("anthropic").model("actor"))
    stored = Model.model_validate_json(canonical_bytes(configured("acme").model("actor")))
    assert (stored.max_tokens, stored.api_traits.default_max_tokens) == (512, 512)


@pytest.mark.parametrize(("name", "advice"), [("acne", 'Did you mean "acme"'), ("broken", "no_such_module")])
def test_an_api_that_cannot_be_used_is_bad_settings(name, advice):
    with pytest.raises(ValidationError, match=advice):
        configured(name)


def test_an_outside_provider_serves_a_whole_run(workspace):
    cases = make_cases(splits=["train"])
    marks = verdict(**{row["id"]: True for row in cases[0]["rubric"]})
    with ScriptedServer(
        lambda seen: ANSWERS["acme"](marks if seen.body["engine"] == "judge" else "Hi")
    ) as acme:
        roles = "".join(f'[{role}]\nprovider = "acme"\nmodel = "{role}"\n' for role in ("actor", "judge"))
        workspace.write("evalfarm.toml", f'[providers.acme]\napi = "acme"\nbase_url = "{acme.url}"\n{roles}')
        workspace.init()
        run = workspace.json("teaching-bench", "--cases", workspace.pack(cases))
    assert (run["splits"]["train"]["score"], run["execution"]) == (1, "hosted")
    assert {seen.path for seen in acme.seen} == {"/generate"}
