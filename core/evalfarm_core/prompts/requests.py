"""Each role's request. It is built from a type that holds only what that role may see."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

from evalfarm_core.model.briefs import Brief, Pattern, TrainingFailure, TrainingSuccess
from evalfarm_core.model.cases import Case, Message
from evalfarm_core.model.conversations import Conversation, ToolCall, Turn, as_read, numbered
from evalfarm_core.model.images import interleaved
from evalfarm_core.model.revisions import MAX_ALL_SKILLS_CHARACTERS, MAX_SKILL_CHARACTERS, MAX_SKILLS, Skill
from evalfarm_core.model.variables import filled
from evalfarm_core.prompts.messages import REQUEST_FRAMING, Picture, ReplyShape, ToolOffer
from evalfarm_core.prompts.messages import Line as Line
from evalfarm_core.prompts.messages import Request as Request
from evalfarm_core.prompts.messages import utf8_length as utf8_length
from evalfarm_core.prompts.search import ABOUT_SUCCESSES, about_the_search, search_tags
from evalfarm_core.prompts.tags import Tag, lay_out

M = TypeVar("M", bound=Message)

RETRY_ROOM = 512
"""The most bytes that `retried` adds to a request."""

_WHAT_WAS_WRONG = {
    "unreadable_reply": "it was not exactly one valid JSON object of the shape that was asked for. Write "
    "nothing around the object, and escape quotes, backslashes and line breaks inside its strings",
    "truncated": "it was cut off at the token limit. Be briefer",
    "empty_reply": "it was empty, or a refusal",
    "wrong_criteria": "it did not judge each criterion exactly once, under its id exactly as given",
    "quoted_verdict": "it repeated a verdict that stands in the conversation. Judge for yourself, in your "
    "own words",
    "bad_proposal": "it cited no case id exactly as given, changed nothing, or was longer than allowed",
}


class _Speakers(NamedTuple):
    actor: str
    user: str


def _speakers(subject: str | None) -> _Speakers:
    return _Speakers("assistant", "user") if subject else _Speakers("tutor", "learner")


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _list(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _shape(name: str, schema: dict[str, Any]) -> ReplyShape:
    return ReplyShape(name, schema, len(json.dumps(schema)) + REQUEST_FRAMING)


_TEXT = {"type": "string"}
# One schema for all cases: providers compile each new one before they answer.
JUDGMENTS = _shape(
    "judgments",
    _object(judgments=_list(_object(criterion_id=_TEXT, rationale=_TEXT, passed={"type": "boolean"}))),
)
_PATTERN = _object(id=_TEXT, title=_TEXT, summary=_TEXT, markdown=_TEXT, evidence_ids=_list(_TEXT))
FINDINGS = _shape("findings", _object(summary=_TEXT, patterns=_list(_PATTERN)))
_SKILL = _object(id=_TEXT, title=_TEXT, instructions=_TEXT, hypothesis=_TEXT, evidence_ids=_list(_TEXT))
PROPOSAL = _shape("proposal", _object(skill=_SKILL))

PROBE_REQUEST = Request("", (Line("user", "Reply with the one word OK."),))


@dataclass(frozen=True, slots=True)
class ActorInput:
    instructions: str
    conversation: Sequence[Message]
    tools: tuple[ToolOffer, ...] = ()

    @classmethod
    def of(cls, case: Case, instructions: str, conversation: Sequence[Message]) -> Self:
        return cls(filled(instructions, case.vars), conversation, tuple(map(ToolOffer.of, case.tools)))


class JudgedCriterion(NamedTuple):
    id: str
    description: str


@dataclass(frozen=True, slots=True)
class JudgeInput:
    conversations: Sequence[Conversation]
    reference: str | None
    criteria: tuple[JudgedCriterion, ...]
    tools: tuple[ToolOffer, ...] = ()

    @classmethod
    def of(cls, case: Case, conversations: Sequence[Conversation]) -> Self:
        criteria = tuple(JudgedCriterion(row.id, row.description) for row in case.judged)
        return cls(conversations, case.reference, criteria, tuple(map(ToolOffer.of, case.tools)))


@dataclass(frozen=True, slots=True)
class LearnerInput:
    persona: str
    conversation: Sequence[Message]


def without_retried(conversation: Sequence[M]) -> list[M]:
    """The messages without those that a `retry` replaced."""
    kept: list[M] = []
    last_of_tutor = None
    for message in conversation:
        if message.role == "assistant":
            if message.retry and last_of_tutor is not None:
                del kept[last_of_tutor]
            last_of_tutor = len(kept)
        kept.append(message)
    return kept


def actor_request(given: ActorInput) -> Request:
    lines = tuple(map(_line, without_retried(given.conversation)))
    return Request(given.instructions, lines, tools=given.tools)


def judge_request(prompt: str, given: JudgeInput, subject: str | None = None) -> Request:
    tags = [Tag("available-tool", tool.description, {"name": tool.name}) for tool in given.tools]
    # Turns have numbers only where no released prompt would change by it.
    has_images = any(turn.images for turn in given.conversations[0]) if given.conversations else False
    tags += _conversations(given.conversations, subject, numbers=bool(subject or given.tools or has_images))
    if given.reference:
        tags.append(Tag("reference", given.reference))
    tags += [Tag("criterion", row.description, {"id": row.id}) for row in given.criteria]
    return _request(prompt, tags, "Judge each criterion once. Reply with the JSON object alone.", JUDGMENTS)


def learner_request(prompt: str, given: LearnerInput, subject: str | None = None) -> Request:
    """A learner sees neither system messages nor tool calls."""
    actor, user = _speakers(subject)
    said = [each if isinstance(each, Turn) else Turn(**dict(each)) for each in given.conversation]
    turns = [
        Tag("turn", _content(turn), {"from": user if turn.role == "user" else actor})
        for _, turn in as_read(list(enumerate(without_retried(said))))
        if turn.role != "system"
    ]
    tags = [Tag("persona", given.persona), Tag("conversation", turns)]
    return _request(prompt, tags, f"Write the {user}'s next message.", None)


def maintainer_request(prompt: str, brief: Brief, subject: str | None = None) -> Request:
    tags = [*_evidence(brief, subject), *(_success(each, subject) for each in brief.successes)]
    ask = f"Update the index. {ABOUT_SUCCESSES if brief.successes else ''}Reply with the JSON object alone."
    return _request(prompt, tags, ask, FINDINGS)


def proposer_request(prompt: str, brief: Brief, subject: str | None = None) -> Request:
    tried = [
        _skill("tried", trial.skill, outcome="accepted" if trial.accepted else "rejected")
        for trial in brief.tried
    ]
    ask = (
        f"Propose one skill. {about_the_search(brief)}{_room(brief.skills)} Reply with the JSON object alone."
    )
    return _request(prompt, [*_evidence(brief, subject), *tried, *search_tags(brief)], ask, PROPOSAL)


def retried(request: Request, unusable: Sequence[str]) -> Request:
    """The request after replies that could not be used, given by their failure codes.

    Each attempt's text is new, since a cache, or a model at temperature 0, would repeat the same reply.
    """
    if not unusable:
        return request
    wrong = _WHAT_WAS_WRONG.get(unusable[-1], "it was not of the form that was asked for")
    if unusable[-1] == "unreadable_reply" and not request.shape:
        wrong = "it broke off"
    note = f"This is attempt {len(unusable) + 1}. Your last reply could not be used: {wrong}."
    *earlier, last = request.messages
    return request._replace(messages=(*earlier, last._replace(content=f"{last.content}\n\n{note}")))


def _line(message: Message) -> Line:
    if isinstance(message, Turn) and message.tool_step:
        return Line(message.role, message.content, (), message.tool_calls, message.raw)
    return Line(message.role, message.content, tuple(map(Picture.of, message.images)))


def _request(prompt: str, tags: Sequence[Tag], ask: str, shape: ReplyShape | None) -> Request:
    return Request(prompt, (lay_out(tags, ask),), shape)


def _conversations(
    conversations: Sequence[Conversation], subject: str | None, *, numbers: bool = False, images: bool = True
) -> list[Tag]:
    actor, user = _speakers(subject)
    context = {"user": user, "assistant": f"earlier {actor}", "system": "application"}
    later = {"note": f"a new conversation: the {actor} remembers nothing of those before"}
    tags: list[Tag] = []
    for conversation, turns in zip(conversations, numbered(conversations), strict=True):
        shown, inner = set(map(id, without_retried(conversation))), []
        for number, turn in turns:
            if id(turn) in shown:
                speaker = {"from": f"{actor} under test" if turn.by_actor else context[turn.role]}
                inner += _turn(turn, speaker | {"number": str(number)} if numbers else speaker, images)
        tags.append(Tag("conversation", inner, later if tags else {}))
    return tags


def _turn(turn: Turn, attributes: dict[str, str], images: bool) -> list[Tag]:
    """An application reports its calls along with the reply that followed them. In a step, text is first."""
    calls = [Tag("tool-call", _tool_call(call), attributes) for call in turn.tool_calls]
    text = Tag("turn", _content(turn, images), attributes)
    if turn.tool_step:
        return [text, *calls] if turn.content.strip() else calls
    return [*calls, text]


def _content(message: Message, images: bool = True) -> str | list[Tag]:
    if not message.images:
        return message.content
    parts = []
    for part in interleaved(message.content, message.images):
        if isinstance(part, str):
            parts.append(Tag("text", part))
        elif images:
            parts.append(Tag("image", "", image=Picture.of(part)))
        else:
            parts.append(Tag("image", "(An image, not shown here.)"))
    return parts


def _tool_call(call: ToolCall) -> list[Tag]:
    result = [] if call.result is None else [Tag("result", call.result)]
    return [Tag("name", call.name), Tag("arguments", call.arguments), *result]


def _evidence(brief: Brief, subject: str | None) -> list[Tag]:
    return [
        Tag("base-instructions", brief.base),
        *(_skill("skill", skill) for skill in brief.skills),
        *map(_pattern, brief.patterns),
        *(_failure(failure, subject) for failure in brief.failures),
    ]


def _skill(name: str, skill: Skill, **more: str) -> Tag:
    return Tag(name, skill.instructions, {"id": skill.id, "title": skill.title, **more})


def _pattern(pattern: Pattern) -> Tag:
    parts = [
        Tag("summary", pattern.summary),
        Tag("markdown", pattern.markdown),
        Tag("evidence-ids", json.dumps(pattern.evidence_ids, ensure_ascii=False)),
    ]
    return Tag("pattern", parts, {"id": pattern.id, "title": pattern.title})


def _failure(failure: TrainingFailure, subject: str | None) -> Tag:
    failed = [
        Tag("failed", [Tag("criterion", row.description, {"id": row.id}), Tag("rationale", row.rationale)])
        for row in failure.failed
    ]
    parts = [*_conversations(failure.conversations, subject, images=False), *failed]
    return Tag("episode", parts, {"case_id": failure.case_id, "family": failure.family})


def _success(success: TrainingSuccess, subject: str | None) -> Tag:
    parts = _conversations(success.conversations, subject, images=False)
    parts += [Tag("met", row) for row in success.met]
    return Tag("success", parts, {"case_id": success.case_id, "family": success.family})


def _room(skills: Sequence[Skill]) -> str:
    free = MAX_ALL_SKILLS_CHARACTERS - sum(len(skill.instructions) for skill in skills)
    if len(skills) >= MAX_SKILLS or free <= 0:
        new = "There is no room for a new skill, so yours must replace one, by its id."
    else:
        new = f"A new skill's instructions may have {min(free, MAX_SKILL_CHARACTERS):,} characters."
    return (
        f"{new} One that replaces another may be {free:,} characters longer than it, "
        f"and never longer than {MAX_SKILL_CHARACTERS:,}."
    )
