import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from evalfarm_core.episodes import PROBE_MAX_TOKENS, opening
from evalfarm_core.model.briefs import Brief, FailedCriterion, TrainingFailure
from evalfarm_core.model.jobs import PROBE
from evalfarm_core.model.orders import RecordedReply, ReplyChunk
from evalfarm_worker.jobs import judging
from tests.support.scripted import Answer, completion, verdict
from tests.support.servers import free_port, wait_until
from tests.worker.bench import INSTRUCTIONS, a_case, settings_for

HINT = {"id": "hint", "description": "Gives a hint."}
ASKS = {"id": "asks", "description": "CHECK-ROW", "check": {"type": "contains", "text": "?"}}


def by_role(server, **answers):
    """A list gives one answer for each call."""
    usual = server.answer

    def answer(seen):
        given = answers.get(seen.body["model"]) or usual(seen)
        return given.pop(0) if isinstance(given, list) else given

    server.answer = answer


def said(execution):
    return [[turn.content for turn in conversation] for conversation in execution.conversations]


def test_each_role_sees_only_its_inputs_within_the_size_of_its_step(bench, server):
    by_role(server, learner="Eighths?")
    messages = [{"role": "system", "content": "HIDDEN"}, {"role": "user", "content": "Größer? 🙂"}]
    secrets = {"reference": "REFERENCE", "metadata": {"a": "METADATA"}, "persona": "PERSONA"}
    bench.order(a_case(messages=messages, rubric=[ASKS, HINT], max_turns=2, **secrets))
    attempts = bench.episode()
    words = [INSTRUCTIONS, "HIDDEN", "REFERENCE", "METADATA", "PERSONA", "CHECK-ROW", "Gives a hint."]
    assert [(seen.body["model"], [word for word in words if word in seen.text]) for seen in server.seen] == [
        ("actor", [INSTRUCTIONS, "HIDDEN"]),
        ("learner", ["PERSONA"]),
        ("actor", [INSTRUCTIONS, "HIDDEN"]),
        ("judge", ["HIDDEN", "REFERENCE", "Gives a hint."]),
    ]
    for seen, step in zip(server.seen, bench.steps, strict=True):
        assert len(seen.text.encode()) + len(json.dumps(seen.body.get("response_format"))) < step.size
    assert [attempt.after for attempt in attempts] == [None, *(attempt.place for attempt in attempts[:-1])]
    judgment = bench.body(attempts[-1])
    assert [(mark.criterion_id, mark.passed) for mark in judgment.marks] == [("asks", True), ("hint", True)]
    assert (judgment.case_id, judgment.actor_models, judgment.judge_model) == (
        "eighths",
        ("served",),
        "served",
    )


def test_a_script_hands_saved_state_to_a_new_conversation(bench, server):
    by_role(server, actor=["One.", "STATE", "Three.", "Four."])
    resume = {"say": "Go on", "new_conversation": True, "system": "Saved: {saved_state}"}
    bench.order(a_case(script=["Save", resume, "Was it {saved_state}?"]))
    attempts = bench.episode()
    assert said(bench.body(attempts[3])) == [
        ["Is 1/8 more than 1/4?", "One.", "Save", "STATE"],
        ["Saved: STATE", "Go on", "Three.", "Was it STATE?", "Four."],
    ]
    assert server.seen[2].text.strip() == f"{INSTRUCTIONS}\n\nSaved: STATE\nGo on"
    assert all(word in server.seen[4].text for word in ("One.", "Four."))


@pytest.mark.parametrize(
    ("reply", "last"), [("**[END]**", "What does the 8 count?"), ("Got it. [END]", "Got it.")]
)
def test_a_learner_may_leave_early(bench, server, reply, last):
    by_role(server, learner=reply)
    bench.order(a_case(persona="Busy.", max_turns=9))
    attempts = bench.episode()
    assert [attempt.role for attempt in attempts] == ["actor", "learner", "judge"]
    assert said(bench.body(attempts[1]))[0][-1] == last


