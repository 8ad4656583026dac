"""Fills in promptfoo's Nunjucks templates with Jinja, which shares their syntax.

What the two would render differently is set to Nunjucks' way here, or else fails.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, UndefinedError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evalfarm_core.io.text import MIB
from evalfarm_core.io.validation_errors import label
from evalfarm_packs.formats.json_rows import parse_json
from evalfarm_packs.importers.losses import Unusable

_MAX_CHARACTERS = 48 * MIB
_SHARED_FILTERS = ("default", "first", "join", "last", "length", "lower", "replace", "safe", "trim", "upper")
_UNREADABLE = "a template uses Nunjucks syntax or a filter that is not supported."


class _Undefined(StrictUndefined):
    """False in a condition, as in Nunjucks. Printing it would hide that something is missing."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


class _Nunjucks(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, list | str) and attribute == "length":
            return len(obj)
        if isinstance(obj, dict):
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" or not all(isinstance(each, int | float) for each in (left, right)):
            raise Unusable(_UNREADABLE)
        return super().call_binop(context, operator, left, right)


def _dump(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=(",", ": " if indent else ":"))


def as_text(value: Any) -> str:
    """As promptfoo prints a variable."""
    if isinstance(value, dict | list | bool):
        return _dump(value)
    return "" if value is None else getattr(value, "spelling", None) or str(value)


_ENVIRONMENT = _Nunjucks(undefined=_Undefined, finalize=as_text, keep_trailing_newline=True)
_ENVIRONMENT.globals.clear()
_ENVIRONMENT.filters = {name: _ENVIRONMENT.filters[name] for name in _SHARED_FILTERS}
_ENVIRONMENT.filters |= {"dump": _dump, "load": parse_json}


@lru_cache(maxsize=256)
def _compiled(text: str) -> tuple[Template, frozenset[str]]:
    try:
        return _ENVIRONMENT.from_string(text), frozenset(
            meta.find_undeclared_variables(_ENVIRONMENT.parse(text))
        )
    except Exception:  # Jinja reports some faults as Python's own SyntaxError or RecursionError.
        raise Unusable(_UNREADABLE) from None


def is_template(value: Any) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def variables_in(value: Any) -> frozenset[str]:
    """The names that a template uses, or the templates anywhere in a list or object."""
    if isinstance(value, dict | list):
        return frozenset().union(*map(variables_in, value.values() if isinstance(value, dict) else value))
    return _compiled(value)[1] if is_template(value) else frozenset()


def rendered(value: Any, variables: Mapping[str, Any]) -> Any:
    """The value with every template in it filled in."""
    if isinstance(value, dict):
        return {name: rendered(item, variables) for name, item in value.items()}
    if isinstance(value, list):
        return [rendered(item, variables) for item in value]
    if not is_template(value):
        return value
    template, names = _compiled(value)
    pieces, length = [], 0
    try:
        for piece in template.generate(variables):
            pieces.append(piece)
            if (length := length + len(piece)) > _MAX_CHARACTERS:
                raise Unusable("it is too large once its variables are filled in.")
    except Unusable:
        raise
    except Exception as error:  # A template's expressions can raise anything.
        missing = sorted(names - variables.keys())
        if missing and isinstance(error, UndefinedError | TypeError):
            raise Unusable(f'the variable "{label(missing[0])}" has no value.') from None
        raise Unusable(_UNREADABLE) from None
    return "".join(pieces)
