"""A case: a conversation for the actor to continue, and the rubric that its replies are graded on."""

import unicodedata
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from evalfarm_core.model.criteria import Criterion
from evalfarm_core.model.images import MAX_IMAGES_A_CASE, Image
from evalfarm_core.model.json_values import JsonObject
from evalfarm_core.model.tools import DEFAULT_TOOL_STEPS, MAX_TOOL_STEPS, MAX_TOOLS, Tool
from evalfarm_core.model.variables import Variables
from evalfarm_core.records import Record

Split = Literal["train", "validation", "holdout"]
SPLITS: tuple[Split, ...] = get_args(Split)

MAX_CRITERIA = 100
MAX_NAME = 256
MAX_TURNS = 50
SAVED_STATE = "{saved_state}"


def _plain_name(name: str) -> str:
    """Normalised and trimmed, so that a stray space cannot make one family into two."""
    plain = unicodedata.normalize("NFC", name).strip()
    if not 0 < len(plain) <= MAX_NAME:
        raise ValueError(f"must have from 1 to {MAX_NAME} characters, not counting spaces around it")
    return plain


Name = Annotated[str, StringConstraints(min_length=1), AfterValidator(_plain_name)]


def _repeated(names: list[str]) -> str | None:
    return next(name for name in names if names.count(name) > 1) if len(set(names)) < len(names) else None


class Message(Record):
    role: Literal["system", "user", "assistant"]
    content: str
    retry: bool = False
    """Marks a tutor's message that replaces the tutor's message before it."""
    images: tuple[Image, ...] = ()
    """A pack's file gives them as parts of `content`; reading the pack puts them here."""


class ScriptTurn(Record):
    """One message of a scripted learner. A plain string stands for `{"say": ...}`."""

    say: Annotated[str, StringConstraints(min_length=1)]
    new_conversation: bool = False
    """The actor forgets all that came before. From here on, `{saved_state}` in `say` or `system`
    stands for its last reply in the conversation that ended."""
    system: str | None = None
    """Opens the new conversation, as when an application hands a session over."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"say": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _system_opens_a_conversation(self) -> Self:
        if self.system is not None and not self.new_conversation:
            raise ValueError('"system" needs "new_conversation": true')
        return self


class Case(Record):
    id: Name
    family: Name
    split: Split
    messages: Annotated[tuple[Message, ...], Field(min_length=1)]
    rubric: Annotated[tuple[Criterion, ...], Field(min_length=1, max_length=MAX_CRITERIA)]
    domain: str | None = None
    reference: str | None = None
    metadata: JsonObject = {}
    script: Annotated[tuple[ScriptTurn, ...], Field(max_length=MAX_TURNS - 1)] = ()
    """What the learner says after each of the actor's replies."""
    persona: Annotated[str, StringConstraints(min_length=1)] | None = None
    """The person that the `[learner]` model plays, in place of a script."""
    max_turns: Annotated[int, Field(ge=1, le=MAX_TURNS)] | None = None
    """The most replies that the actor gives to a persona."""
    vars: Variables = {}
    """Values for `{{name}}` in the instructions."""
    tools: Annotated[tuple[Tool, ...], Field(max_length=MAX_TOOLS)] = ()
    max_tool_steps: Annotated[int, Field(ge=1, le=MAX_TOOL_STEPS)] = DEFAULT_TOOL_STEPS
    """How many times in one reply the actor may call tools and be answered."""

    @field_validator("messages")
    @classmethod
    def _ends_with_the_user(cls, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        if messages[-1].role != "user":
            raise ValueError("the last message must be the user's, since the actor replies to it")
        return messages

    @field_validator("messages")
    @classmethod
    def _images_can_be_sent(cls, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        with_images = [message for message in messages if message.images]
        if any(message.role != "user" for message in with_images):
            raise ValueError("only a user's message may hold an image, since providers take no other")
        if sum(len(message.images) for message in with_images) > MAX_IMAGES_A_CASE:
            raise ValueError(f"a case may have {MAX_IMAGES_A_CASE} images at most")
        return messages

    @field_validator("rubric")
    @classmethod
    def _criteria_are_distinct(cls, rubric: tuple[Criterion, ...]) -> tuple[Criterion, ...]:
        if twice := _repeated([criterion.id for criterion in rubric]):
            raise ValueError(f'criterion id "{twice}" is used twice; give each its own')
        return rubric

    @field_validator("tools")
    @classmethod
    def _tools_are_distinct(cls, tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
        if twice := _repeated([tool.name for tool in tools]):
            raise ValueError(f'tool "{twice}" is declared twice; give each its own name')
        return tools

    @model_validator(mode="after")
    def _has_one_kind_of_learner(self) -> Self:
        if self.script and self.persona:
            raise ValueError('give "script" or "persona", not both')
        if (self.persona is None) != (self.max_turns is None):
            raise ValueError('"persona" and "max_turns" go together; give both or neither')
        for turn in self.script:
            if turn.new_conversation:
                break
            if SAVED_STATE in turn.say:
                raise ValueError(f'{SAVED_STATE} has no value before a turn with "new_conversation": true')
        return self

    @property
    def judged(self) -> tuple[Criterion, ...]:
        """The criteria that need the judge; the rest carry a check."""
        return tuple(criterion for criterion in self.rubric if criterion.check is None)

    @property
    def images(self) -> list[Image]:
        return [image for message in self.messages for image in message.images]

    @property
    def most_turns(self) -> int:
        """How many replies the actor gives, at most."""
        return self.max_turns or 1 + len(self.script)
