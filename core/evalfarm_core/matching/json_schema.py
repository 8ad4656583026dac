"""Vets a user's JSON Schema, so that applying it needs no network and always terminates."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jsonschema
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from evalfarm_core.matching.regex import compile_pattern

MAX_SCHEMA_LENGTH = 100_000
MAX_EXPANSION = 10_000
"""How many subschemas may apply to one value, with each `$ref` spelled out."""

_DRAFTS = {
    "json-schema.org/draft/2020-12/schema": jsonschema.Draft202012Validator,
    "json-schema.org/draft/2019-09/schema": jsonschema.Draft201909Validator,
    "json-schema.org/draft-07/schema": jsonschema.Draft7Validator,
    "json-schema.org/draft-06/schema": jsonschema.Draft6Validator,
    "json-schema.org/draft-04/schema": jsonschema.Draft4Validator,
    "json-schema.org/schema": jsonschema.Draft202012Validator,
}
# Keywords whose subschemas apply to the same value, and the rest of those that hold subschemas.
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
_ELSEWHERE = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "$defs", "definitions"),
)
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}


@dataclass(frozen=True)
class VettedSchema:
    root: dict[str, Any]
    draft: Any
    """The jsonschema validator class of the schema's draft."""
    targets: dict[str, Any]
    """What each `$ref` points at."""


def vet_schema(schema: dict[str, Any]) -> VettedSchema:
    """Raise ValueError, with the reason, for a schema that is invalid or unsafe to apply."""
    try:
        return _vet(json.dumps(schema, sort_keys=True, allow_nan=False))
    except RecursionError:
        raise ValueError("the schema is nested too deeply; flatten it") from None
    except TypeError as error:
        raise ValueError(f"the schema must be plain JSON: {error}") from None


@lru_cache(maxsize=256)
def _vet(text: str) -> VettedSchema:
    if len(text) > MAX_SCHEMA_LENGTH:
        raise ValueError(f"a schema may have {MAX_SCHEMA_LENGTH:,} characters at most")
    root = json.loads(text)
    schema = VettedSchema(root, _draft_of(root), {})
    nodes = _collect(schema)
    sizes: dict[int, int | None] = {}
    for node in nodes:
        _vet_keywords(node, schema)
        _expansion(node, schema, sizes)
        # Left in, it would make jsonschema go back to its own keywords, which match with `re`.
        node.pop("$schema", None)
    return schema


def _draft_of(root: dict[str, Any]) -> Any:
    name = str(root.get("$schema", "json-schema.org/schema")).split("://")[-1].rstrip("#")
    if name not in _DRAFTS:
        raise ValueError(f'"$schema" must name draft 4, 6, 7, 2019-09 or 2020-12, not "{name[:80]}"')
    return _DRAFTS[name]


def _collect(schema: VettedSchema) -> list[dict[str, Any]]:
    """Every subschema within reach, each validated against its draft. Fills `schema.targets`."""
    nodes: dict[int, dict[str, Any]] = {}
    entries: list[Any] = [schema.root]
    while entries:
        entry = entries.pop()
        if id(entry) in nodes:
            continue
        _require_valid(entry, schema.draft)
        pending = [entry] if isinstance(entry, dict) else []
        while pending:
            node = pending.pop()
            nodes[id(node)] = node
            pending.extend(sub for sub in _subschemas(node, _IN_PLACE + _ELSEWHERE) if id(sub) not in nodes)
            if "$ref" in node:
                entries.append(_resolve(node["$ref"], schema))
    return list(nodes.values())


def _require_valid(node: Any, draft: Any) -> None:
    error = jsonschema.exceptions.best_match(draft(draft.META_SCHEMA).iter_errors(node))
    if error is not None:
        raise ValueError(f"not a valid JSON Schema at {error.json_path[:80]}: {error.message[:200]}")


def _resolve(ref: Any, schema: VettedSchema) -> Any:
    if not isinstance(ref, str) or not ref.startswith("#"):
        raise ValueError(
            f'"$ref": "{str(ref)[:80]}" points outside the schema, and nothing is fetched. '
            'Copy that schema under "$defs" and write "#/$defs/name"'
        )
    if ref not in schema.targets:
        resource = specification_with(schema.draft.META_SCHEMA["$schema"]).create_resource(schema.root)
        try:
            schema.targets[ref] = Registry().resolver_with_root(resource).lookup(ref).contents
        except (Unresolvable, AttributeError, TypeError, ValueError):
            raise ValueError(f'"$ref": "{ref[:80]}" points at nothing in the schema') from None
    return schema.targets[ref]


def _subschemas(node: dict[str, Any], keywords: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    for keyword in keywords:
        held = node.get(keyword)
        if keyword in _BY_NAME and isinstance(held, dict):
            held = list(held.values())
        yield from (sub for sub in (held if isinstance(held, list) else [held]) if isinstance(sub, dict))


def _vet_keywords(node: dict[str, Any], schema: VettedSchema) -> None:
    for keyword in ("$dynamicRef", "$recursiveRef"):
        if keyword in node:
            raise ValueError(f'"{keyword}" is not supported; write "$ref"')
    if schema.targets and node is not schema.root and not (schema.draft.ID_OF(node) or "#").startswith("#"):
        raise ValueError('an inner "$id" changes what "#" means in a "$ref"; remove it')
    for pattern in (node.get("pattern"), *(node.get("patternProperties") or ())):
        if isinstance(pattern, str):
            compile_pattern(pattern)


def _expansion(node: Any, schema: VettedSchema, sizes: dict[int, int | None]) -> int:
    """How many subschemas apply to the value that this one does. None in `sizes`: being counted."""
    if not isinstance(node, dict):
        return 1
    if id(node) not in sizes:
        sizes[id(node)] = None
        parts = [*_subschemas(node, _IN_PLACE), *([schema.targets[node["$ref"]]] if "$ref" in node else [])]
        sizes[id(node)] = 1 + sum(_expansion(part, schema, sizes) for part in parts)
    size = sizes[id(node)]
    if size is None:
        raise ValueError('a "$ref" leads back to itself without entering a property or item; break the loop')
    if size > MAX_EXPANSION:
        raise ValueError(f"the schema applies over {MAX_EXPANSION:,} subschemas to one value; simplify it")
    return size
