"""The jobs of an episode: its first step, the step after each turn, and an estimate of their tokens."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple, Protocol, TypeVar

from evalfarm_core.model.briefs import Brief
from evalfarm_core.model.cases import SAVED_STATE, Case
from evalfarm_core.model.conversations import Conversations as Conversations
from evalfarm_core.model.conversations import ToolCall, Turn
from evalfarm_core.model.images import USUAL_TOKENS_AN_IMAGE
from evalfarm_core.model.jobs import Step
from evalfarm_core.model.orders import CaseChunk, Order, RecordedReply, ReplyChunk
from evalfarm_core.model.results import Execution
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.model.sources import Sources
from evalfarm_core.model.variables import placeholders
from evalfarm_core.prompts.messages import BYTES_A_TOKEN, Request, options_size, utf8_length
from evalfarm_core.prompts.requests import (
    PROBE_REQUEST,
    RETRY_ROOM,
    ActorInput,
    JudgeInput,
    LearnerInput,
    actor_request,
    judge_request,
    learner_request,
    maintainer_request,
    proposer_request,
)
from evalfarm_core.prompts.templates import PROMPTS
from evalfarm_core.records import Digest, Stored

T = TypeVar("T", bound=Stored)

PROBE_SIZE = PROBE_REQUEST.size()
PROBE_MAX_TOKENS = 16
NO_CALL = Step(None, 0)

_TOKENS_A_MESSAGE = 4
_ACTOR_TOKENS = 250
_TOOL_CALL_TOKENS = 40
_LEARNER_TOKENS = 50
_CRITERION_TOKENS = 70
ASSUMPTIONS: tuple[str, ...] = (
    f"A token is {BYTES_A_TOKEN} bytes of text.",
    f"The actor writes {_ACTOR_TOKENS} tokens a turn, the learner {_LEARNER_TOKENS}, and the judge "
    f"{_CRITERION_TOKENS} for each criterion; never more than max_tokens.",
    "Every conversation runs to its last turn, and no call is repeated.",
    f"An image is {USUAL_TOKENS_AN_IMAGE:,} tokens, and an actor that has tools calls one in each reply.",
    "Hidden reasoning is not counted: a model that reasons may write up to its max_tokens.",
)


class Loader(Protocol):
    """Reads a stored record by its digest, as `Store.get` does."""

    def __call__(self, digest: Digest, kind: type[T], /) -> T: ...


def first_steps(order: Order, part: int, load: Loader) -> list[Step]:
    """The first step of each episode of `order.episodes_of(part)`, in that order."""
    source, slots = order.parts[part].source, map(order.slot, order.episodes_of(part))
    if order.kind == "cases":
        cases = load(source, CaseChunk).cases
        bare = [actor_request(ActorInput.of(case, "", case.messages)).step("actor", None) for case in cases]
        instructions_by_arm = [load(arm.revision, Revision).instructions for arm in order.arms]
        sizes = [
            utf8_length(text) + options_size(arm.actor)
            for text, arm in zip(instructions_by_arm, order.arms, strict=True)
        ]
        used = [placeholders(text) for text in instructions_by_arm]
        copied = load(order.sources[part], Sources).episodes if part in order.sources else {}

        def first(item: int, arm: int) -> Step:
            values = sum(used[arm][name] * utf8_length(value) for name, value in cases[item].vars.items())
            return Step("actor", bare[item].size + sizes[arm] + values, bare[item].images)

        return [
            NO_CALL if episode in copied else first(slot.item, slot.arm)
            for episode, slot in zip(order.episodes_of(part), slots, strict=True)
        ]
    if order.kind == "replies":
        replies = load(source, ReplyChunk).replies
        steps = [final_step(order, each.case, recorded_execution(each)) for each in replies]
        return [steps[slot.item] for slot in slots]
    role, request = brief_request(order, load(source, Brief))
    return [request.step(role, order.models[role], RETRY_ROOM) for _ in slots]


def brief_request(order: Order, brief: Brief) -> tuple[Role, Request]:
    role: Role = "maintainer" if order.kind == "maintain" else "proposer"
    model, write = order.models[role], maintainer_request if role == "maintainer" else proposer_request
    return role, write(model.prompt, brief, model.subject)


def opening(case: Case) -> Conversations:
    return (tuple(Turn(**vars(message)) for message in case.messages),)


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
    """How many replies the actor has finished."""
    return sum(turn.by_actor and not turn.tool_step for turns in conversations for turn in turns)


def tool_steps(conversations: Conversations) -> int:
    """How many tool steps the actor has made in the reply that it is writing."""
    return sum(1 for _ in takewhile(lambda turn: turn.tool_step, reversed(conversations[-1])))


def _has_replied(conversations: Conversations) -> bool:
    last = conversations[-1][-1]
    return last.by_actor and not last.tool_step


def with_scripted_turn(case: Case, conversations: Conversations) -> Conversations:
    """The conversations with the script's next message added, if the actor has just finished a reply."""
    if not _has_replied(conversations):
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
    if (
        said_nothing(execution)
        or "tool_limit" in execution.flags
        or actor_turns(conversations) >= case.most_turns
    ):
        return final_step(order, case, execution)
    if case.persona and _has_replied(conversations):
        learner = order.models["learner"]
        request = learner_request(
            learner.prompt, LearnerInput(case.persona, conversations[-1]), learner.subject
        )
        return request.step("learner", learner, RETRY_ROOM)
    request = actor_request(ActorInput.of(case, instructions, with_scripted_turn(case, conversations)[-1]))
    return request.step("actor", order.model("actor", episode))


