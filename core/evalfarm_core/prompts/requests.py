"""Each role's request. It is built from a type that holds only what that role may see."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

from evalfarm_core.model.briefs import Brief, Pattern, TrainingFailure
from evalfarm_core.model.cases import Case, Message
from evalfarm_core.model.conversations import Conversation, ToolCall, Turn
from evalfarm_core.model.revisions import MAX_ALL_SKILLS_CHARACTERS, MAX_SKILL_CHARACTERS, MAX_SKILLS, Skill
from evalfarm_core.model.roles import Model
from evalfarm_core.prompts.tags import Tag, lay_out

M = TypeVar("M", bound=Message)

# Room for what chat templates, providers and our own adapters put around the text.
_REQUEST_FRAMING = 192
_MESSAGE_FRAMING = 24


class Line(NamedTuple):
    role: str
    content: str


class ReplyShape(NamedTuple):
    """A JSON Schema within what both OpenAI's and Anthropic's structured output accept."""

    name: str
    schema: dict[str, Any]
    size: int


class Request(NamedTuple):
    system: str
    messages: tuple[Line, ...]
    shape: ReplyShape | None = None

    @property
    def text_bytes(self) -> int:
        return utf8_length(self.system) + sum(utf8_length(line.content) for line in self.messages)

    def size(self, model: Model | None = None) -> int:
        """An upper bound on its input tokens, since a token is at least a byte."""
        framing = _REQUEST_FRAMING + _MESSAGE_FRAMING * (1 + len(self.messages))
        return self.text_bytes + framing + (self.shape.size if self.shape else 0) + options_size(model)


def utf8_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def options_size(model: Model | None) -> int:
    """Options can hold input, such as the definitions of tools."""
    return len(json.dumps(model.options, default=str)) if model and model.options else 0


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
    return ReplyShape(name, schema, len(json.dumps(schema)) + _REQUEST_FRAMING)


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


class JudgedCriterion(NamedTuple):
    id: str
    description: str


@dataclass(frozen=True, slots=True)
class JudgeInput:
    conversations: Sequence[Conversation]
    reference: str | None
    criteria: tuple[JudgedCriterion, ...]

    @classmethod
    def of(cls, case: Case, conversations: Sequence[Conversation]) -> Self:
        criteria = tuple(JudgedCriterion(row.id, row.description) for row in case.judged)
        return cls(conversations, case.reference, criteria)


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
    lines = tuple(Line(message.role, message.content) for message in without_retried(given.conversation))
    return Request(given.instructions, lines)


def judge_request(prompt: str, given: JudgeInput) -> Request:
    tags = _conversations(given.conversations)
    if given.reference:
        tags.append(Tag("reference", given.reference))
    tags += [Tag("criterion", row.description, {"id": row.id}) for row in given.criteria]
    return _request(prompt, tags, "Judge each criterion once. Reply with the JSON object alone.", JUDGMENTS)


def learner_request(prompt: str, given: LearnerInput) -> Request:
    """A learner sees neither system messages nor tool calls."""
    turns = [
        Tag("turn", message.content, {"from": "learner" if message.role == "user" else "tutor"})
        for message in without_retried(given.conversation)
        if message.role != "system"
    ]
    tags = [Tag("persona", given.persona), Tag("conversation", turns)]
    return _request(prompt, tags, "Write the learner's next message.", None)


def maintainer_request(prompt: str, brief: Brief) -> Request:
    return _request(prompt, _evidence(brief), "Update the index. Reply with the JSON object alone.", FINDINGS)


def proposer_request(prompt: str, brief: Brief) -> Request:
    tried = [
        _skill("tried", trial.skill, outcome="accepted" if trial.accepted else "rejected")
        for trial in brief.tried
    ]
    ask = f"Propose one skill. {_room(brief.skills)} Reply with the JSON object alone."
    return _request(prompt, [*_evidence(brief), *tried], ask, PROPOSAL)


def _request(prompt: str, tags: Sequence[Tag], ask: str, shape: ReplyShape | None) -> Request:
    return Request(prompt, (Line("user", f"{lay_out(tags)}\n\n{ask}"),), shape)


def _conversations(conversations: Sequence[Conversation]) -> list[Tag]:
    later = {"note": "a new conversation: the tutor remembers nothing of those before"}
    return [
        Tag(
            "conversation",
            [tag for turn in without_retried(conversation) for tag in _turn(turn)],
            later if number else {},
        )
        for number, conversation in enumerate(conversations)
    ]


def _turn(turn: Turn) -> list[Tag]:
    context = {"user": "learner", "assistant": "earlier tutor", "system": "application"}
    speaker = {"from": "tutor under test" if turn.by_actor else context[turn.role]}
    calls = [Tag("tool-call", _tool_call(call), speaker) for call in turn.tool_calls]
    return [*calls, Tag("turn", turn.content, speaker)]


def _tool_call(call: ToolCall) -> list[Tag]:
    result = [] if call.result is None else [Tag("result", call.result)]
    return [Tag("name", call.name), Tag("arguments", call.arguments), *result]


def _evidence(brief: Brief) -> list[Tag]:
    return [
        Tag("base-instructions", brief.base),
        *(_skill("skill", skill) for skill in brief.skills),
        *map(_pattern, brief.patterns),
        *map(_failure, brief.failures),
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


def _failure(failure: TrainingFailure) -> Tag:
    failed = [
        Tag("failed", [Tag("criterion", row.description, {"id": row.id}), Tag("rationale", row.rationale)])
        for row in failure.failed
    ]
    parts = [*_conversations(failure.conversations), *failed]
    return Tag("episode", parts, {"case_id": failure.case_id, "family": failure.family})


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
