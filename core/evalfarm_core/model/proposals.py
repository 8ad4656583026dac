"""What a proposal does to a revision's skills in a search, where it may also remove one."""

from __future__ import annotations

import unicodedata

from evalfarm_core.errors import BadInput
from evalfarm_core.model.revisions import Skill, with_skill

REMOVE = "[REMOVE]"
"""The instructions of a proposal that removes the skill with its id."""


class Unchanged(BadInput):
    """The proposal leaves the actor's instructions as they were."""


def is_removal(proposal: Skill) -> bool:
    return proposal.instructions.upper() == REMOVE


def with_proposal(skills: tuple[Skill, ...], proposal: Skill) -> tuple[Skill, ...]:
    """Raises `Unchanged` if it changes nothing, and `BadInput` if it breaks a bound."""
    if is_removal(proposal):
        if all(skill.id != proposal.id for skill in skills):
            raise Unchanged("The proposal removes a skill that the revision does not have.")
        return tuple(skill for skill in skills if skill.id != proposal.id)
    if any(_wording(skill) == _wording(proposal) for skill in skills):
        raise Unchanged("The skill changes nothing: the revision already has those instructions.")
    return with_skill(skills, proposal)


def same_skills(one: tuple[Skill, ...], other: tuple[Skill, ...]) -> bool:
    """Whether they give the same instructions, whatever their order, ids, titles, case and spacing."""
    return sorted(map(_wording, one)) == sorted(map(_wording, other))


def _wording(skill: Skill) -> str:
    return " ".join(unicodedata.normalize("NFC", skill.instructions).casefold().split())
