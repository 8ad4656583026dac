"""A request to a model, in no provider's terms, and bounds on its size."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from evalfarm_core.model.conversations import ToolCall
from evalfarm_core.model.images import USUAL_TOKENS_AN_IMAGE, Image, ImageFile, interleaved
from evalfarm_core.model.jobs import Step
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.model.tools import Tool
from evalfarm_core.records import Digest

BYTES_A_TOKEN = 4
"""In usual text. A bound must allow for 1."""

# Room for what chat templates, providers and our own adapters put around the text.
REQUEST_FRAMING = 192
_MESSAGE_FRAMING = 24
_TOOL_FRAMING = 96
# Providers add a system prompt of their own, of several hundred tokens, to a request that offers tools.
_TOOL_USE_FRAMING = 1024


class Picture(NamedTuple):
    """An image in a request."""

    digest: Digest
    media_type: str
    at: int | None = None
    """As `Image.at`."""
    data: str = ""
    """The file in base64. It is empty while a request is only measured, and set before any call."""

    @classmethod
    def of(cls, image: Image) -> Self:
        return cls(image.digest, image.media_type, image.at)

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class Line(NamedTuple):
    """A message in a request."""

    role: str
    content: str
    images: tuple[Picture, ...] = ()
    """Only a user's message has any."""
    tool_calls: tuple[ToolCall, ...] = ()
    """The calls of an assistant's message that the farm answered. Each has its id and its result."""
    raw: str | None = None
    """`Reply.raw` of that message, for the provider to send back in place of `content` and the calls."""

    @property
    def parts(self) -> list[str | Picture]:
        """Text and images, in their order."""
        return list(interleaved(self.content, self.images))

    @property
    def text_bytes(self) -> int:
        if not self.tool_calls:
            return utf8_length(self.content)
        calls = self.tool_calls
        written = self.content + "".join(call.id + call.name + call.arguments for call in calls)
        results = "".join(call.id + (call.result or "") for call in calls)
        return max(utf8_length(written), utf8_length(self.raw or "")) + utf8_length(results)


class ReplyShape(NamedTuple):
    """A JSON Schema within what both OpenAI's and Anthropic's structured output accept."""

    name: str
    schema: dict[str, Any]
    size: int


class ToolOffer(NamedTuple):
    """What the actor is told of a tool. Its fixtures are left out."""

    name: str
    description: str
    parameters: dict[str, Any]

    @classmethod
    def of(cls, tool: Tool) -> Self:
        return cls(tool.name, tool.description, tool.parameters)


class Request(NamedTuple):
    system: str
    messages: tuple[Line, ...]
    shape: ReplyShape | None = None
    tools: tuple[ToolOffer, ...] = ()

    @property
    def text_bytes(self) -> int:
        tools = utf8_length(json.dumps(self.tools, ensure_ascii=False)) if self.tools else 0
        return utf8_length(self.system) + sum(line.text_bytes for line in self.messages) + tools

    @property
    def image_count(self) -> int:
        return sum(len(line.images) for line in self.messages)

    def size(self, model: Model | None = None) -> int:
        """An upper bound on the tokens of its text, since a token is at least a byte.

        Each image counts as text of its usual number of tokens. `Step.most_tokens` bounds those too.
        """
        framing = REQUEST_FRAMING + _MESSAGE_FRAMING * (1 + len(self.messages))
        if self.tools:
            calls = sum(len(line.tool_calls) for line in self.messages)
            framing += _TOOL_USE_FRAMING + _TOOL_FRAMING * (len(self.tools) + calls)
        images = self.image_count * USUAL_TOKENS_AN_IMAGE * BYTES_A_TOKEN
        shape = self.shape.size if self.shape else 0
        return self.text_bytes + framing + images + shape + options_size(model)

    def step(self, role: Role, model: Model | None, spare: int = 0) -> Step:
        """What the scheduler is told of the job that sends this. `spare` bytes are added to its size."""
        return Step(role, self.size(model) + spare, self.image_count)

    def with_image_data(self, files: Mapping[Digest, ImageFile]) -> Request:
        def loaded(line: Line) -> Line:
            images = tuple(each._replace(data=files[each.digest].data) for each in line.images)
            return line._replace(images=images)

        return self._replace(messages=tuple(map(loaded, self.messages))) if files else self


def utf8_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def options_size(model: Model | None) -> int:
    """Options can hold input, such as the definitions of tools."""
    return len(json.dumps(model.options, default=str)) if model and model.options else 0
