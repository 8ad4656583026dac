"""References to results that an earlier order stored, which an order uses instead of making the calls again.

An episode that has a source starts with a job that makes no call and copies the source's execution into
the episode's own order. It is then judged like any other, unless the source names a judgment to copy too.
So whatever reads an order's results needs to know nothing of sources.
"""

from typing import Literal, NamedTuple

from evalfarm_core.model.jobs import Place
from evalfarm_core.records import Stored


class ResultRef(NamedTuple):
    """A stored result of any run in the same project."""

    run: str
    order: int
    """The order's number within that run."""
    place: Place


class Source(NamedTuple):
    execution: ResultRef
    """The episode's last execution, which is the one that a judge is shown."""
    judgment: ResultRef | None = None


class Sources(Stored):
    """The sources for the episodes of one part of an order."""

    format: Literal["sources/1"] = "sources/1"
    episodes: dict[int, Source]
    """By episode number in the order. An episode that is not here is run afresh."""
