"""The jobs of an episode: its first step, the step after each turn, and an estimate of their tokens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Protocol, TypeVar

from evalfarm_core.model.briefs import Brief
from evalfarm_core.model.cases import SAVED_STATE, Case
from evalfarm_core.model.conversations import Conversation, Turn
from evalfarm_core.model.jobs import Step
from evalfarm_core.model.orders import CaseChunk, Order, RecordedReply, ReplyChunk
from evalfarm_core.model.results import Execution
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.model.sources import Sources
from evalfarm_core.prompts.requests import (
    PROBE_REQUEST,
    ActorInput,
    JudgeInput,
    LearnerInput,
    Request,
    actor_request,
    judge_request,
    learner_request,
    maintainer_request,
    options_size,
    proposer_request,
    utf8_length,
)
from evalfarm_core.prompts.templates import PROMPTS
from evalfarm_core.records import Digest, Stored

T = TypeVar("T", bound=Stored)
Conversations = tuple[Conversation, ...]

PROBE_SIZE = PROBE_REQUEST.size()
PROBE_MAX_TOKENS = 16
NO_CALL = Step(None, 0)

_BYTES_A_TOKEN = 4
_TOKENS_A_MESSAGE = 4
_ACTOR_TOKENS = 250
_LEARNER_TOKENS = 50
_CRITERION_TOKENS = 70
ASSUMPTIONS: tuple[str, ...] = (
    f"A token is {_BYTES_A_TOKEN} bytes of text.",
    f"The actor writes {_ACTOR_TOKENS} tokens a turn, the learner {_LEARNER_TOKENS}, and the judge "
    f"{_CRITERION_TOKENS} for each criterion; never more than max_tokens.",
    "Every conversation runs to its last turn, and no call is repeated.",
    "Hidden reasoning is not counted: a model that reasons may write up to its max_tokens.",
)


class Load(Protocol):
    """Such as `Store.get`."""

    def __call__(self, digest: Digest, kind: type[T], /) -> T: ...


def first_steps(order: Order, part: int, load: Load) -> list[Step]:
    """The first step of each episode of `order.episodes_of(part)`, in that order."""
    source, slots = order.parts[part].source, map(order.slot, order.episodes_of(part))
    if order.kind == "cases":
        cases = [
            actor_request(ActorInput("", case.messages)).size() for case in load(source, CaseChunk).cases
        ]
        arms = [
            utf8_length(load(arm.revision, Revision).instructions) + options_size(arm.actor)
            for arm in order.arms
        ]
        copied = load(order.sources[part], Sources).episodes if part in order.sources else {}
        return [
            NO_CALL if episode in copied else Step("actor", cases[slot.item] + arms[slot.arm])
            for episode, slot in zip(order.episodes_of(part), slots, strict=True)
        ]
    if order.kind == "replies":
        replies = load(source, ReplyChunk).replies
        steps = [final_step(order, each.case, recorded_execution(each)) for each in replies]
        return [steps[slot.item] for slot in slots]
    role, request = brief_request(order, load(source, Brief))
    return [Step(role, request.size(order.models[role])) for _ in slots]


def brief_request(order: Order, brief: Brief) -> tuple[Role, Request]:
    if order.kind == "maintain":
        return "maintainer", maintainer_request(order.models["maintainer"].prompt, brief)
    return "proposer", proposer_request(order.models["proposer"].prompt, brief)


def opening(case: Case) -> Conversations:
    return (tuple(Turn(role=each.role, content=each.content, retry=each.retry) for each in case.messages),)


def with_turn(conversations: Conversations, turn: Turn) -> Conversations:
    return (*conversations[:-1], (*conversations[-1], turn))


def recorded_execution(recorded: RecordedReply) -> Execution:
    reply = Turn(role="assistant", content=recorded.reply, by_actor=True)
    return Execution(
        kind="execution",
        conversations=with_turn(opening(recorded.case), reply),
        flags=() if recorded.reply.strip() else ("empty",),
    )


def actor_turns(conversations: Conversations) -> int:
    return sum(turn.by_actor for conversation in conversations for turn in conversation)


def with_scripted_turn(case: Case, conversations: Conversations) -> Conversations:
    """The conversations with the script's next message added, if the actor spoke last."""
    if not conversations[-1][-1].by_actor:
        return conversations
    line = case.script[actor_turns(conversations) - 1]
    if line.new_conversation:
        conversations = (*conversations, ())
    saved = conversations[-2][-1].content if len(conversations) > 1 else SAVED_STATE
    if line.system is not None:
        handover = Turn(role="system", content=line.system.replace(SAVED_STATE, saved))
        conversations = with_turn(conversations, handover)
    return with_turn(conversations, Turn(role="user", content=line.say.replace(SAVED_STATE, saved)))


