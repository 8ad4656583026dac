"""The scheduler's working notes on jobs and calls. None of this is stored."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from evalfarm_core.model.jobs import PROBE, Attempt, Job, Step
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.protocol.broker import OrderName

if TYPE_CHECKING:
    from evalfarm_scheduler.pacing.circuit_breaker import Charge
    from evalfarm_scheduler.pacing.pools import Pool

LOSSES_BEFORE_ALONE = 3

TicketState = Literal[
    "unjournaled",  # The result that it builds on is not durable yet.
    "ready",
    "out",
    "cooling",  # It waits a little before it is tried again.
    "parked",  # Its attempts are used up, unless the faults prove to be an outage.
    "lost",  # The store must be searched for its result before it is sent again.
]


@dataclass(slots=True, eq=False)
class Ticket:
    """The job at which an unfinished episode stands."""

    job: Job
    step: Step
    model: Model | None
    max_tokens: int | None
    pool: Pool
    state: TicketState = "ready"
    faults: tuple[tuple[Charge, Attempt], ...] = ()
    """Those that are neither journaled as attempts nor forgiven."""
    setbacks: int = 0
    """Faults and overloads, forgiven or not."""
    losses: int = 0

    @property
    def is_probe(self) -> bool:
        return self.job.episode == PROBE

    @property
    def goes_alone(self) -> bool:
        return self.losses >= LOSSES_BEFORE_ALONE


class Load(NamedTuple):
    """What a call is expected to take from a pool's limits."""

    tokens: float = 0
    output_tokens: float = 0
    seconds: float = 0
    """How long the tightest limit takes to allow it; 0 if none is known."""


class Stamp(NamedTuple):
    """How a pool stood when a call left."""

    serial: int
    sent: float
    crowd: int
    """Calls in flight, this one included."""
    refused: int
    """How many of the pool's calls had been turned away."""


@dataclass(slots=True, eq=False)
class Call:
    episode: int
    ticket: Ticket | None
    """None if another scheduler sent it and this one has not come to its episode."""
    batch: str
    role: Role | None
    load: Load
    stamp: Stamp
    worst_cost: float
    accounted: bool = False
    """Its spend is already in the books, since its attempt was found in the store."""


@dataclass(slots=True, eq=False)
class Flight:
    """A batch that has left and has calls still unreported."""

    id: str
    order: OrderName
    pool: Pool
    sent: float
    alone: bool = False
    calls: dict[int, Call] = field(default_factory=dict)
    worker: str | None = None
    """The first to name it."""
    named: tuple[int, ...] = ()
    short_since: float | None = None
    """Since when its worker has named fewer calls than are unreported."""
