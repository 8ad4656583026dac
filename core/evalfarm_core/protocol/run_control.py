"""What gate and scheduler tell each other, through the store."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import ConfigDict

from evalfarm_core.model.jobs import Attempt, Place
from evalfarm_core.model.roles import ROLES, Model, Role
from evalfarm_core.model.usage import Prices
from evalfarm_core.records import Digest, Record, Stored


class Spend(Record):
    calls: int = 0
    """Calls that a provider answered, and so billed."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    prices: dict[str, Prices] = {}
    """Those that `cost` was last computed with, by the model's name."""
    cost: float | None = 0
    """None if a price is unknown."""
    cache_saving: float = 0
    """What caching has already taken off `cost`."""
    unsure_calls: int = 0
    unsure_cost: float = 0
    """The worst case of calls that may have been billed: timed out, dropped or lost in a crash.
    They count against the caps, and nowhere else."""


def total(spends: Iterable[Spend]) -> Spend:
    spends = list(spends)
    costs = [spend.cost for spend in spends if spend.cost is not None]
    return Spend(
        calls=sum(spend.calls for spend in spends),
        input_tokens=sum(spend.input_tokens for spend in spends),
        output_tokens=sum(spend.output_tokens for spend in spends),
        cached_tokens=sum(spend.cached_tokens for spend in spends),
        cache_write_tokens=sum(spend.cache_write_tokens for spend in spends),
        prices={name: prices for spend in spends for name, prices in spend.prices.items()},
        cost=sum(costs) if len(costs) == len(spends) else None,
        cache_saving=sum(spend.cache_saving for spend in spends),
        unsure_calls=sum(spend.unsure_calls for spend in spends),
        unsure_cost=sum(spend.unsure_cost for spend in spends),
    )


def by_role(spends: Sequence[dict[Role, Spend]]) -> dict[Role, Spend]:
    found = {role: [spend[role] for spend in spends if role in spend] for role in ROLES}
    return {role: total(each) for role, each in found.items() if each}


class Caps(Record):
    """Hard limits on a whole run."""

    max_calls: int | None = None
    max_cost: float | None = None


class Assignment(Record):
    """The order that a run wants done now."""

    order: Digest
    number: int
    repairs: int = 0
    """When it rises, the order's missing episodes get fresh attempts."""
    earlier: dict[Role, Spend] = {}
    """What the run's earlier orders spent, which counts against its caps."""


class RunControl(Stored):
    """The scheduler's whole view of a run's state."""

    model_config = ConfigDict(extra="ignore")

    format: Literal["run/1"] = "run/1"
    epoch: int
    """Rises each time that the run is resumed."""
    assignment: Assignment | None = None
    """None while nothing should be sent: paused, cancelled, ended, or not yet planned."""
    caps: Caps = Caps()
    status: str = "running"
    batch: tuple[tuple[Role, Model], ...] = ()
    """Set if the run's calls go by batch: one model at each provider that any of its orders will call."""


class PauseReason(Record):
    """Why the run must pause."""

    code: str
    message: str
    example: Place | None = None
    """A stored failure whose words explain it. They may quote a case, so only the gate can show them."""


class PoolUse(Record):
    name: str
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    source: Literal["settings", "headers", "learned", "none"] = "none"
    """Where the limit in force came from."""
    used: float | None = None
    """The share of the allowance used lately, by all runs."""
    in_flight: int = 0


class OpenBatch(Record):
    """A submission that is not closed."""

    role: Role | None
    state: str
    id: str | None = None
    """The provider's."""
    requests: int
    finished: int = 0
    checked_at: float | None = None
    """When this scheduler last had a worker look at it, by the wall clock."""


class Progress(Stored):
    """The scheduler's latest account of one order. `halt` and `manifest` hold only for their own epoch."""

    format: Literal["progress/1"] = "progress/1"
    epoch: int
    updated: float
    """Wall-clock time. It is renewed every few seconds while a scheduler runs the order."""
    expected: int
    finished: int = 0
    missing: int = 0
    in_flight: int = 0
    episodes_per_second: float = 0
    waiting_for: str = ""
    pools: tuple[PoolUse, ...] = ()
    spend: dict[Role, Spend] = {}
    batches: tuple[OpenBatch, ...] = ()
    served: dict[str, str] = {}
    """The model that has served each arm and the judge so far in the run. Its next order keeps to them."""
    halt: PauseReason | None = None
    """Why the gate should pause the run."""
    manifest: Digest | None = None


class ManifestPage(Stored):
    format: Literal["manifest-page/1"] = "manifest-page/1"
    attempts: tuple[Attempt, ...]


class Manifest(Stored):
    """Every attempt that counts for a finished order, in the sequence in which they were chosen.

    Each job has at most one that is `done`. An episode is missing unless its chain of results ends;
    its last attempt then says why. Failed attempts that cost nothing are left out.
    """

    format: Literal["manifest/1"] = "manifest/1"
    order: Digest
    pages: tuple[Digest, ...]
    spend: dict[Role, Spend]
