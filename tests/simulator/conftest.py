import json

import httpx
import pytest

from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Turn
from evalfarm_core.prompts.requests import ActorInput, JudgeInput, actor_request, judge_request
from evalfarm_core.prompts.templates import PROMPTS
from evalfarm_simulator import MODELS, Simulator


class Caller:
    """Calls the simulator over HTTP with the requests that workers send."""

    def __init__(self, client):
        self.client = client

    def openai(self, role="actor", headers=None, **fields):
        body = {"model": MODELS[role], "messages": [{"role": "user", "content": "Is 0.10 more than 0.9?"}]}
        return self.client.post("chat/completions", json={**body, **fields}, headers=headers)

    def anthropic(self, headers=None, **fields):
        messages = [{"role": "user", "content": [{"type": "text", "text": "Is 0.10 more than 0.9?"}]}]
        body = {"model": MODELS["actor"], "max_tokens": 500, "messages": messages, **fields}
        return self.client.post(
            "messages", json=body, headers={"anthropic-version": "2026-10-21", **(headers or {})}
        )

    def ask(self, role, request):
        messages = [{"role": "system", "content": request.system}, *(m._asdict() for m in request.messages)]
        response = self.openai(role, messages=messages).raise_for_status()
        return response.json()["choices"][0]["message"]["content"]

    def episode(self, case, instructions):
        reply = self.ask("actor", actor_request(ActorInput(instructions, case.messages)))
        context = (Turn(role=message.role, content=message.content) for message in case.messages)
        return (*context, Turn(role="assistant", content=reply, by_actor=True))

    def judge(self, case, conversation):
        request = judge_request(PROMPTS["judge"], JudgeInput.of(case, [conversation]))
        judgments = json.loads(self.ask("judge", request))["judgments"]
        return {row["criterion_id"]: row["passed"] for row in judgments}

    def marks(self, case, instructions):
        case = Case.model_validate(case)
        return self.judge(case, self.episode(case, instructions))

    def score(self, case, instructions):
        marks = self.marks(case, instructions)
        return sum(marks.values()) / len(marks)


@pytest.fixture
def simulator():
    with Simulator() as simulator:
        yield simulator


@pytest.fixture
def call(simulator):
    with httpx.Client(base_url=simulator.url, trust_env=False, verify=False) as client:
        yield Caller(client)
