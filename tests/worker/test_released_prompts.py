"""A case with none of the newer fields is stored, and asked about, exactly as in release 0.1.0."""

import hashlib
import json

import pytest

from evalfarm_core.episodes import opening, with_scripted_turn, with_turn
from evalfarm_core.model.briefs import Brief, FailedCriterion, TrainingFailure
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import ToolCall, Turn
from evalfarm_core.model.jobs import Attempt, Step
from evalfarm_core.prompts import requests
from evalfarm_core.prompts.templates import prompt_for
from evalfarm_core.records import canonical_bytes
from evalfarm_packs.pack import pack_of

CASE = Case.model_validate(
    {
        "id": "eighths",
        "family": "fractions",
        "split": "train",
        "messages": [
            {"role": "system", "content": "Year 5."},
            {"role": "assistant", "content": "Withdrawn."},
            {"role": "assistant", "content": "Welcome, {{name}}.", "retry": True},
            {"role": "user", "content": "Ist 1/8 größer?"},
        ],
        "script": ["save", {"say": "{saved_state}", "new_conversation": True}],
        "reference": "It is less.",
        "metadata": {"year": 5},
        "rubric": [
            {"id": "hint", "description": "Gives a hint.", "critical": True},
            {"id": "json", "description": "JSON.", "check": {"type": "json_schema", "schema": {}}},
        ],
    }
)


def request_of(role):
    conversations = opening(CASE)
    for text in ("Draw it.", "Topic: fractions", "Go on."):
        calls = (ToolCall(name="find", arguments="{}", result="Lesson 4"),)
        reply = Turn(role="assistant", content=text, by_actor=True, tool_calls=calls)
        conversations = with_turn(with_scripted_turn(CASE, conversations), reply)
    failed = (FailedCriterion(id="hint", description="Gives a hint.", rationale="It told."),)
    failure = TrainingFailure(
        split="train", case_id="t", family="f", conversations=conversations, failed=failed
    )
    brief, prompt = Brief(base="Teach.", skills=(), failures=(failure,), patterns=()), prompt_for(role)
    return {
        "actor": lambda: requests.actor_request(
            requests.ActorInput.of(CASE, "Hi {{name}}.", conversations[0])
        ),
        "judge": lambda: requests.judge_request(prompt, requests.JudgeInput.of(CASE, conversations)),
        "learner": lambda: requests.learner_request(prompt, requests.LearnerInput("Shy.", conversations[0])),
        "maintainer": lambda: requests.maintainer_request(prompt, brief),
        "proposer": lambda: requests.proposer_request(prompt, brief),
    }[role]()


def fingerprint(request):
    sent = [request.system, [line[:2] for line in request.messages], request.shape and request.shape.schema]
    return hashlib.sha256(json.dumps(sent).encode()).hexdigest()[:16]


RELEASED = {
    "actor": "35e2f3c2630afc6e",
    "judge": "9ef2b7dee3e6e34d",
    "learner": "b5bac647898e4585",
    "maintainer": "622c9c3edaa8cbde",
    "proposer": "eb0135c930f7ce2b",
}


@pytest.mark.parametrize("role", RELEASED)
def test_each_roles_request_is_the_same_to_the_byte(role):
    request = request_of(role)
    assert fingerprint(request) == RELEASED[role]
    assert not request.tools
    assert not any(line.images or line.tool_calls or line.raw for line in request.messages)


def test_the_packs_digest_is_the_same():
    assert pack_of([CASE]).digest == "sha256:2ade758a942b5303d08ac9e5067a31941a672b45c5e8501a4bfdc066506ae03e"


def test_a_step_with_no_images_is_stored_as_two_values():
    attempt = Attempt(episode=0, step=0, role="actor", outcome="done", next=Step("judge", 9))
    assert b'"next":["judge",9],' in canonical_bytes(attempt)
    pictured = attempt.model_copy(update={"next": Step("judge", 9, 2)})
    assert Attempt.model_validate_json(canonical_bytes(pictured)) == pictured
