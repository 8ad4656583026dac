"""The jobs that add to a conversation: a turn of the actor's, or of a simulated learner's."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from evalfarm_core.episodes import final_step, next_step, with_scripted_turn, with_turn
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Execution, Flag
from evalfarm_core.prompts.requests import ActorInput, LearnerInput, actor_request, learner_request
from evalfarm_core.prompts.templates import END_OF_CONVERSATION
from evalfarm_core.protocol.broker import OrderName
from evalfarm_worker.jobs.protocol import Result, complete_text
from evalfarm_worker.outcomes import NoResult, unusable
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.providers.turns import without_thinking
from evalfarm_worker.redaction import Scrubber


@dataclass(frozen=True)
class _NextTurn:
    name: OrderName
    order: Order
    episode: int
    case: Case
    instructions: str
    so_far: Execution

    def _continued(self, execution: Execution) -> Result:
        return Result(execution, next_step(self.order, self.episode, self.case, self.instructions, execution))


class ActorTurn(_NextTurn):
    is_slow = False

    def prepare(self) -> Call:
        conversations = with_scripted_turn(self.case, self.so_far.conversations)
        identity = f"{self.name.project}/{self.name.digest}/{self.episode}/{len(conversations)}"
        return Call(
            self.order.model("actor", self.episode),
            actor_request(ActorInput(self.instructions, conversations[-1])),
            hashlib.sha256(identity.encode()).hexdigest()[:32],
        )

    def finish(self, reply: Reply, scrubber: Scrubber) -> Result:
        if reply.ending == "spoiled":
            raise NoResult("fault", "server_error", "The provider broke the reply off with an error.")
        so_far, model = self.so_far, self.order.model("actor", self.episode)
        # An application's reply is what its users see, whatever it holds.
        text = reply.text if model.is_application else without_thinking(reply.text)
        flags: list[Flag] = [] if reply.ending == "complete" else [reply.ending]
        if not text.strip() and not reply.tool_calls and reply.ending != "filtered":
            flags.append("empty")
        turn = Turn(role="assistant", content=text, by_actor=True, tool_calls=reply.tool_calls)
        execution = Execution(
            kind="execution",
            conversations=with_turn(with_scripted_turn(self.case, so_far.conversations), turn),
            actor_models=tuple(dict.fromkeys(filter(None, (*so_far.actor_models, reply.served_model)))),
            flags=tuple(dict.fromkeys((*so_far.flags, *flags))),
        )
        return self._continued(execution)


class LearnerTurn(_NextTurn):
    is_slow = False

    def prepare(self) -> Call:
        model = self.order.models["learner"]
        given = LearnerInput(self.case.persona or "", self.so_far.conversations[-1])
        return Call(model, learner_request(model.prompt, given))

    def finish(self, reply: Reply, scrubber: Scrubber) -> Result:
        text = without_thinking(complete_text(reply, "learner")).strip()
        if not text:
            raise unusable("empty_reply", "The learner wrote nothing but reasoning.")
        said = text.replace(END_OF_CONVERSATION, "").strip()
        leaves, conversations = said != text, self.so_far.conversations
        if not leaves or any(character.isalnum() for character in said):
            conversations = with_turn(conversations, Turn(role="user", content=said))
        execution = self.so_far.model_copy(update={"conversations": conversations})
        if leaves:
            return Result(execution, final_step(self.order, self.case, execution))
        return self._continued(execution)
