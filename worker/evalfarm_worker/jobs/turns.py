"""The jobs that add to a conversation: a turn of the actor's, or of a simulated learner's."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalfarm_core.checks.tools import answered
from evalfarm_core.episodes import final_step, next_step, tool_steps, with_scripted_turn, with_turn
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Conversations, ToolCall, Turn
from evalfarm_core.model.images import ImageFile
from evalfarm_core.model.increments import Increment, finished, increment_of
from evalfarm_core.model.jobs import Job, Step
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Execution, Flag
from evalfarm_core.prompts.requests import ActorInput, LearnerInput, actor_request, learner_request, retried
from evalfarm_core.prompts.templates import END_OF_CONVERSATION
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.records import Digest
from evalfarm_worker.jobs.protocol import Result, complete_text
from evalfarm_worker.outcomes import NoResult, unusable
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.providers.reasoning import without_thinking
from evalfarm_worker.redaction import Scrubber, well_formed


@dataclass(frozen=True)
class _NextTurn:
    name: OrderName
    order: Order
    job: Job
    case: Case
    instructions: str
    so_far: Execution
    chain: Sequence[Increment]
    """The stored results that `so_far` was joined from."""
    images: Mapping[Digest, ImageFile]
    shared_prefix: int = 0

    def _result(self, execution: Execution, following: Step | None = None) -> Result:
        following = following or next_step(
            self.order, self.job.episode, self.case, self.instructions, execution
        )
        if following.role in ("actor", "learner"):
            return Result(increment_of(execution, self.job.step, self.chain), following)
        return Result(finished(execution), following)


class ActorTurn(_NextTurn):
    """One call of the actor's: a whole reply, or one tool step of a reply."""

    @property
    def is_slow(self) -> bool:
        return bool(self.case.tools)

    def prepare(self) -> Call:
        conversations = with_scripted_turn(self.case, self.so_far.conversations)
        identity = f"{self.name.project}/{self.name.digest}/{self.job.episode}/{len(conversations)}"
        request = actor_request(ActorInput.of(self.case, self.instructions, conversations[-1]))
        return Call(
            self.order.model("actor", self.job.episode),
            request.with_image_data(self.images),
            hashlib.sha256(identity.encode()).hexdigest()[:32],
            shared_prefix=self.shared_prefix,
        )

    def finish(self, reply: Reply, scrubber: Scrubber) -> Result:
        if reply.ending == "spoiled":
            raise NoResult("fault", "server_error", "The provider broke the reply off with an error.")
        so_far, model = self.so_far, self.order.model("actor", self.job.episode)
        conversations = with_scripted_turn(self.case, so_far.conversations)
        steps = tool_steps(conversations)
        # An application's reply is what its users see, whatever it holds.
        text = reply.text if model.is_application else without_thinking(reply.text)
        flags: list[Flag] = [] if reply.ending == "complete" else [reply.ending]
        if not text.strip() and not reply.tool_calls and not steps and reply.ending != "filtered":
            flags.append("empty")
        if reply.ending == "cut_off" and model.default_cap:
            flags.append("default_cap")
        if reply.prompt_cut:
            flags.append("prompt_cut")
        turn = Turn(role="assistant", content=text, by_actor=True, tool_calls=reply.tool_calls)
        # An application that runs its own tools reports their results itself.
        if (
            self.case.tools
            and reply.ending == "complete"
            and any(call.result is None for call in turn.tool_calls)
        ):
            if steps < self.case.max_tool_steps:
                turn = self._tool_step(turn, reply, conversations)
            else:
                flags.append("tool_limit")
        execution = Execution(
            kind="execution",
            conversations=with_turn(conversations, turn),
            actor_models=_with_served(so_far.actor_models, reply),
            learner_models=so_far.learner_models,
            flags=tuple(dict.fromkeys((*so_far.flags, *flags))),
        )
        return self._result(execution)

    def _tool_step(self, turn: Turn, reply: Reply, conversations: Conversations) -> Turn:
        calls = tuple(
            _storable(call, f"call{len(conversations[-1]):02}{number:03}")
            for number, call in enumerate(answered(turn.tool_calls, self.case.tools))
        )
        return turn.model_copy(update={"tool_calls": calls, "tool_step": True, "raw": reply.raw or None})


def _with_served(names: tuple[str, ...], reply: Reply) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (*names, reply.served_model))))


def _storable(call: ToolCall, spare_id: str) -> ToolCall:
    """Some servers give a call no id. An error may quote arguments whose escapes hid a lone surrogate."""
    return call.model_copy(update={"id": call.id or spare_id, "result": well_formed(call.result or "")})


class LearnerTurn(_NextTurn):
    is_slow = False

    def prepare(self) -> Call:
        model = self.order.models["learner"]
        given = LearnerInput(self.case.persona or "", self.so_far.conversations[-1])
        request = learner_request(model.prompt, given, model.subject).with_image_data(self.images)
        return Call(model, retried(request, self.job.unusable))

    def finish(self, reply: Reply, scrubber: Scrubber) -> Result:
        text = without_thinking(complete_text(reply, "learner")).strip()
        if not text:
            raise unusable("empty_reply", "The learner wrote nothing but reasoning.")
        said = text.replace(END_OF_CONVERSATION, "").strip()
        leaves, conversations = said != text, self.so_far.conversations
        if not leaves or any(character.isalnum() for character in said):
            conversations = with_turn(conversations, Turn(role="user", content=said))
        served = _with_served(self.so_far.learner_models, reply)
        execution = self.so_far.model_copy(update={"conversations": conversations, "learner_models": served})
        return self._result(execution, final_step(self.order, self.case, execution) if leaves else None)
