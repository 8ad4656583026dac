"""Puts a case as people write it into the form that the model takes.

Only what the model would refuse is changed, so a valid case passes through as it is.
"""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from evalfarm_core.model.cases import SPLITS
from evalfarm_packs.formats.json_rows import Spelled
from evalfarm_packs.formats.rows import name_key, read_bool

_NAMES = {"id", "family", "domain"}
_TEXTS = {"content", "description", "reference", "say", "system", "persona", "text", "pattern"}
_FLAGS = {"critical", "retry", "new_conversation", "negate", "ignore_case", "strict"}
_OPTIONAL = {"metadata", "script", "input", "messages", *_FLAGS}
# A decimal comma is taken only where it cannot be a separator of thousands.
_NUMBER = re.compile(r"[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]{1,3})?|[0-9]+,[0-9]{1,2}")
_CHOICES = {"split": SPLITS, "role": ("system", "user", "assistant")}


def normalised(case: dict[str, Any]) -> dict[str, Any]:
    case = _object(case)
    if "input" in case and "messages" not in case:
        given = _field("content", case.pop("input"))
        messages = given if isinstance(given, list) else [{"role": "user", "content": given}]
        case["messages"] = _field("messages", messages)
    return case


def _object(value: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _field(name, field)
        for name, field in value.items()
        if field is not None or name not in _OPTIONAL
    }


def _field(name: str, value: Any) -> Any:
    if name in _FLAGS:
        with suppress(ValueError):
            return read_bool(value)
    elif name == "weight" and isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value.replace(",", "."))
    elif isinstance(value, str):
        return name_key(value) if name in _CHOICES and name_key(value) in _CHOICES[name] else value
    elif isinstance(value, bool):
        return str(value).lower() if name in _TEXTS else value
    elif isinstance(value, int | float) and (name in _NAMES or name in _TEXTS):
        return value.spelling if isinstance(value, Spelled) else str(value)
    elif isinstance(value, list) and name in ("messages", "rubric", "script"):
        # A script's turn may be bare text.
        return [_object(item) if isinstance(item, dict) else _field("say", item) for item in value]
    elif isinstance(value, dict) and name == "check":
        return _object(value)
    return value
