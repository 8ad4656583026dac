"""The jobs that take a result from an earlier order, and make no call."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from evalfarm_core.episodes import NO_CALL, final_step
from evalfarm_core.model.cases import Case
from evalfarm_core.model.jobs import Job
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Execution, Judgment
from evalfarm_core.model.sources import ResultRef, Sources
from evalfarm_core.protocol.broker import OrderName
from evalfarm_worker.jobs.protocol import Result
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Reply
from evalfarm_worker.redaction import Scrubber
from evalfarm_worker.runtime.inputs import Inputs

T = TypeVar("T", Execution, Judgment)


class Copying(NamedTuple):
    result: Result
    is_slow: bool = False

    def prepare(self) -> None:
        return None

    def finish(self, reply: Reply, scrubber: Scrubber) -> Result:
        return self.result


async def load_copy(name: OrderName, order: Order, job: Job, case: Case, inputs: Inputs) -> Copying | None:
    """None if the job has no source."""
    digest = order.sources.get(order.slot(job.episode).part)
    source = (await inputs.get(name, digest, Sources)).episodes.get(job.episode) if digest else None
    if source and job.step == 0:
        execution = await _read(name, source.execution, Execution, inputs)
        return Copying(Result(execution, NO_CALL if source.judgment else final_step(order, case, execution)))
    if source and source.judgment:
        return Copying(Result(await _read(name, source.judgment, Judgment, inputs)))
    return None


async def _read(name: OrderName, ref: ResultRef, kind: type[T], inputs: Inputs) -> T:
    owner = name.model_copy(update={"run": ref.run, "number": ref.order})
    entries = (await inputs.segment(owner, ref.place.segment)).entries
    for entry in entries[ref.place.entry : ref.place.entry + 1]:
        if isinstance(entry.body, kind):
            return entry.body
    raise NoResult("impossible", "damaged_input", f"Run {ref.run} does not hold the result that is named.")
