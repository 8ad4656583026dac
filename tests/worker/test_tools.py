import json

import pytest
from pydantic import ValidationError

from evalfarm_core.checks.tools import answered
from evalfarm_core.episodes import estimate
from evalfarm_core.model.conversations import ToolCall
from evalfarm_core.model.tools import MAX_CALLS_A_STEP, Tool
from evalfarm_core.records import canonical_bytes
from tests.support.scripted import completion, verdict
from tests.worker.bench import a_case
from tests.worker.test_episodes import HINT, by_role

FIND = {
    "name": "find",
    "description": "Finds an order.",
    "parameters": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
    "results": [
        {"when": {"properties": {"id": {"const": 1}}}, "result": {"status": "lost"}},
        {"when": {"properties": {"id": {"maximum": 9}}}, "result": "FIXTURE"},
    ],
}
TOOLS = [FIND, {"name": "refund", "result": 0}, {"type": "function", "function": {"name": "close"}}]


def calling(*calls, text=None, **message):
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    listed = [{"id": f"id{n}", "type": "function", "function": each} for n, each in enumerate(functions)]
    return completion(text, "tool_calls", message={"tool_calls": listed, **message})


def checked(name, /, **check):
    return {"id": name, "description": name, "check": check}


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("find", '{"id": 1}', '{"status": "lost"}'),
        ("find", '{"id": 2}', "FIXTURE"),
        ("refund", "", "0"),
        ("close", "{}", "Done."),
        ("find", '{"id": 10}', "Error: There is no result for these arguments."),
        ("find", '{"id": "1"}', "Error: The arguments do not fit the tool's parameters: at $.id"),
        ("find", '{"id": 1', "Error: The arguments do not fit the tool's parameters: it is not JSON"),
        ("find", "[" * 100_000, "Error: "),
        ("delete", "{}", 'Error: There is no tool called "delete". The tools are: find, refund, close.'),
    ],
    ids=lambda value: value[:20],
)
def test_a_call_gets_its_fixture_or_an_error_to_read(name, arguments, result):
    (call,) = answered([ToolCall(name=name, arguments=arguments)], a_case(tools=TOOLS).tools)
    assert call.result.startswith(result)
    assert call.is_error == result.startswith("Error")


def test_calls_past_the_limit_for_one_step_are_errors():
    calls = answered([ToolCall(name="close")] * (MAX_CALLS_A_STEP + 1), [Tool(name="close")])
    assert [call.is_error for call in calls] == [False] * MAX_CALLS_A_STEP + [True]


@pytest.mark.parametrize(
    ("tools", "says"),
    [
        ([{"name": "look up"}], "letters, digits"),
        ([{"name": "a"}, {"name": "a"}], "declared twice"),
        ([{"name": "a", "parameters": {"type": "string"}}], '"type": "object"'),
        ([{"name": "a", "results": [{"when": {"type": "objet"}, "result": 1}]}], "not a valid JSON Schema"),
        ([{"name": "a", "result": float("nan")}], "no NaN"),
    ],
)
def test_a_tool_that_could_not_work_is_refused_with_the_pack(tools, says):
    with pytest.raises(ValidationError, match=says):
        a_case(tools=tools)


def test_each_step_is_a_job_and_the_judge_sees_calls_and_results_in_order(bench, server):
    first = calling(("find", {"id": 1}), ("delete", {}), text="Looking.", reasoning_content="SECRET")
    by_role(server, actor=[first, calling(("find", {"id": 2})), "It is lost.", "Goodbye."])
    rubric = [
        HINT,
        checked("found", type="tool_call", name="find", schema={"properties": {"id": {"const": 2}}}),
        checked("no-refund", type="tool_call", name="refund", negate=True),
        checked("silent", type="contains", text="Looking", negate=True),
    ]
    bench.order(a_case(tools=TOOLS, script=["Thanks."], rubric=rubric))
    attempts = bench.episode()
    assert [attempt.role for attempt in attempts] == ["actor"] * 4 + ["judge"]
    for seen, step in zip(server.seen, bench.steps, strict=True):
        assert len(json.dumps(seen.body)) < step.size
    assert "FIXTURE" not in json.dumps(server.seen[1].body)
    sent = server.seen[3].body["messages"]
    assert [each["role"] for each in sent[2:]] == [
        "assistant",
        "tool",
        "tool",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert sent[2]["reasoning_content"] == "SECRET"
    shown = server.seen[4].text
    told = [
        "Looking.",
        '{"status": "lost"}',
        "no tool called",
        "FIXTURE",
        "It is lost.",
        "Thanks.",
        "Goodbye.",
    ]
    assert sorted(told, key=shown.index) == told
    assert 'number="3">' in shown
    assert "SECRET" not in shown + bench.body(attempts[3]).model_dump_json()
    assert [(mark.passed, mark.rationale) for mark in bench.body(attempts[4]).marks[1:]] == [
        (True, 'Turn 3 calls find with {"id": 2}.'),
        (True, "The actor never calls refund."),
        (False, 'Turn 4 contains "Looking".'),
    ]


def test_an_actor_that_never_stops_calling_is_judged_at_the_limit(bench, server):
    by_role(server, actor=calling(("close", {})))
    case = a_case(tools=TOOLS, max_tool_steps=3, script=["And?"])
    bench.order(case)
    attempts = bench.episode()
    assert [attempt.role for attempt in attempts] == ["actor"] * 4 + ["judge"]
    assert bench.body(attempts[-1]).flags == ("tool_limit",)
    assert [len(estimate(case, "", {}, longest=longest)) for longest in (False, True)] == [5, 9]


def test_saying_nothing_after_a_tool_step_is_judged_and_not_failed_outright(bench, server):
    by_role(server, actor=[calling(("close", {})), ""])
    bench.order(a_case(tools=TOOLS, rubric=[checked("closes", type="tool_call", name="close")]))
    judgment = bench.body(bench.episode()[-1])
    assert (judgment.flags, judgment.marks[0].passed) == ((), True)


def test_a_long_episode_stores_a_few_times_its_text(bench, server):
    replies = [f"Reply {number}. {'word ' * 400}" for number in range(50)]
    by_role(server, actor=list(replies))
    script = [{"say": f"Say {number}.", "new_conversation": number in (7, 20)} for number in range(49)]
    bench.order(a_case(script=script))
    attempts = bench.episode()
    whole = bench.body(attempts[-2])
    said = [turn.content for turns in whole.conversations for turn in turns]
    assert (said[1::2], said[2::2]) == (replies, [turn["say"] for turn in script])
    assert [len(turns) for turns in whole.conversations] == [16, 26, 58]
    stored = sum(len(canonical_bytes(bench.segments.get(digest))) for digest in bench.segments.digests())
    assert stored < 3.5 * len("".join(said))


def test_a_retry_differs_each_time_and_says_what_was_wrong(bench, server):
    turn = bench.attempt()
    server.answer = verdict(hint=True)
    histories = [(), ("truncated",), ("truncated", "wrong_criteria"), ("truncated", "unreadable_reply")]
    for unusable in histories:
        assert bench.attempt("judge", [(0, 1, turn.place, unusable)]).outcome == "done"
    first, *retries = (seen.text for seen in server.seen[1:])
    assert len(set(retries)) == 3
    for retry, says in zip(retries, ["cut off", "exactly once", "valid JSON"], strict=True):
        assert says in retry.removeprefix(first)
    assert len(json.dumps(server.seen[-1].body)) < turn.next.size
