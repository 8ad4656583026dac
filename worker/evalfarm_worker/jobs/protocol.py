"""The interface of a job: `prepare` builds its call, and `finish` turns the reply into a result."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from evalfarm_core.model.jobs import Step
from evalfarm_core.model.results import Body
from evalfarm_core.model.roles import Role
from evalfarm_worker.outcomes import unusable
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.redaction import Scrubber

NO_REPLY = Reply("")
"""What `finish` is given when `prepare` asked for no call."""


class Result(NamedTuple):
    body: Body
    next: Step | None = None
    """The job that follows. None ends the episode."""


class LoadedJob(Protocol):
    """One job with all its inputs loaded. `loading.load_work` makes one.

    Both methods are pure: they use no store, network, clock or randomness, and keep nothing between
    them. So one process may prepare a job and another may load it again and finish it, hours later,
    with a reply from a live call, from a provider's batch API or from an earlier run.
    """

    @property
    def is_slow(self) -> bool:
        """Whether `finish` applies users' patterns or schemas, and so must not run on an event loop."""

    def prepare(self) -> Call | None:
        """The one call that the job needs, or None if it needs none."""

    def finish(self, reply: Reply, scrubber: Scrubber) -> Result:
        """The job's result. Raises `NoResult` if the reply cannot be used.

        `scrubber` removes the provider's key from any text that is decoded out of the reply.
        """


def complete_text(reply: Reply, role: Role) -> str:
    """The text of a reply that must be complete, as every role's but the actor's must."""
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
