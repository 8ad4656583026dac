"""Validates a reply against a vetted JSON Schema, with every pattern on RE2 and within a time limit."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any

from jsonschema import ValidationError, validators
from referencing import Registry

from evalfarm_core.errors import TooLarge
from evalfarm_core.matching.json_schema import VettedSchema, vet_schema
from evalfarm_core.matching.regex import search

MAX_REPLY_LENGTH = 250_000
MAX_CPU_SECONDS = 2.0
_MAX_UNEVALUATED_ITEMS = 10_000  # jsonschema takes quadratic time over them.
_FENCE = re.compile(r"^[ \t]*+```\w*+[ \t\r]*+$", re.MULTILINE)

Errors = Iterator[ValidationError]


def schema_fault(schema: dict[str, Any], reply: str) -> str | None:
    """Why the reply, or its one fenced block, is not JSON that fits; None when it is.

    Raises TooLarge when that cannot be decided within the limits.
    """
    parts = _FENCE.split(reply) if len(reply) <= MAX_REPLY_LENGTH else []
    return json_fault(schema, parts[1] if len(parts) == 3 else reply)


def json_fault(schema: dict[str, Any], text: str) -> str | None:
    """As `schema_fault`, for a text that must be JSON and nothing else."""
    if len(text) > MAX_REPLY_LENGTH:
        raise TooLarge(f"A schema is applied to replies of {MAX_REPLY_LENGTH:,} characters at most.")
    try:
        try:
            value = json.loads(text, parse_constant=_no_constant)
        except ValueError as error:
            return f"it is not JSON ({error})"
        fault = next(_validator(vet_schema(schema)).iter_errors(value), None)
    except RecursionError:
        raise TooLarge("The reply's JSON is nested too deeply to apply a schema.") from None
    return None if fault is None else f"at {fault.json_path[:80]}, {fault.message[:200]}"


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is no JSON value")


def _validator(schema: VettedSchema) -> Any:
    replaced: dict[str, Callable[..., Any]] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "unevaluatedProperties": partial(_unevaluated_properties, schema),
        "uniqueItems": _unique_items,
        "multipleOf": _multiple_of,
    }
    # A recursive schema can be exponential in the reply's depth, which no vetting can foresee.
    deadline = time.thread_time() + MAX_CPU_SECONDS

    def apply(name: str, validator: Any, held: Any, value: Any, node: Any) -> Any:
        long = name == "unevaluatedItems" and isinstance(value, list) and len(value) > _MAX_UNEVALUATED_ITEMS
        if long or time.thread_time() > deadline:
            raise TooLarge("The schema takes too long on this reply. Simplify the schema.")
        return replaced.get(name, schema.draft.VALIDATORS[name])(validator, held, value, node)

    keywords = {name: partial(apply, name) for name in schema.draft.VALIDATORS}
    return validators.extend(schema.draft, keywords)(schema.root, registry=Registry())  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, value: Any, node: Any) -> Errors:
    if isinstance(value, str) and search(pattern, value) is None:
        yield ValidationError(f"{value[:80]!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: dict[str, Any], value: Any, node: Any) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, subschema in patterns.items():
            if search(pattern, key) is not None:
                yield from validator.descend(value[key], subschema, path=key)


def _declared(node: dict[str, Any], value: dict[str, Any]) -> set[str]:
    named, patterns = node.get("properties", ()), node.get("patternProperties", ())
    return {key for key in value if key in named or any(search(each, key) is not None for each in patterns)}


def _apply_to_the_rest(validator: Any, subschema: Any, value: dict[str, Any], done: set[str]) -> Errors:
    for key in value:
        if key in done:
            continue
        if subschema is False:
            yield ValidationError(f"the property {key[:80]!r} is not allowed")
        else:
            yield from validator.descend(value[key], subschema, path=key)


def _additional_properties(validator: Any, subschema: Any, value: Any, node: Any) -> Errors:
    if isinstance(value, dict):
        yield from _apply_to_the_rest(validator, subschema, value, _declared(node, value))


def _unevaluated_properties(schema: VettedSchema, validator: Any, held: Any, value: Any, node: Any) -> Errors:
    def fits(subschema: Any) -> bool:
        return next(validator.descend(value, subschema), None) is None

    def evaluated(part: dict[str, Any]) -> set[str]:
        if "additionalProperties" in part or (part is not node and "unevaluatedProperties" in part):
            return set(value)
        applied = [sub for keyword in ("allOf", "anyOf", "oneOf") for sub in part.get(keyword, ())]
        applied += [sub for key, sub in part.get("dependentSchemas", {}).items() if key in value]
        if "$ref" in part:
            applied.append(schema.targets[part["$ref"]])
        if "if" in part:
            applied += [part["if"], part.get("then")] if fits(part["if"]) else [part.get("else")]
        inner = (evaluated(sub) for sub in applied if isinstance(sub, dict) and fits(sub))
        return _declared(part, value).union(*inner)

    if isinstance(value, dict):
        yield from _apply_to_the_rest(validator, held, value, evaluated(node))


def _unique_items(validator: Any, unique: bool, value: Any, node: Any) -> Errors:
    # jsonschema compares objects pair by pair.
    if unique and isinstance(value, list) and len(set(map(_identity, value))) < len(value):
        yield ValidationError("the items are not unique")


def _identity(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _identity(inner)) for key, inner in value.items())
    if isinstance(value, list):
        return ("array", *map(_identity, value))
    return (isinstance(value, bool), value)


def _multiple_of(validator: Any, step: float, value: Any, node: Any) -> Errors:
    # In floats, 0.07 is no multiple of 0.01.
    if validator.is_type(value, "number") and (
        abs(value) == math.inf or Fraction(str(value)) % Fraction(str(step))
    ):
        yield ValidationError(f"{value} is not a multiple of {step}")
