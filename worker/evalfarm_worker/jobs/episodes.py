"""One job of an episode: a turn of the actor's or the learner's, the judgment, or work on a brief."""

from __future__ import annotations

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

from evalfarm_core.checks.run import run_check
from evalfarm_core.model.briefs import Brief
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.episodes import (
    Conversations,
    brief_request,
    cued,
    final_step,
    next_step,
    opening,
    recorded_execution,
    said_nothing,
    with_turn,
)
from evalfarm_core.model.jobs import Job, Step
from evalfarm_core.model.orders import CaseChunk, Order, ReplyChunk
from evalfarm_core.model.results import Body, Execution, Flag, Judgment, Maintenance, Mark, Proposal
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Role
from evalfarm_core.prompts.requests import (
    ActorInput,
    JudgeInput,
    LearnerInput,
    actor_request,
    judge_request,
    learner_request,
)
from evalfarm_core.prompts.templates import END_OF_CONVERSATION
from evalfarm_core.protocol.broker import Batch
from evalfarm_tutoring.checks import check_rule
from evalfarm_worker.outcomes import NoResult, unusable
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.providers.client import Receipt
from evalfarm_worker.providers.turns import without_thinking
from evalfarm_worker.redaction import well_formed
from evalfarm_worker.replies.judgments import read_marks
from evalfarm_worker.replies.proposals import read_findings, read_skill
from evalfarm_worker.runtime.inputs import Inputs

log = logging.getLogger(__name__)


class Result(NamedTuple):
    body: Body
    next: Step | None = None


