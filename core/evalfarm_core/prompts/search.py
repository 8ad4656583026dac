"""What a search adds to the maintainer's and the proposer's requests. Outside a search it adds nothing."""

from __future__ import annotations

from evalfarm_core.model.briefs import Brief, RacedSkill
from evalfarm_core.model.proposals import REMOVE
from evalfarm_core.prompts.tags import Tag

ABOUT_SUCCESSES = (
    "The successes show what already works: say in a pattern how they differ from its failures. "
    "List every pattern that these failures still show, the most costly first. "
)
_ABOUT_RACED = (
    "The raced skills were tried on training cases earlier in this search. Each shows its gain in score, and "
    "the criteria that it fixed and broke. Offer none of them again unchanged. "
)
_ABOUT_REMOVAL = f'To remove a skill that does harm, give its id, with "{REMOVE}" as the instructions. '


def search_tags(brief: Brief) -> list[Tag]:
    aim = brief.aim
    if aim is None:
        return []
    title = next((pattern.title for pattern in brief.patterns if pattern.id == aim.pattern), "Any pattern")
    named = {"pattern": aim.pattern} if aim.pattern else {}
    return [*map(_raced, brief.raced), Tag("aim", title, {**named, "approach": str(aim.approach)})]


def about_the_search(brief: Brief) -> str:
    if brief.aim is None:
        return ""
    text = "Aim it at the pattern that the aim names, since other proposers have the other patterns. "
    if brief.aim.approach > 1:
        text += (
            f"Others have this pattern too: think of {brief.aim.approach} different cures, the most obvious "
            "first, and write the last. "
        )
    return text + (_ABOUT_RACED if brief.raced else "") + (_ABOUT_REMOVAL if brief.skills else "")


def _raced(raced: RacedSkill) -> Tag:
    parts = [
        Tag("instructions", raced.skill.instructions),
        *(Tag("fixed", criterion) for criterion in raced.fixed),
        *(Tag("broke", criterion) for criterion in raced.broken),
    ]
    return Tag(
        "raced", parts, {"id": raced.skill.id, "title": raced.skill.title, "gain": f"{raced.gain:+.3f}"}
    )
