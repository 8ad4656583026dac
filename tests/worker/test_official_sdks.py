"""No hosted provider is called in tests, so the vendors' own SDKs stand in for their contracts.

Our requests must fit the SDKs' request types, and the SDKs must be able to talk to the simulator.
"""

import base64
import json
import types
import typing
from collections.abc import Iterable, Mapping

import anthropic
import openai
import pytest
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from evalfarm_core.prompts.messages import Line, Picture, Request, ToolOffer
from evalfarm_core.prompts.requests import JUDGMENTS, PROBE_REQUEST
from evalfarm_simulator import MODELS, Behaviour, Reply, Simulator
from evalfarm_worker.providers.calls import Call, Response
from evalfarm_worker.providers.exchange import Exchange, Receipt
from tests.worker.bench import settings_for

TYPES = {
    "openai": CompletionCreateParamsNonStreaming,
    "openai-responses": ResponseCreateParamsNonStreaming,
    "anthropic": MessageCreateParamsNonStreaming,
}
LONG = "Be kind to every learner. " * 200
IMAGE = Picture("sha256:" + "0" * 64, "image/png", 4, base64.b64encode(b"png").decode())
TOOL = ToolOffer(
    "refund", "Refund an order.", {"type": "object", "properties": {"amount": {"type": "number"}}}
)
CALLS = [("refund", {"amount": 1}), ("refund", {"amount": 2})]
TALK = (
    Line("user", "One"),
    Line("assistant", "Two"),
    Line("system", "Hurry."),
    Line("user", "See this", (IMAGE,)),
)
REQUESTS = {
    "probe": (PROBE_REQUEST, 0),
    "judge": (Request("Judge.", TALK[:1], JUDGMENTS), 0),
    "conversation": (Request("Be kind.", TALK, tools=(TOOL,)), 0),
    "cached": (Request(f"{LONG}\n\nHelp Ada.", TALK[:1]), len(LONG)),
}


def fits(value, hint):
    """Whether a JSON value is of an SDK's type. pydantic would skip its lazy `Iterable`s and unknown keys."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in inner)
    if origin is typing.Literal or origin is typing_extensions.Literal:
        return any(value == each and type(value) is type(each) for each in inner)
    if typing_extensions.is_typeddict(hint):
        hints = typing_extensions.get_type_hints(hint)
        marked = typing_extensions.get_type_hints(hint, include_extras=True)
        required = {name for name, each in marked.items() if typing.get_origin(each) is typing.Required}
        whole = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return whole and all(fits(each, hints[name]) for name, each in value.items())
    if origin and issubclass(origin, Mapping):
        return isinstance(value, dict) and all(fits(each, inner[1]) for each in value.values())
    if origin and issubclass(origin, Iterable):
        return isinstance(value, list) and all(fits(each, inner[0]) for each in value)
    return isinstance(value, int | float if hint is float else hint)


@pytest.fixture(scope="module")
def simulator():
    with Simulator(Behaviour(api_key="a-key")) as running:
        yield running


@pytest.fixture(params=TYPES)
def api(request, simulator):
    simulator.behaviour.intercept = None
    return request.param


def exchange(api, request, shared=0, url="http://api.openai.com/v1"):
    settings = settings_for(url, {"max_tokens": 500}, api=api, prompt_cache=True)
    model = settings.model("actor").model_copy(update={"name": f"{MODELS['actor']}-{api}"})
    return Exchange(Call(model, request, shared_prefix=shared), "actor", settings)


def through_the_sdk(api, simulator, body, key="a-key"):
    """The SDK sends the body and, with strict validation, parses the answer into its own models."""
    options = {"api_key": key, "max_retries": 0, "_strict_response_validation": True}
    if api == "anthropic":
        with anthropic.Anthropic(base_url=simulator.url.removesuffix("/v1"), **options) as client:
            return client.messages.create(**body)
    with openai.OpenAI(base_url=simulator.url, **options) as client:
        return (client.responses if api == "openai-responses" else client.chat.completions).create(**body)


def reply_to(api, simulator, request, shared=0):
    asked = exchange(api, request, shared)
    assert fits(asked.body(), TYPES[api]), json.dumps(asked.body())[:2000]
    answer = through_the_sdk(api, simulator, asked.body())
    return asked.read(Response(200, {}, answer.to_dict(mode="json")), Receipt())


@pytest.mark.parametrize("name", REQUESTS)
def test_our_requests_fit_the_sdks_types_and_the_simulators_answers_its_models(api, simulator, name):
    reply = reply_to(api, simulator, *REQUESTS[name])
    assert (reply.ending, bool(reply.text or reply.tool_calls), reply.input_tokens > 0) == (
        "complete",
        True,
        True,
    )


def test_the_type_check_can_fail(api):
    body = exchange(api, REQUESTS["conversation"][0]).body()
    for wrong in ('"role"', '"user"', '"refund"'):
        changed = json.dumps(body).replace(wrong, "7" if wrong == '"refund"' else '"other"')
        assert not fits(json.loads(changed), TYPES[api])
    assert not fits(body | {"invented": 1}, TYPES[api])


def test_parallel_calls_go_back_with_their_results_and_signed_reasoning(api, simulator):
    seen, request = [], Request("Be kind.", TALK[:1], tools=(TOOL,))
    simulator.behaviour.intercept = lambda call: Reply(content="One moment.", tool_calls=CALLS)
    step = reply_to(api, simulator, request)
    answered = tuple(
        each.model_copy(update={"result": f"paid {n}"}) for n, each in enumerate(step.tool_calls)
    )
    line = Line("assistant", step.text, (), answered, step.raw)
    simulator.behaviour.intercept = seen.append
    body = exchange(api, request._replace(messages=(TALK[0], line))).body()
    through_the_sdk(api, simulator, body)
    assert seen[0].tool_results == (
        ("refund", '{"amount": 1}', "paid 0"),
        ("refund", '{"amount": 2}', "paid 1"),
    )
    # `reasoning_details` is OpenRouter's addition, which OpenAI never sends.
    for message in body.get("messages", ()):
        message.pop("reasoning_details", None)
    assert fits(body, TYPES[api])
    unsigned = exchange(api, request._replace(messages=(TALK[0], line._replace(raw=None)))).body()
    assert fits(unsigned, TYPES[api])
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="sent back unchanged"):
        through_the_sdk(api, simulator, unsigned)


def test_the_sdks_read_the_simulators_errors(api, simulator):
    body = exchange(api, PROBE_REQUEST).body()
    with pytest.raises((openai.AuthenticationError, anthropic.AuthenticationError)):
        through_the_sdk(api, simulator, body, key="wrong")
    simulator.behaviour.intercept = lambda call: Reply.error(429)
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)):
        through_the_sdk(api, simulator, body)
