"""The JSON that `trend` gives."""

from datetime import datetime
from typing import Literal

from evalfarm_core.api.base import Document, Open


class TrendPoint(Document):
    run: str
    at: datetime
    status: str
    revision: str
    score: float | None
    """Null if an episode is missing."""
    cost: float | None
    latency: float | None
    """The 95th percentile of the actor's calls, in seconds."""
    actor_models: list[str]
    judge_models: list[str]
    """These two are the names that the providers said they served."""
    execution: str
    labels: dict[str, str]
    changes: list[str]
    """What differs from the point before: any of `revision`, `served_model` and `judge`."""
    left_out: str | None
    """Why the drift test cannot use it: `partial`, `reused` or `incomplete`."""

    def notes(self) -> list[str]:
        """`changes` and `left_out` in words."""
        words = {
            "revision": "new revision",
            "served_model": f"now served by {', '.join(self.actor_models)}",
            "judge": "new judge",
        }
        changes = [words.get(change, change) for change in self.changes]
        return [*changes, f"{self.left_out}, so not tested"] if self.left_out else changes


class MovedFamily(Document):
    family: str
    before: float
    now: float


class MovedCriterion(Document):
    id: str
    description: str
    before: float
    now: float
    """Each is the share of episodes that met it."""


class DriftTest(Document):
    run: str
    earlier_runs: list[str]
    before: float
    now: float
    """Each is a mean over families."""
    p_value: float
    threshold: float
    families: list[MovedFamily]
    criteria: list[MovedCriterion]
    """Each lists up to ten that fell, the largest fall first."""


class TrendDocument(Document):
    pack: str
    revision: str
    """The active one."""
    evidence: Open[Literal["synthetic"]] = "synthetic"
    human_learning: Open[Literal["unmeasured"]] = "unmeasured"
    points: list[TrendPoint]
    """Oldest first."""
    drift: bool
    test: DriftTest | None
    """Null if there are not yet two benches to compare."""
    summary: str