def test_a_learner_who_says_nothing_is_a_failed_attempt(bench, server):
    by_role(server, learner="<think>Hm.</think> ")
    bench.order(a_case(persona="Shy.", max_turns=2))
    last = bench.episode()[-1]
    assert (last.role, last.outcome, last.code) == ("learner", "unusable", "empty_reply")


@pytest.mark.parametrize(
    ("answer", "flags"),
    [
        (" \n", ("empty",)),
        (completion("<think>Well", "length"), ("cut_off", "empty")),
        (completion("It is", "content_filter"), ("filtered",)),
        (Answer({"error": {"code": "content_filter"}}, 400), ("filtered",)),
    ],
)
def test_an_actor_that_is_filtered_or_silent_fails_everything_with_no_more_calls(
    bench, server, answer, flags
):
    by_role(server, actor=answer)
    bench.order(a_case(script=["And?"], rubric=[HINT, ASKS]))
    turn, end = bench.episode()
    judgment = bench.body(end)
    assert (turn.outcome, end.role, end.billed, len(server.seen)) == ("done", None, "no", 1)
    assert ([mark.passed for mark in judgment.marks], judgment.flags) == ([False, False], flags)


@pytest.mark.parametrize(
    ("answer", "flag"),
    [
        (completion(None, message={"refusal": "I won't"}), "refused"),
        (completion("I won't", "length"), "cut_off"),
    ],
)
def test_an_actor_that_refuses_or_is_cut_off_is_judged_as_it_is(bench, server, answer, flag):
    by_role(server, actor=answer)
    assert bench.body(bench.episode()[-1]).flags == (flag,)
    assert "I won't" in server.seen[1].text


@pytest.mark.parametrize(
    ("answer", "outcome", "code"),
    [
        ("{}", "unusable", "unreadable_reply"),
        (completion(None), "unusable", "empty_reply"),
        (completion(verdict(hint=True), "content_filter"), "unusable", "empty_reply"),
        ({"error": {"message": "Upstream failed"}}, "fault", "server_error"),
    ],
)
def test_a_judge_that_gives_no_verdict_leaves_a_failure_and_no_result(bench, server, answer, outcome, code):
    by_role(server, judge=answer)
    last = bench.episode()[-1]
    assert (last.outcome, last.code, bench.body(last).kind) == (outcome, code, "failure")


def test_reasoning_that_uses_up_the_judges_cap_is_named_and_billed(bench, server):
    by_role(server, judge=completion(None, "length"))
    last = bench.episode()[-1]
    assert (last.code, last.billed, last.output_tokens) == ("truncated", "yes", 7)
    assert "max_tokens under [judge]" in bench.body(last).detail


def test_a_judge_that_echoes_the_actors_verdict_gives_no_pass(bench, server):
    server.answer = verdict(hint=True)
    assert bench.episode()[-1].code == "quoted_verdict"


def test_surrogates_nul_and_escapes_are_stored_and_judged_as_text(bench, server):
    by_role(server, actor="a\ud800b\x00\x1b[2J😀")
    turn, end = bench.episode()
    assert said(bench.body(turn))[0][-1] == "a\ufffdb\x00\x1b[2J😀"
    assert "a\ufffdb\x00\x1b[2J😀" in server.seen[1].text
    assert end.outcome == "done"


def test_checks_alone_make_no_judge_call(bench, server):
    bench.order(a_case(rubric=[ASKS]))
    end = bench.episode()[-1]
    assert (end.role, bench.body(end).marks[0].passed, len(server.seen)) == (None, True, 1)


def test_a_check_that_crashes_is_missing_and_the_judges_call_is_billed(bench, server, monkeypatch):
    monkeypatch.setattr(judging, "run_check", lambda *_: 1 / 0)
    bench.order(a_case(rubric=[HINT, ASKS]))
    end = bench.episode()[-1]
    assert (end.outcome, end.code, end.billed) == ("impossible", "check_crashed", "yes")