def final_step(order: Order, case: Case, execution: Execution) -> Step:
    if not needs_judge(case, execution):
        return NO_CALL
    judge = order.models["judge"]
    request = judge_request(judge.prompt, JudgeInput.of(case, execution.conversations), judge.subject)
    return request.step("judge", judge, RETRY_ROOM)


class CallEstimate(NamedTuple):
    role: Role
    input_tokens: int
    output_tokens: int
    size: int
    """The bound on its input tokens that a cost cap reserves."""


def estimate(
    case: Case, instructions: str, models: Mapping[Role, Model], *, longest: bool = False
) -> list[CallEstimate]:
    """Each call of one episode that runs to its last turn, under `ASSUMPTIONS`.

    In the `longest`, each reply takes every tool step that it may, and gets the longest fixture.
    """
    calls: list[CallEstimate] = []

    def prompt(role: Role) -> str:
        return models[role].prompt if role in models else PROMPTS[role]

    def call(role: Role, request: Request, usual: int) -> str:
        model = models.get(role)
        written = min(usual, model.max_tokens or usual) if model else usual
        bound = request.step(role, model, 0 if role == "actor" else RETRY_ROOM).most_tokens
        calls.append(CallEstimate(role, likely_tokens(request, model), written, bound))
        return "x" * (written * BYTES_A_TOKEN)

    def act(usual: int) -> str:
        return call("actor", actor_request(ActorInput.of(case, instructions, conversations[-1])), usual)

    steps = 0 if not case.tools else case.max_tool_steps if longest else 1
    fixtures = sorted(_fixtures(case), key=len)
    conversations = opening(case)
    for turn in range(case.most_turns):
        if turn and case.persona:
            request = learner_request(prompt("learner"), LearnerInput(case.persona, conversations[-1]))
            said = Turn(role="user", content=call("learner", request, _LEARNER_TOKENS))
            conversations = with_turn(conversations, said)
        conversations = with_scripted_turn(case, conversations)
        for _ in range(steps):
            result = fixtures[-1 if longest else len(fixtures) // 2]
            made = ToolCall(name=case.tools[0].name, arguments=act(_TOOL_CALL_TOKENS), result=result)
            step = Turn(role="assistant", content="", by_actor=True, tool_step=True, tool_calls=(made,))
            conversations = with_turn(conversations, step)
        reply = act(_ACTOR_TOKENS)
        conversations = with_turn(conversations, Turn(role="assistant", content=reply, by_actor=True))
    if case.judged:
        request = judge_request(prompt("judge"), JudgeInput.of(case, conversations))
        call("judge", request, _CRITERION_TOKENS * len(case.judged))
    return calls


def _fixtures(case: Case) -> list[str]:
    return [str(each.result) for tool in case.tools for each in tool.results] + [
        str(tool.result) for tool in case.tools
    ]


def likely_tokens(request: Request, model: Model | None = None) -> int:
    schema = len(str(request.shape.schema)) if request.shape else 0
    text = tokens_in(request.text_bytes + schema + options_size(model))
    return (
        text + _TOKENS_A_MESSAGE * (1 + len(request.messages)) + USUAL_TOKENS_AN_IMAGE * request.image_count
    )


def tokens_in(utf8_bytes: int) -> int:
    return -(-utf8_bytes // BYTES_A_TOKEN)
