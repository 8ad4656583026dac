"""The JSON for sessions, learning checks, topics and imports."""

from datetime import datetime
from fractions import Fraction
from typing import Literal

from evalfarm_core.api.base import Document
from evalfarm_core.api.revisions import RevisionModel

Stage = Literal["precheck", "immediate", "delayed", "transfer"]
Assistance = Literal["unassisted", "assisted", "unknown"]
StageStatus = Literal["not_due", "due", "submitted"]
Figure = float | Literal["unknown"]


def figure(value: Fraction | None) -> Figure:
    return "unknown" if value is None else float(value)


class SessionDocument(Document):
    id: str
    learner: str | None
    revision: str
    generation: int
    instructions: str
    """What to tell the model for as long as this session lasts."""
    model: RevisionModel | None = None
    """Which model to tell it to. Null if the revision names none."""
    started_at: datetime


class ItemDocument(Document):
    id: str
    prompt: str
    numeric: bool
    """Whether the answer is a number."""


class StageDocument(Document):
    name: Stage
    status: StageStatus
    due_at: datetime | None
    """Null until the stage that it follows is submitted."""
    items: list[ItemDocument]
    """Empty until the stage is due."""
    submitted_at: datetime | None = None
    assistance: Assistance = "unknown"
    correct: int | None = None
    score: float | None = None


class CheckDocument(Document):
    id: str
    topic: str
    bank: str
    """The version of the topic's items that this check keeps."""
    learner: str | None
    session: str | None
    revision: str | None
    """The session's; else the one active at the start; null if there was none."""
    generation: int | None
    started_at: datetime
    stages: list[StageDocument]
    gain: Figure
    """Immediate minus precheck, if both were unassisted."""
    retention: Figure
    """The delayed score, if unassisted."""
    transfer: Figure
    """The transfer score, if unassisted."""

    @property
    def due(self) -> StageDocument | None:
        """The earliest stage that can be taken now."""
        return next((stage for stage in self.stages if stage.status == "due"), None)


class TopicDocument(Document):
    topic: str
    bank: str
    built_in: bool
    items: dict[Stage, int]
    notes: list[str] = []


class ImportDocument(Document):
    id: str | None
    """Null if nothing was new, so nothing was stored."""
    name: str
    source: str
    quiz_results: int
    feedback: int
    unknown_revision: int
    already_imported: int
    """Records that were left out because they are there already. The other counts are of new ones."""
    by: str
    at: datetime
