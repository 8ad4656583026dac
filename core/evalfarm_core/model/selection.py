"""The fields of a case that `--where` selects by and `--by` groups by."""

from __future__ import annotations

import json
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Case

_OWN_FIELDS = ("id", "family", "domain")
_METADATA = "metadata."


def require_field(field: str) -> str:
    if field not in _OWN_FIELDS and not (field.startswith(_METADATA) and field != _METADATA):
        raise BadInput(
            f'A case has no field "{field[:80]}". Give id, family, domain or metadata.KEY, '
            f"such as {_METADATA}{field[:80].removeprefix(_METADATA) or 'level'}."
        )
    return field


def values_of(case: Case, field: str) -> list[str]:
    """As text. A list, such as of tags, gives each of its members, and a case without the field none."""
    found = getattr(case, field) if field in _OWN_FIELDS else _look_up(case.metadata, field[len(_METADATA) :])
    return list(dict.fromkeys(_as_text(member) for member in _members(found) if member is not None))


def as_conditions(given: Any) -> Any:
    """Besides a list of FIELD=VALUE, a program may give one alone, or a mapping of fields to values."""
    if isinstance(given, Mapping):
        return [f"{field}={_as_text(each)}" for field, values in given.items() for each in _members(values)]
    return [given] if isinstance(given, str) else given


def parse_condition(condition: str) -> tuple[str, str]:
    field, equals, value = condition.partition("=")
    if not equals:
        raise BadInput(f'"{condition[:80]}" is not FIELD=VALUE. An example is --where domain=geometry.')
    return require_field(field.strip()), _as_text(value)


def selector(conditions: Iterable[str]) -> Callable[[Case], bool]:
    """A case must match every field that is named, in any of the values that are given for it."""
    wanted = defaultdict(set)
    for field, value in map(parse_condition, conditions):
        wanted[field].add(value)
    return lambda case: all(values.intersection(values_of(case, field)) for field, values in wanted.items())


def _members(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _look_up(values: Any, key: str) -> Any:
    """A key with dots is a path, unless the metadata has that very key."""
    if not isinstance(values, dict):
        return None
    first, dot, rest = key.partition(".")
    return values.get(key) if key in values or not dot else _look_up(values.get(first), rest)


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    return unicodedata.normalize("NFC", text).strip()
