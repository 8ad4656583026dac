"""`{{name}}` in instructions, filled from a case's `vars`. It is plain substitution, in one pass."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

_NAME = r"[^\W\d][\w.-]{0,63}"
_PLACEHOLDER = re.compile(rf"\{{\{{ *+({_NAME}) *+\}}\}}")


def _is_a_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise ValueError(
            "a variable's name starts with a letter or _, and has up to 64 letters, digits, _ . -"
        )
    return name


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    # A number that was read from a file remembers how it was written, so 1.50 stays 1.50.
    return getattr(value, "spelling", str(value)) if isinstance(value, int | float) else value


Variables = dict[Annotated[str, AfterValidator(_is_a_name)], Annotated[str, BeforeValidator(_as_text)]]


def placeholders(instructions: str) -> Counter[str]:
    """The names that the instructions use, and how often."""
    return Counter(_PLACEHOLDER.findall(instructions))


def filled(instructions: str, values: Mapping[str, str]) -> str:
    """A placeholder that has no value is left as it is."""
    if not values:
        return instructions
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), instructions)
