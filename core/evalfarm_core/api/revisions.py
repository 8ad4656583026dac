"""The JSON for revisions and generations."""

from __future__ import annotations

from datetime import datetime
from difflib import unified_diff
from typing import Annotated, Literal

from pydantic import StringConstraints

from evalfarm_core.api.base import Document, Nested
from evalfarm_core.model.revisions import Slug, Title

Cause = Literal["init", "promotion", "rollback"]


class Skill(Nested):
    id: Slug
    title: Title
    instructions: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    hypothesis: Annotated[str, StringConstraints(max_length=4_000)]
    evidence_ids: tuple[str, ...]
    """The training cases that it answers."""


class GenerationDocument(Document):
    generation: int
    digest: str
    cause: Cause
    by: str
    at: datetime
    run: str | None


class RevisionDocument(Document):
    digest: str
    generation: int | None
    """The latest generation in which it was active, if it ever was."""
    active: bool
    parent: str | None
    instructions: str
    """All that the actor is told: the base, then each skill."""
    base: str
    skills: list[Skill]


def difference(old: str, new: str, old_name: str, new_name: str) -> list[str]:
    """The lines of a unified diff of two sets of instructions."""
    return list(unified_diff(old.split("\n"), new.split("\n"), old_name, new_name, lineterm=""))