def said_nothing(execution: Execution) -> bool:
    return "empty" in execution.flags or "filtered" in execution.flags


def needs_judge(case: Case, execution: Execution) -> bool:
    return bool(case.judged) and not said_nothing(execution)


def next_step(order: Order, episode: int, case: Case, instructions: str, execution: Execution) -> Step:
    """The job after a turn of the actor's, or after a learner's turn that does not end the episode."""
    conversations = execution.conversations
    if said_nothing(execution) or actor_turns(conversations) >= case.most_turns:
        return final_step(order, case, execution)
    if case.persona and conversations[-1][-1].by_actor:
        learner = order.models["learner"]
        request = learner_request(learner.prompt, LearnerInput(case.persona, conversations[-1]))
        return Step("learner", request.size(learner))
    request = actor_request(ActorInput(instructions, with_scripted_turn(case, conversations)[-1]))
    return Step("actor", request.size(order.model("actor", episode)))


def final_step(order: Order, case: Case, execution: Execution) -> Step:
    if not needs_judge(case, execution):
        return NO_CALL
    judge = order.models["judge"]
    return Step(
        "judge", judge_request(judge.prompt, JudgeInput.of(case, execution.conversations)).size(judge)
    )


class CallEstimate(NamedTuple):
    role: Role
    input_tokens: int
    output_tokens: int
    size: int
    """The bound on its input tokens that a cost cap reserves."""


def estimate(case: Case, instructions: str, models: Mapping[Role, Model]) -> list[CallEstimate]:
    """Each call of one episode that runs to its last turn, under `ASSUMPTIONS`."""
    calls: list[CallEstimate] = []

    def prompt(role: Role) -> str:
        return models[role].prompt if role in models else PROMPTS[role]

    def call(role: Role, request: Request, usual: int) -> str:
        model = models.get(role)
        written = min(usual, model.max_tokens or usual) if model else usual
        calls.append(CallEstimate(role, likely_tokens(request, model), written, request.size(model)))
        return "x" * (written * _BYTES_A_TOKEN)

    conversations = opening(case)
    for turn in range(case.most_turns):
        if turn and case.persona:
            request = learner_request(prompt("learner"), LearnerInput(case.persona, conversations[-1]))
            said = Turn(role="user", content=call("learner", request, _LEARNER_TOKENS))
            conversations = with_turn(conversations, said)
        conversations = with_scripted_turn(case, conversations)
        reply = call("actor", actor_request(ActorInput(instructions, conversations[-1])), _ACTOR_TOKENS)
        conversations = with_turn(conversations, Turn(role="assistant", content=reply, by_actor=True))
    if case.judged:
        request = judge_request(prompt("judge"), JudgeInput.of(case, conversations))
        call("judge", request, _CRITERION_TOKENS * len(case.judged))
    return calls


def likely_tokens(request: Request, model: Model | None = None) -> int:
    schema = len(str(request.shape.schema)) if request.shape else 0
    text = tokens_in(request.text_bytes + schema + options_size(model))
    return text + _TOKENS_A_MESSAGE * (1 + len(request.messages))


def tokens_in(utf8_bytes: int) -> int:
    return -(-utf8_bytes // _BYTES_A_TOKEN)
