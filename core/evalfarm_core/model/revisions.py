"""A revision: base instructions, skills, and perhaps the model that gets them. The pointer names one."""

import unicodedata
from typing import Annotated, Any, Literal

from pydantic import StringConstraints

from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.records import Digest, Record, Stored

MAX_BASE_CHARACTERS = 1_000_000
MAX_SKILLS = 12
MAX_SKILL_CHARACTERS = 8_000
MAX_ALL_SKILLS_CHARACTERS = 32_000

Slug = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Skill(Record):
    id: Slug
    title: Title
    instructions: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    hypothesis: Annotated[str, StringConstraints(max_length=4_000)]
    evidence_ids: tuple[str, ...]
    """The training cases that it answers."""


class RevisionModel(Record):
    """A model and how it samples. Its address, key and prices stay in the settings."""

    provider: str
    model: str
    max_tokens: int | None = None
    temperature: float | None = None
    options: dict[str, Any] = {}


class Revision(Stored):
    format: Literal["revision/1"] = "revision/1"
    base: str
    skills: tuple[Skill, ...] = ()
    model: RevisionModel | None = None
    """None: whichever model [actor] names when it is run."""
    parent: Digest | None = None

    @property
    def instructions(self) -> str:
        """The whole text that the actor is given. Stored evidence rests on this layout: never change it."""
        return "\n\n".join(
            [self.base, *(f"## {skill.title}\n\n{skill.instructions}" for skill in self.skills)]
        )


def base_text(text: str) -> str:
    """Instructions as they are stored, so that an editor's habits make no new revision."""
    if len(text) > MAX_BASE_CHARACTERS:
        raise TooLarge(f"The instructions are longer than {MAX_BASE_CHARACTERS:,} characters. Shorten them.")
    base = text.replace("\r\n", "\n").strip()
    if not base:
        raise BadInput("The instructions are empty. Write what the model should be told.")
    return base


def reads_the_same(one: str, other: str) -> bool:
    """Whether the texts differ only unseen: in line ends, spaces before them, or how accents are encoded.

    A gain between two such texts could only be luck. Each is still stored, and sent, as it was written.
    """
    return as_seen(one) == as_seen(other)


def as_seen(text: str) -> list[str]:
    return [line.rstrip() for line in unicodedata.normalize("NFC", text).strip().splitlines()]


def with_skill(skills: tuple[Skill, ...], skill: Skill) -> tuple[Skill, ...]:
    """The skills with this one added, or in place of the one with its id.

    Raises `BadInput` if that changes nothing or breaks a bound.
    """
    words = " ".join(skill.instructions.split())
    if any(reads_the_same(" ".join(known.instructions.split()), words) for known in skills):
        raise BadInput("The skill changes nothing: the revision already has those instructions.")
    changed = tuple(skill if known.id == skill.id else known for known in skills)
    if skill not in changed:
        changed = (*skills, skill)
    if len(skill.instructions) > MAX_SKILL_CHARACTERS:
        raise BadInput(f"The skill is longer than {MAX_SKILL_CHARACTERS:,} characters.")
    if len(changed) > MAX_SKILLS:
        raise BadInput(f"A revision holds at most {MAX_SKILLS} skills, so the skill must replace one.")
    if sum(len(each.instructions) for each in changed) > MAX_ALL_SKILLS_CHARACTERS:
        raise BadInput(f"The skills together are longer than {MAX_ALL_SKILLS_CHARACTERS:,} characters.")
    return changed
