"""Tools that a case offers to the actor, and the fixtures that answer them."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator, model_validator

from evalfarm_core.model.json_values import JsonSchema, JsonValue
from evalfarm_core.records import Record

MAX_TOOLS = 128
MAX_FIXTURES = 200
DEFAULT_TOOL_STEPS = 10
MAX_TOOL_STEPS = 50
MAX_CALLS_A_STEP = 32


def _is_a_tool_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError("must have from 1 to 64 letters, digits, _ or -, since providers take no other name")
    return name


class Fixture(Record):
    when: JsonSchema = {}
    """The arguments that it answers. The empty schema fits all."""
    result: JsonValue


class Tool(Record):
    name: Annotated[str, AfterValidator(_is_a_tool_name)]
    description: str = ""
    parameters: JsonSchema = {"type": "object", "properties": {}}
    results: Annotated[tuple[Fixture, ...], Field(max_length=MAX_FIXTURES)] = ()
    """The first that fits the arguments is the answer."""
    result: JsonValue = None
    """The answer if none of `results` fits. Text is sent as it is, and any other value as JSON."""

    @model_validator(mode="before")
    @classmethod
    def _from_openai_form(cls, value: Any) -> Any:
        """Tools are often pasted from a request, as {"type": "function", "function": {...}}."""
        if not isinstance(value, dict) or value.get("type") != "function":
            return value
        inner = value.get("function")
        fields = value | inner if isinstance(inner, dict) else value
        return {name: field for name, field in fields.items() if name not in ("type", "function")}

    @field_validator("parameters")
    @classmethod
    def _describes_an_object(cls, schema: dict[str, Any]) -> dict[str, Any]:
        if schema.get("type") != "object":
            raise ValueError('must be a JSON Schema with "type": "object", since arguments have names')
        return schema