@dataclass(slots=True)
class EpisodeJob:
    batch: Batch
    job: Job
    order: Order
    inputs: Inputs
    ask: Callable[[Call, Role], Awaitable[Reply]]
    receipt: Receipt
    executor: Executor

    async def run(self) -> Result:
        """Makes one call at most. Raises `NoResult`."""
        slot = self.order.slot(self.job.episode)
        source, name = self.order.parts[slot.part].source, self.batch.order
        if self.order.kind == "replies":
            recorded = (await self.inputs.get(name, source, ReplyChunk)).replies[slot.item]
            return await self._judge(recorded.case, recorded_execution(recorded))
        if self.order.kind != "cases":
            return await self._work_on(await self.inputs.get(name, source, Brief))
        case = (await self.inputs.get(name, source, CaseChunk)).cases[slot.item]
        so_far = await self._so_far(case)
        if self.batch.role not in ("actor", "learner"):
            return await self._judge(case, so_far)
        instructions = (
            await self.inputs.get(name, self.order.arms[slot.arm].revision, Revision)
        ).instructions
        if self.batch.role == "actor":
            execution, goes_on = await self._act(case, instructions, so_far), True
        else:
            execution, goes_on = await self._learn(case, so_far)
        if not goes_on:
            return Result(execution, final_step(self.order, case, execution))
        return Result(execution, next_step(self.order, self.job.episode, case, instructions, execution))

    async def _so_far(self, case: Case) -> Execution:
        job, role = self.job, self.batch.role
        if job.after is None and job.step == 0 and role == "actor":
            return Execution(kind="execution", conversations=opening(case))
        if job.after is not None:
            entries = (await self.inputs.segment(self.batch.order, job.after.segment)).entries
            for entry in entries[job.after.entry : job.after.entry + 1]:
                before = entry.attempt
                leads_to = before.next and (before.episode, before.step + 1, before.next.role)
                if leads_to == (job.episode, job.step, role) and isinstance(entry.body, Execution):
                    return entry.body
        raise NoResult(
            "impossible", "damaged_input", "The job does not follow from the result that it names."
        )

    async def _act(self, case: Case, instructions: str, so_far: Execution) -> Execution:
        conversations, model = cued(case, so_far.conversations), self.order.model("actor", self.job.episode)
        identity = (
            f"{self.batch.order.project}/{self.batch.order.digest}/{self.job.episode}/{len(conversations)}"
        )
        request = actor_request(ActorInput(instructions, conversations[-1]))
        reply = await self.ask(
            Call(model, request, hashlib.sha256(identity.encode()).hexdigest()[:32]), "actor"
        )
        if reply.ending == "spoiled":
            raise NoResult("fault", "server_error", "The provider broke the reply off with an error.")
        # An application's reply is what its users see, whatever it holds.
        text = reply.text if model.api == "http" else without_thinking(reply.text)
        flags: list[Flag] = [] if reply.ending == "complete" else [reply.ending]
        if not text.strip() and not reply.tool_calls and reply.ending != "filtered":
            flags.append("empty")
        turn = Turn(role="assistant", content=text, by_actor=True, tool_calls=reply.tool_calls)
        return Execution(
            kind="execution",
            conversations=with_turn(conversations, turn),
            actor_models=tuple(dict.fromkeys(filter(None, (*so_far.actor_models, reply.served_model)))),
            flags=tuple(dict.fromkeys((*so_far.flags, *flags))),
        )

    async def _learn(self, case: Case, so_far: Execution) -> tuple[Execution, bool]:
        """The episode with the learner's turn, and whether the learner stays."""
        model, conversations = self.order.models["learner"], so_far.conversations
        request = learner_request(model.prompt, LearnerInput(case.persona or "", conversations[-1]))
        text = without_thinking(_whole(await self.ask(Call(model, request), "learner"), "learner")).strip()
        if not text:
            raise unusable("empty_reply", "The learner wrote nothing but reasoning.")
        said = text.replace(END_OF_CONVERSATION, "").strip()
        leaves = said != text
        if not leaves or any(character.isalnum() for character in said):
            conversations = with_turn(conversations, Turn(role="user", content=said))
        return so_far.model_copy(update={"conversations": conversations}), not leaves

    async def _judge(self, case: Case, execution: Execution) -> Result:
        marks: list[Mark] = []
        served = None
        if said_nothing(execution):
            why = "The reply was filtered." if "filtered" in execution.flags else "The actor said nothing."
            marks = [Mark(criterion_id=row.id, rationale=why, passed=False) for row in case.rubric]
        else:
            given = JudgeInput.of(case, execution.conversations)
            if len(given.criteria) < len(case.rubric):
                loop = asyncio.get_running_loop()
                marks = await loop.run_in_executor(self.executor, _checked, case, execution.conversations)
            if given.criteria:
                model = self.order.models["judge"]
                reply = await self.ask(Call(model, judge_request(model.prompt, given)), "judge")
                marks += read_marks(_whole(reply, "judge"), given, self.receipt.scrubber)
                served = reply.served_model
        by_id = {mark.criterion_id: mark for mark in marks}
        judgment = Judgment(
            kind="judgment",
            case_id=case.id,
            marks=tuple(by_id[row.id] for row in case.rubric),
            judge_model=served,
            actor_models=execution.actor_models,
            flags=execution.flags,
        )
        return Result(judgment)

    async def _work_on(self, brief: Brief) -> Result:
        role, request = brief_request(self.order, brief)
        text = _whole(await self.ask(Call(self.order.models[role], request), role), role)
        if role == "maintainer":
            findings = read_findings(text, brief, self.receipt.scrubber)
            return Result(Maintenance(kind="maintenance", findings=findings))
        return Result(Proposal(kind="proposal", skill=read_skill(text, brief, self.receipt.scrubber)))


def _whole(reply: Reply, role: Role) -> str:
    """Only the actor's replies are taken as they come."""
    if reply.ending == "cut_off":
        raise unusable(
            "truncated", f"The reply was cut off at its token cap. Raise max_tokens under [{role}]."
        )
    if reply.ending == "spoiled":
        raise unusable("unreadable_reply", "The provider says that it could not finish the reply.")
    if reply.ending != "complete":
        raise unusable("empty_reply", f"The reply was {reply.ending}.")
    if not reply.text.strip():
        raise unusable("empty_reply", "The reply was empty.")
    return reply.text


def _checked(case: Case, conversations: Conversations) -> list[Mark]:
    marks = []
    for row in case.rubric:
        if row.check is None:
            continue
        try:
            result = run_check(row.check, conversations, check_rule)
        except Exception as error:
            log.error("check_crashed", extra={"error": type(error).__name__})
            detail = well_formed(f'The check of "{row.id}" raised {type(error).__name__}: {error}')
            raise NoResult("impossible", "check_crashed", detail[:2000]) from None
        marks.append(Mark(criterion_id=row.id, rationale=well_formed(result.rationale), passed=result.passed))
    return marks
