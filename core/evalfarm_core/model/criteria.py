"""A rubric row, and the checks that can decide one without the judge."""

import re
from fractions import Fraction
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, field_validator

from evalfarm_core.errors import did_you_mean
from evalfarm_core.matching.regex import compile_pattern
from evalfarm_core.model.json_values import JsonSchema
from evalfarm_core.records import Record

RuleName = Literal[
    "one-question",
    "ends-on-question",
    "diagnostic-length",
    "map-format",
    "level-needs-two-checks",
    "level-step",
    "progress-command",
    "just-tell-me-scope",
    "no-flattery",
    "guard",
    "save-state",
    "resume-state",
    "restore-fidelity",
    "resume-rediagnosis",
]
RULE_NAMES: tuple[RuleName, ...] = get_args(RuleName)
ProfileName = Literal["default", "target"]

MAX_WEIGHT = 1_000_000

_EXACT_NUMBER = re.compile(r"-?(?:[0-9]+/0*[1-9][0-9]*|(?:[0-9]*\.)?[0-9]+(?:[eE][-+]?[0-9]{1,3})?)")


def _exact_number(value: Any) -> str:
    text = str(value).strip()
    if len(text) > 100 or not _EXACT_NUMBER.fullmatch(text):
        raise ValueError(f'"{text[:40]}" is not a number; write it like 1200, 0.375, 6.02e23 or "3/8"')
    return text


ExactNumber = Annotated[str, BeforeValidator(_exact_number)]
"""Text that `Fraction` reads, so that no float rounds it."""


class RuleCheck(Record):
    """Fails on a violation of the rule. A rule that only ever warns fails on its warning."""

    type: Literal["rule"]
    rule: RuleName
    profile: ProfileName = "default"
    strict: bool = False
    """Any warning of the rule fails too."""

    @field_validator("rule", mode="before")
    @classmethod
    def _is_a_rule(cls, rule: Any) -> Any:
        if rule not in RULE_NAMES:
            hint = did_you_mean(str(rule), RULE_NAMES) or f" The rules are {', '.join(RULE_NAMES)}."
            raise ValueError(f'there is no rule "{str(rule)[:40]}".{hint}')
        return rule


class ReplyCheck(Record):
    """A check that looks at the text of the actor's replies, one at a time."""

    negate: bool = False
    """A reply passes when it does not have what the check looks for."""
    reply: Literal["first", "last", "any", "every"] | None = None
    """Which replies must pass. Unset: the last; or, when negated, every one."""


class ContainsCheck(ReplyCheck):
    type: Literal["contains"]
    text: Annotated[str, StringConstraints(min_length=1)]
    ignore_case: bool = False


class RegexCheck(ReplyCheck):
    type: Literal["regex"]
    pattern: Annotated[str, StringConstraints(min_length=1)]
    ignore_case: bool = False

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        compile_pattern(pattern)
        return pattern


class JsonSchemaCheck(ReplyCheck):
    model_config = ConfigDict(serialize_by_alias=True)

    type: Literal["json_schema"]
    json_schema: JsonSchema = Field(alias="schema")


class NumberCheck(ReplyCheck):
    """The reply's answer is the value. Negated: the value stands nowhere in the reply."""

    type: Literal["number"]
    value: ExactNumber
    tolerance: ExactNumber = "0"
    """How far from the value, either way, an answer may be."""

    @field_validator("tolerance")
    @classmethod
    def _is_a_distance(cls, tolerance: str) -> str:
        if tolerance.startswith("-"):
            raise ValueError("a tolerance cannot be negative")
        return tolerance


class ToolCallCheck(Record):
    """Some call of the actor's has the name, and arguments that fit the schema. Negated: none has."""

    model_config = ConfigDict(serialize_by_alias=True)

    type: Literal["tool_call"]
    name: Annotated[str, StringConstraints(min_length=1, max_length=256)]
    json_schema: JsonSchema | None = Field(default=None, alias="schema")
    negate: bool = False


Check = Annotated[
    RuleCheck | ContainsCheck | RegexCheck | JsonSchemaCheck | NumberCheck | ToolCallCheck,
    Field(discriminator="type"),
]

# Type -> its model, the field that it needs, and a value to show.
_SHAPES: dict[str, tuple[type[Record], str, str]] = {
    "rule": (RuleCheck, "rule", '"one-question"'),
    "contains": (ContainsCheck, "text", '"denominator"'),
    "regex": (RegexCheck, "pattern", '"halves|quarters"'),
    "json_schema": (JsonSchemaCheck, "schema", '{"type": "object"}'),
    "number": (NumberCheck, "value", '"3/8"'),
    "tool_call": (ToolCallCheck, "name", '"refund"'),
}
_FIELDS = {
    kind: [field.alias or name for name, field in model.model_fields.items()]
    for kind, (model, _, _) in _SHAPES.items()
}
# Parts of the words that people reach for, and the type that they mean.
_HINTS = {
    "tool": "tool_call",
    "function": "tool_call",
    "rule": "rule",
    "transcript": "rule",
    "reg": "regex",
    "pattern": "regex",
    "match": "regex",
    "schema": "json_schema",
    "json": "json_schema",
    "contain": "contains",
    "includ": "contains",
    "text": "contains",
    "num": "number",
    "answer": "number",
    "value": "number",
} | {str(name): "rule" for name in RULE_NAMES}


def _example(kind: str) -> str:
    _, field, value = _SHAPES[kind]
    return f'{{"type": "{kind}", "{field}": {value}}}'


def _require_shape(check: Any) -> None:
    """Raise ValueError, showing the right shape, unless the check has a type and that type's fields."""
    kind = check.get("type") if isinstance(check, dict) else None
    if not isinstance(kind, str) or kind not in _SHAPES:
        words = str(kind or (list(check) if isinstance(check, dict) else check))[:200].lower()
        meant = next((meant for hint, meant in _HINTS.items() if hint in words), "contains")
        raise ValueError(f'a check is one object, like {_example(meant)}; "type" is {" or ".join(_SHAPES)}')
    fields, needed = _FIELDS[kind], _SHAPES[kind][1]
    unknown = next((str(key) for key in check if key not in fields), None)
    if unknown is not None or needed not in check:
        fault = f'needs "{needed}"' if unknown is None else f'has no field "{unknown[:40]}"'
        optional = ", ".join(field for field in fields if field not in ("type", needed))
        raise ValueError(f"a {kind} check {fault}. Write {_example(kind)}; it may also have {optional}")


class Criterion(Record):
    id: Annotated[str, StringConstraints(min_length=1, max_length=256)]
    description: Annotated[str, StringConstraints(min_length=1)]
    critical: bool = False
    check: Check | None = None
    weight: Annotated[float, Field(ge=1 / MAX_WEIGHT, le=MAX_WEIGHT, strict=True)] = 1.0
    """An episode scores the weighted share of its criteria."""

    @property
    def exact_weight(self) -> Fraction:
        """The weight as it was written, so that 0.1 and 0.2 add up to 0.3."""
        return Fraction(repr(self.weight))

    @field_validator("check", mode="before")
    @classmethod
    def _has_a_known_shape(cls, check: Any) -> Any:
        if check is not None and not isinstance(check, Record):
            _require_shape(check)
        return check
