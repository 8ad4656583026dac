"""The maintainer's and the proposer's replies, validated against the brief that they were given."""

from __future__ import annotations

from typing import Any, TypeVar

from pydantic import ValidationError

from evalfarm_core.errors import BadInput
from evalfarm_core.model.briefs import Brief, Findings, Pattern
from evalfarm_core.model.proposals import Unchanged, with_proposal
from evalfarm_core.model.revisions import Skill, with_skill
from evalfarm_core.records import Record
from evalfarm_worker.outcomes import unusable
from evalfarm_worker.redaction import Scrubber
from evalfarm_worker.replies.objects import reply_object, unreadable

R = TypeVar("R", bound=Record)


def read_findings(text: str, brief: Brief, scrubber: Scrubber) -> Findings:
    """A pattern that cites no case of the brief is left out."""
    reply = reply_object(text, "patterns")
    if not isinstance(reply["patterns"], list):
        raise unreadable('"patterns" is not a list.')
    citable = brief.citable
    patterns = [_validated(Pattern, _citing(each, citable), scrubber) for each in reply["patterns"]]
    if len({pattern.id for pattern in patterns}) < len(patterns):
        raise unreadable("Two patterns have the same id.")
    grounded = tuple(pattern for pattern in patterns if pattern.evidence_ids)
    if patterns and not grounded:
        raise unusable("bad_proposal", "No pattern cites a training case of the brief.")
    return _validated(Findings, reply | {"patterns": grounded}, scrubber)


def read_skill(text: str, brief: Brief, scrubber: Scrubber) -> Skill:
    skill = _validated(Skill, _citing(reply_object(text, "skill")["skill"], brief.citable), scrubber)
    if not skill.evidence_ids:
        raise unusable("bad_proposal", "The skill cites no training case of the brief.")
    try:
        (with_proposal if brief.aim else with_skill)(brief.skills, skill)
    except Unchanged:
        pass  # A search drops a duplicate, which is cheaper than asking again.
    except BadInput as error:
        raise unusable("bad_proposal", error.message) from None
    return skill


def _citing(value: Any, citable: set[str]) -> dict[str, Any]:
    if not isinstance(value, dict) or not isinstance(value.get("evidence_ids"), list):
        raise unreadable('A skill or pattern must be an object with a list of "evidence_ids".')
    real = (each for each in value["evidence_ids"] if isinstance(each, str) and each in citable)
    return value | {"evidence_ids": tuple(dict.fromkeys(real))}


def _validated(kind: type[R], value: dict[str, Any], scrubber: Scrubber) -> R:
    fields = {
        name: scrubber.reply(item) if isinstance(item, str) else item
        for name, item in value.items()
        if name in kind.model_fields
    }
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problems = error.errors()
        detail = "; ".join(f"{problem['loc'][0]}: {problem['msg']}" for problem in problems)
        if all(problem["type"].endswith(("too_long", "too_short")) for problem in problems):
            raise unusable("bad_proposal", detail) from None
        raise unreadable(detail) from None
