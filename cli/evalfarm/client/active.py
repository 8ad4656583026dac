"""The active revision for an application, with a copy on disk for when the gate is unavailable."""

from __future__ import annotations

import logging
import math
import os
import time
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from evalfarm.client.http import Connection
from evalfarm_core.api.base import Document
from evalfarm_core.api.revisions import RevisionDocument
from evalfarm_core.errors import BadInput, EvalfarmError, Refused
from evalfarm_core.io.new_files import new_file

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 2
_RETRY_SECONDS = 5


class ActiveRevision(RevisionDocument):
    fetched_at: datetime
    """When the gate last confirmed it, by this machine's clock."""
    stale: bool = False
    """True if the gate could not be asked, so that this is the last revision seen."""

    @property
    def age_seconds(self) -> float:
        return max(0.0, (datetime.now(UTC) - self.fetched_at).total_seconds())


class _Saved(Document):
    url: str
    project: str
    revision: ActiveRevision


def fetch_active(gate: Connection, **limits: float) -> ActiveRevision:
    return ActiveRevision.received({**gate.get("pointer", **limits), "fetched_at": datetime.now(UTC)})


class RevisionCache:
    def __init__(self, gate: Connection, path: str | os.PathLike[str]) -> None:
        self._gate, self._path = gate, Path(path).expanduser().absolute()
        self._last: ActiveRevision | None = None
        self._retry_at = -math.inf

    def get(self) -> ActiveRevision:
        # Another process that shares the file may have seen a later one.
        last = max(filter(None, (self._last, self._load())), key=lambda each: each.fetched_at, default=None)
        if last is None:
            return self._fetch()
        # After a failure, only one call in every few seconds waits for the gate.
        if time.monotonic() >= self._retry_at:
            try:
                return self._fetch(timeout=_TIMEOUT_SECONDS, patience=0)
            except (BadInput, Refused):
                raise  # The gate answered: a revoked token must not be hidden by the cache.
            except EvalfarmError:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
        return last.model_copy(update={"stale": True})

    def _fetch(self, **limits: float) -> ActiveRevision:
        self._last = revision = fetch_active(self._gate, **limits)
        saved = _Saved(url=self._gate.url, project=self._gate.project, revision=revision)
        try:
            with new_file(self._path, force=True) as draft:
                draft.write_bytes(saved.model_dump_json().encode())
        except BadInput as error:
            log.warning("The active revision is not cached. %s", error.message)
        return revision

    def _load(self) -> ActiveRevision | None:
        try:
            saved = _Saved.model_validate_json(self._path.read_bytes(), extra="ignore")
        except (OSError, ValidationError):
            return None
        return saved.revision if (saved.url, saved.project) == (self._gate.url, self._gate.project) else None
