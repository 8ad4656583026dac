"""Where an episode with no judgment stopped: what had been said by then, and what went wrong."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from evalfarm_core.api.base import Document
from evalfarm_core.errors import Damaged
from evalfarm_core.model.conversations import Conversations
from evalfarm_core.model.failure_codes import describe
from evalfarm_core.model.increments import Increment, whole_execution
from evalfarm_core.model.jobs import Place
from evalfarm_core.model.results import Entry, Execution, Failure
from evalfarm_core.model.sources import ResultRef
from evalfarm_gate.scoring.reports import Draw
from evalfarm_gate.scoring.results import Gap, OrderResults
from evalfarm_gate.scoring.sources import Entries


class FailureDocument(Document):
    code: str
    role: str | None
    message: str
    detail: str
    """What the provider said, or what was wrong with its reply."""
    reply: str
    """The reply that could not be used, such as a judge's."""


class Stop(NamedTuple):
    reached: Place | None
    """The episode's last result."""
    gap: Gap | None
    """Its last failure. An episode that is still under way may have none."""


Stops = dict[tuple[str, int, int], Stop]
"""By case id, repeat and arm."""


def stops_of(results: OrderResults, draws: Iterable[Draw]) -> Stops:
    """`draws` are all those of the order, in its sequence."""
    order, stops = results.order, Stops()
    arms = len(order.arms)
    for number, draw in enumerate(draws):
        for episode in range(number * arms, (number + 1) * arms):
            if not draw.arms[arm := order.slot(episode).arm].judgment:
                gap = results.gap(episode)
                reached = None if gap.code == "evidence_mismatch" else results.reached(episode)
                stops[draw.case_id, draw.repeat, arm] = Stop(reached, gap)
    return stops


def read_stop(
    entries: Entries, run: str, stage: int, stop: Stop
) -> tuple[Conversations, FailureDocument | None]:
    def entry(place: Place) -> Entry:
        return entries.get(ResultRef(run, stage, place))

    def increment(place: Place) -> Increment:
        found = entry(place)
        if not isinstance(found.body, Execution):
            raise Damaged(f"An episode of run {run} goes on from no reply. Run `evalfarm verify`.")
        return Increment(place, found.attempt.step, found.body)

    said = whole_execution(stop.reached, increment).conversations if stop.reached else ()
    if (gap := stop.gap) is None:
        return said, None
    body = entry(gap.place).body if gap.place else None
    detail, reply = (body.detail, body.reply) if isinstance(body, Failure) else ("", "")
    message = describe(gap.code, gap.role)
    return said, FailureDocument(code=gap.code, role=gap.role, message=message, detail=detail, reply=reply)
