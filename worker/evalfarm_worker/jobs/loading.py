"""Reads a job's inputs from the store. Everything after this is pure."""

from __future__ import annotations

from evalfarm_core.episodes import opening, recorded_execution
from evalfarm_core.model.briefs import Brief
from evalfarm_core.model.cases import Case
from evalfarm_core.model.images import ImageFile
from evalfarm_core.model.increments import Increment, joined
from evalfarm_core.model.jobs import Job, Place
from evalfarm_core.model.orders import CaseChunk, Order, ReplyChunk
from evalfarm_core.model.results import Execution
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.records import Digest
from evalfarm_worker.jobs.briefs import AnswerBrief
from evalfarm_worker.jobs.copying import load_copy
from evalfarm_worker.jobs.judging import Judging
from evalfarm_worker.jobs.prefixes import actor_prefix
from evalfarm_worker.jobs.protocol import LoadedJob
from evalfarm_worker.jobs.turns import ActorTurn, LearnerTurn
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.runtime.inputs import Inputs


async def load_work(name: OrderName, role: Role | None, job: Job, inputs: Inputs) -> LoadedJob:
    """Raises `NoResult` if the store is unavailable, or an input is damaged."""
    order = await inputs.get(name, name.digest, Order)
    slot = order.slot(job.episode)
    source = order.parts[slot.part].source
    if order.kind == "replies":
        recorded = (await inputs.get(name, source, ReplyChunk)).replies[slot.item]
        images = await _images(name, recorded.case, inputs)
        return Judging(order, recorded.case, recorded_execution(recorded), images, job.unusable)
    if order.kind != "cases":
        return AnswerBrief(order, await inputs.get(name, source, Brief), job.unusable)
    cases = (await inputs.get(name, source, CaseChunk)).cases
    case = cases[slot.item]
    if role is None and (copying := await load_copy(name, order, job, case, inputs)):
        return copying
    chain = await _results_before(name, role, job, inputs)
    so_far = joined(chain) if chain else Execution(kind="execution", conversations=opening(case))
    images = await _images(name, case, inputs) if role else {}
    if role not in ("actor", "learner"):
        return Judging(order, case, so_far, images, job.unusable)
    revision = await inputs.get(name, order.arms[slot.arm].revision, Revision)
    shared = actor_prefix(order, slot.part, case, cases, revision.instructions)
    turn = ActorTurn if role == "actor" else LearnerTurn
    return turn(name, order, job, case, revision.instructions, so_far, chain, images, shared)


async def _images(name: OrderName, case: Case, inputs: Inputs) -> dict[Digest, ImageFile]:
    return {image.digest: await inputs.get(name, image.digest, ImageFile) for image in case.images}


async def _results_before(name: OrderName, role: Role | None, job: Job, inputs: Inputs) -> list[Increment]:
    """The stored results that make up the episode so far, oldest first."""
    if job.after is None and job.step == 0 and role == "actor":
        return []
    last, leads_to = await _increment(name, job, job.after, inputs)
    if (last.step + 1, leads_to) != (job.step, role):
        raise _does_not_follow()
    chain = [last]
    while earlier := chain[0].execution.extends:
        chain.insert(0, (await _increment(name, job, earlier, inputs))[0])
    return chain


async def _increment(
    name: OrderName, job: Job, place: Place | None, inputs: Inputs
) -> tuple[Increment, Role | None]:
    """A result of the job's episode, and the role of the job that it led to."""
    if place is not None:
        for entry in (await inputs.segment(name, place.segment)).entries[place.entry : place.entry + 1]:
            attempt = entry.attempt
            if attempt.episode == job.episode and attempt.next and isinstance(entry.body, Execution):
                return Increment(place, attempt.step, entry.body), attempt.next.role
    raise _does_not_follow()


def _does_not_follow() -> NoResult:
    return NoResult("impossible", "damaged_input", "The job does not follow from the result that it names.")