def test_recorded_replies_go_to_the_judge_alone(bench, server):
    replies = tuple(
        RecordedReply(case=a_case(rubric=[ASKS, HINT]), reply=text) for text in ("It is less.", "")
    )
    bench.order(source=ReplyChunk(replies=replies), kind="replies", count=2)
    (spoken,), (silent,) = bench.episode(0), bench.episode(1)
    assert [mark.passed for mark in bench.body(spoken).marks] == [False, True]
    assert (silent.role, bench.body(silent).flags) == (None, ("empty",))
    assert [seen.body["model"] for seen in server.seen] == ["judge"]


def test_maintainer_and_proposer_work_from_the_brief(bench, server):
    failed = (FailedCriterion(id="hint", description="Gives a hint.", rationale="It told."),)
    failure = TrainingFailure(
        split="train", case_id="t1", family="f", conversations=opening(a_case()), failed=failed
    )
    brief = Brief(base="Teach.", skills=(), failures=(failure,), patterns=())
    common = {"id": "tells", "title": "Tells", "evidence_ids": ["t1"]}
    by_role(
        server,
        maintainer=json.dumps({"summary": "", "patterns": [common | {"summary": "", "markdown": ""}]}),
        proposer=json.dumps({"skill": common | {"instructions": "Hint.", "hypothesis": ""}}),
    )
    bench.order(source=brief, kind="maintain")
    assert bench.body(bench.episode()[0]).findings.patterns[0].id == "tells"
    bench.order(source=brief, kind="propose")
    assert bench.body(bench.episode()[0]).skill.instructions == "Hint."
    for seen in server.seen:
        assert all(word in seen.text for word in ("Teach.", '"t1"', "1/8", "Gives a hint.", "It told."))


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (completion(None, "length"), "done"),
        (Answer({}, 400), "fault"),
        (Answer({}, 500), "fault"),
        (Answer({}, 429), "throttled"),
        (Answer({}, 401), "blocked"),
    ],
)
def test_a_probe_holds_no_case_and_is_never_stored(bench, server, answer, outcome):
    server.answer = answer
    attempt = bench.attempt("actor", [(PROBE, 0, None)])
    assert (attempt.outcome, attempt.place, list(bench.segments.digests())) == (outcome, None, [])
    assert attempt.input_tokens == (0 if isinstance(answer, Answer) else 11)
    assert server.seen[0].body["max_tokens"] == PROBE_MAX_TOKENS
    assert not any(word in server.seen[0].text for word in ("1/8", INSTRUCTIONS))


def test_a_job_cannot_build_on_another_episodes_result(bench):
    bench.order(repeats=2)
    other = bench.attempt()
    assert bench.attempt("judge", [(1, 1, other.place)]).code == "damaged_input"


def use_application(bench, url):
    judged = bench.settings
    own = settings_for(url, api="http")
    providers = judged.providers | {"app": own.providers["main"]}
    actor = own.actor.model_copy(update={"provider": "app", "model": "app"})
    bench.settings = judged.model_copy(update={"providers": providers, "actor": actor})


def test_an_application_gets_one_id_for_each_conversation(bench, server):
    by_role(server, app={"reply": "<think>Shown.</think>"})
    use_application(bench, server.url)
    bench.order(a_case(script=["More", {"say": "Again", "new_conversation": True}]), repeats=2)
    first = bench.episode(0)[0]
    bench.episode(1)
    ids = [seen.body["conversation_id"] for seen in server.seen if seen.body["model"] == "app"]
    assert [ids.index(each) for each in ids] == [0, 0, 2, 3, 3, 5]
    assert server.seen[0].body["instructions"] == INSTRUCTIONS
    assert said(bench.body(first))[0][-1] == "<think>Shown.</think>"


def test_the_documented_application_works_and_the_judge_sees_its_tool_calls(bench, server):
    page = (Path(__file__).parents[2] / "docs/providers.md").read_text()
    code, port = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], free_port()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "-c", code, str(port)]) as application:
        try:
            wait_until(listening, "the application")
            use_application(bench, f"http://127.0.0.1:{port}/tutor")
            bench.order()
            assert bench.episode()[-1].outcome == "done"
        finally:
            application.kill()
    assert all(
        word in server.seen[0].text for word in ("What have you tried", "find_lesson", "Unit fractions")
    )
