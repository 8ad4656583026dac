"""What crosses the broker. Ids and numbers only: Flower, logs and Redis never see a text or a key."""

from typing import Any

from evalfarm_core.model.jobs import Attempt, Job
from evalfarm_core.model.roles import Role
from evalfarm_core.records import Digest, Record

ACT = "evalfarm.act"
JUDGE = "evalfarm.judge"
"""Each is the name of a Celery task and of its queue. The one argument is a `Batch`, as JSON values."""
REPORTS = "evalfarm.reports"
"""A kombu simple queue of `Heartbeat`s, as JSON text."""

EMBEDDED_BROKER = "memory://"
HEARTBEAT_SECONDS = 0.5


def task_for(role: Role | None) -> str:
    return JUDGE if role in ("judge", None) else ACT


def transport_options(broker: str) -> dict[str, Any]:
    """For every kombu connection and Celery app of the farm."""
    if broker.startswith(EMBEDDED_BROKER):
        return {"polling_interval": 0.01}
    return {
        # The scheduler sends lost work again. Redelivery by the broker would only pay for it twice,
        # and a worker that holds an unacknowledged message exits when Redis goes away.
        "ack_emulation": False,
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
        "socket_keepalive": True,
    }


class OrderName(Record):
    project: str
    run: str
    number: int
    digest: Digest


class Batch(Record):
    """Jobs of one order, role and pool."""

    id: str
    order: OrderName
    role: Role | None
    pool: str
    jobs: tuple[Job, ...]
    expires: float
    """By the workers' wall clock. After this the scheduler may send the jobs again, so none may start."""


class Limits(Record):
    """What a provider's headers said. Each limit is for one minute."""

    requests: float | None = None
    tokens: float | None = None
    output_tokens: float | None = None
    retry_after: float | None = None
    """Seconds."""


class BatchStatus(Record):
    id: str
    order: OrderName
    role: Role | None
    pool: str
    running: tuple[int, ...] = ()
    """The episodes whose jobs the worker holds and has not yet reported."""
    attempts: tuple[Attempt, ...] = ()
    """Each is reported once, and after it is stored if it is a result or may have been billed."""
    limits: Limits | None = None


class Heartbeat(Record):
    """Sent when a job starts or ends, and at least every `HEARTBEAT_SECONDS`. It lists every batch held."""

    worker: str
    sequence: int
    """Rises with each heartbeat of this worker, so that a late or duplicate one is recognised."""
    clock: float
    """The worker's wall clock."""
    max_in_flight: int
    """How many calls it can hold at once: 0 while it drains."""
    batches: tuple[BatchStatus, ...] = ()
