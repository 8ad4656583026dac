"""Reads a job's inputs from the store. Everything after this is pure."""

from __future__ import annotations

from evalfarm_core.episodes import opening, recorded_execution
from evalfarm_core.model.briefs import Brief
from evalfarm_core.model.cases import Case
from evalfarm_core.model.jobs import Job
from evalfarm_core.model.orders import CaseChunk, Order, ReplyChunk
from evalfarm_core.model.results import Execution
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import OrderName
from evalfarm_worker.jobs.briefs import AnswerBrief
from evalfarm_worker.jobs.copying import load_copy
from evalfarm_worker.jobs.judging import Judging
from evalfarm_worker.jobs.protocol import Work
from evalfarm_worker.jobs.turns import ActorTurn, LearnerTurn
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.runtime.inputs import Inputs


async def load_work(name: OrderName, role: Role | None, job: Job, inputs: Inputs) -> Work:
    """Raises `NoResult` if the store is unavailable, or an input is damaged."""
    order = await inputs.get(name, name.digest, Order)
    slot = order.slot(job.episode)
    source = order.parts[slot.part].source
    if order.kind == "replies":
        recorded = (await inputs.get(name, source, ReplyChunk)).replies[slot.item]
        return Judging(order, recorded.case, recorded_execution(recorded))
    if order.kind != "cases":
        return AnswerBrief(order, await inputs.get(name, source, Brief))
    case = (await inputs.get(name, source, CaseChunk)).cases[slot.item]
    if role is None and (copying := await load_copy(name, order, job, case, inputs)):
        return copying
    so_far = await _execution_before(name, role, job, case, inputs)
    if role not in ("actor", "learner"):
        return Judging(order, case, so_far)
    revision = await inputs.get(name, order.arms[slot.arm].revision, Revision)
    turn = ActorTurn if role == "actor" else LearnerTurn
    return turn(name, order, job.episode, case, revision.instructions, so_far)


async def _execution_before(
    name: OrderName, role: Role | None, job: Job, case: Case, inputs: Inputs
) -> Execution:
    if job.after is None and job.step == 0 and role == "actor":
        return Execution(kind="execution", conversations=opening(case))
    if job.after is not None:
        entries = (await inputs.segment(name, job.after.segment)).entries
        for entry in entries[job.after.entry : job.after.entry + 1]:
            before = entry.attempt
            leads_to = before.next and (before.episode, before.step + 1, before.next.role)
            if leads_to == (job.episode, job.step, role) and isinstance(entry.body, Execution):
                return entry.body
    raise NoResult("impossible", "damaged_input", "The job does not follow from the result that it names.")
