"""The JSON for revisions and generations."""

import json
from datetime import datetime
from difflib import unified_diff
from typing import Annotated, Any, Literal

from pydantic import StringConstraints

from evalfarm_core.api.base import Document, Nested, Open
from evalfarm_core.model.goals import Goal
from evalfarm_core.model.revisions import Slug, Title

Cause = Literal["init", "promotion", "rollback"]


class Skill(Nested):
    id: Slug
    title: Title
    instructions: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    hypothesis: Annotated[str, StringConstraints(max_length=4_000)]
    evidence_ids: tuple[str, ...]
    """The training cases that it answers."""


class RevisionModel(Nested):
    """Which model to call, and how. The address and the key are the application's own."""

    provider: str
    model: str
    max_tokens: int | None = None
    temperature: float | None = None
    options: dict[str, Any] = {}

    def __str__(self) -> str:
        sampling = self.model_dump(include={"max_tokens", "temperature"}, exclude_none=True) | self.options
        settings = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in sampling.items())
        return " ".join([f"{self.provider}/{self.model}", *settings])


class Promotion(Nested):
    """What was shown of a revision when it was promoted."""

    goal: Open[Goal]
    margin: float
    validation_only: bool
    """No holdout checked it."""
    summed_change: float | None
    """Under no-worse: its gain, plus those of the no-worse promotions since generation `summed_since`."""
    summed_since: int | None

    def __str__(self) -> str:
        return self.goal.replace("-", " ") + (", on validation alone" if self.validation_only else "")


class GenerationDocument(Document):
    generation: int
    digest: str
    cause: Open[Cause]
    by: str
    at: datetime
    run: str | None
    promotion: Promotion | None = None
    """Null unless its cause is a promotion."""
    reason: str | None = None
    """Why it was rolled back, if whoever did so said."""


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
    model: RevisionModel | None = None
    """Null if it names none, and so follows the farm's [actor]."""
    promotion: Promotion | None = None
    """Null unless it was promoted."""


def difference(old: str, new: str, old_name: str, new_name: str) -> list[str]:
    """The lines of a unified diff of two sets of instructions."""
    return list(unified_diff(old.split("\n"), new.split("\n"), old_name, new_name, lineterm=""))


def with_model(instructions: str, model: RevisionModel | None) -> str:
    """A revision as text to compare: a line for its model if it names one, then its instructions."""
    return f"[model: {model}]\n{instructions}" if model else instructions
