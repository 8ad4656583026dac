"""The JSON for pruning runs and erasing learners."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, StrictBool

from evalfarm_core.api.base import Document
from evalfarm_core.records import Record


class PruneRequest(Record):
    older_than: Annotated[float, Field(ge=0, le=36_500, strict=True)]
    """Days since the run ended."""
    dry_run: StrictBool = False


class PrunedRun(Document):
    id: str
    bytes: int


class KeptRun(Document):
    id: str
    reason: str
    """`pointer`, `repairable`, `open_batch`, `in_use` or `damaged`."""
    message: str


class PruneDocument(Document):
    dry_run: bool
    runs: list[PrunedRun]
    bytes: int
    kept: list[KeptRun]
    """Runs that are old enough, but must stay whole."""


class ErasedDocument(Document):
    id: str | None
    """Of the record that an erasure happened. Null if nothing was stored about the learner."""
    sessions: int
    learning_checks: int
    imported_records: int


class ErasureDocument(Document):
    id: str
    by: str
    at: datetime
