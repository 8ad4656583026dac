"""All that the maintainer and the proposer are shown. Nothing here can hold validation or holdout text."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from evalfarm_core.model.conversations import Conversation
from evalfarm_core.model.revisions import Skill, Slug, Title
from evalfarm_core.records import Record, Stored

MAX_PATTERNS_A_REPLY = 50


class Pattern(Record):
    """A way in which the actor tends to fail, with the training cases that show it."""

    id: Slug
    title: Title
    summary: Annotated[str, StringConstraints(max_length=2_000)]
    markdown: Annotated[str, StringConstraints(max_length=16_000)]
    evidence_ids: tuple[str, ...]


class Findings(Record):
    """The maintainer's reply."""

    summary: Annotated[str, StringConstraints(max_length=8_000)]
    patterns: Annotated[tuple[Pattern, ...], Field(max_length=MAX_PATTERNS_A_REPLY)]


class FailedCriterion(Record):
    id: str
    description: str
    rationale: str


class TrainingFailure(Record):
    split: Literal["train"]
    case_id: str
    family: str
    conversations: tuple[Conversation, ...]
    failed: tuple[FailedCriterion, ...]


class TrainingSuccess(Record):
    """An episode that did well, with the descriptions of the criteria that it met."""

    split: Literal["train"]
    case_id: str
    family: str
    conversations: tuple[Conversation, ...]
    met: tuple[str, ...]


class RacedSkill(Record):
    """An earlier proposal of the same search, and what it did on training cases."""

    skill: Skill
    gain: float
    fixed: tuple[str, ...]
    broken: tuple[str, ...]


class Aim(Record):
    """What sets one of a round's proposers apart from the others."""

    pattern: str | None = None
    approach: int = 1
    """Above 1, earlier proposers of the round have the same pattern."""


class Trial(Record):
    """An earlier proposal. The proposer learns whether it was accepted, and none of its scores."""

    skill: Skill
    accepted: bool


class Brief(Stored):
    format: Literal["brief/1"] = "brief/1"
    base: str
    skills: tuple[Skill, ...]
    failures: tuple[TrainingFailure, ...]
    patterns: tuple[Pattern, ...]
    tried: tuple[Trial, ...] = ()
    successes: tuple[TrainingSuccess, ...] = ()
    raced: tuple[RacedSkill, ...] = ()
    aim: Aim | None = None
    """Only a search sets this, `successes` and `raced`."""

    @property
    def citable(self) -> set[str]:
        """The ids of the training cases that the brief shows or its patterns cite."""
        earlier = (case_id for pattern in self.patterns for case_id in pattern.evidence_ids)
        failed, passed = (each.case_id for each in self.failures), (each.case_id for each in self.successes)
        return {*failed, *passed, *earlier}
