"""Field types for JSON that a user writes into a case."""

from __future__ import annotations

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator

from evalfarm_core.io.validation_errors import LONE_SURROGATE
from evalfarm_core.records import canonical_json

T = TypeVar("T")


def _is_json(value: T) -> T:
    """pydantic would silently store NaN as null, and repair a broken key."""
    try:
        canonical_json(value)
    except UnicodeError:
        raise ValueError(LONE_SURROGATE) from None
    except (TypeError, ValueError):
        raise ValueError("must hold only JSON values, and no NaN") from None
    return value


def _is_safe_to_apply(schema: dict[str, Any]) -> dict[str, Any]:
    # jsonschema is slow to import, and most packs never need it.
    from evalfarm_core.matching.json_schema import vet_schema

    vet_schema(schema)
    return schema


JsonValue = Annotated[Any, AfterValidator(_is_json)]
JsonObject = Annotated[dict[str, Any], AfterValidator(_is_json)]
JsonSchema = Annotated[dict[str, Any], AfterValidator(_is_safe_to_apply)]
