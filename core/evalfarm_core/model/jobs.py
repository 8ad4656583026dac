"""A job, and the outcome of one attempt at it. Both hold only ids and numbers, so they may be logged."""

from typing import Annotated, Literal, NamedTuple

from pydantic import PlainSerializer

from evalfarm_core.model.images import MOST_TOKENS_AN_IMAGE
from evalfarm_core.model.roles import Role
from evalfarm_core.records import Digest, Record

PROBE = -1
"""The episode number of a tiny call that asks only whether a pool answers."""


class Place(NamedTuple):
    """Where a result is stored: a segment of its order, and the entry within it."""

    segment: Digest
    entry: int


class Step(NamedTuple):
    """What a job will ask for."""

    role: Role | None
    """None: it makes no call, as when checks decide every criterion or the actor said nothing."""
    size: int
    """The request in UTF-8 bytes, with room for framing. An image counts as text of its usual tokens."""
    images: int = 0

    @property
    def most_tokens(self) -> int:
        """An upper bound on the call's input tokens, which a cost cap reserves."""
        return self.size + self.images * MOST_TOKENS_AN_IMAGE


StoredStep = Annotated[Step, PlainSerializer(lambda step: tuple(step) if step.images else step[:2])]
"""Leaves the default out of the bytes, as a record does."""


class Job(NamedTuple):
    """With its order's digest, `episode` and `step` are the job's identity."""

    episode: int
    step: int
    after: Place | None
    """The chosen result of the step before."""
    unusable: tuple[str, ...] = ()
    """The codes of its earlier attempts that were answered unusably, so that the next request can differ."""


Outcome = Literal[
    "done",  # A result. It is never asked for again.
    "unusable",  # The model answered, but not readably. Costs an attempt.
    "fault",  # A 5xx, timeout or dropped connection. Costs an attempt unless the whole pool is failing.
    "impossible",  # Asking again cannot help: too large, refused as a request, or a check crashed.
    "throttled",  # Over the rate limit. This and the rest cost no attempt.
    "overloaded",  # The provider is short of capacity, which says nothing of our limit.
    "unreachable",  # No connection, so nothing was sent.
    "blocked",  # Quota, credentials or an unknown model: the run must pause.
    "returned",  # The worker could not try: it is draining, the batch expired, or the store is unavailable.
]


class Attempt(Record):
    episode: int
    step: int
    role: Role | None
    outcome: Outcome
    code: str = ""
    """Why it is not done, or `is_doubtful`: a key of `failure_codes.CAUSES`."""
    billed: Literal["yes", "no", "unknown"] = "no"
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` that was read from the provider's cache."""
    cache_write_tokens: int = 0
    """The part that was written to it."""
    served: str = ""
    """Of a result: the name of the model that answered, as `served_as` counts it."""
    words: str = ""
    """Of a failed probe, which holds no case: what the provider said, without the key."""
    seconds: float = 0
    after: Place | None = None
    """The job's own `after`, so that a result built on a discarded duplicate can be recognised."""
    next: StoredStep | None = None
    """The job that follows a result; None ends the episode."""
    place: Place | None = None
    """Set once the attempt is stored; within a segment it is left out."""

    @property
    def is_doubtful(self) -> bool:
        """A filtered or empty reply, with no sign that a model saw the request. An outage can look the same.

        It is a result only once another call has been answered.
        """
        return self.outcome == "done" and bool(self.code)

    @property
    def is_answer(self) -> bool:
        """Whether it shows that the provider serves the model."""
        return self.outcome == "unusable" or (self.outcome == "done" and not self.code)
