"""What a key may look like. Every backend follows the same rule, so a store can be copied between them."""

from __future__ import annotations

import re

from evalfarm_core.errors import BadInput

# Printable ASCII without a backslash. A leading dot is left to the backends, which also rules out `..`.
_PART = r"(?!\.)[ -.0-\[\]-~]{1,255}"
_KEY = re.compile(f"{_PART}(?:/{_PART})*")
_LONGEST_KEY = 768


def is_key(text: str) -> bool:
    return len(text) <= _LONGEST_KEY and _KEY.fullmatch(text) is not None


def check_key(key: str) -> None:
    if not is_key(key):
        raise BadInput(
            f"{key[:80]!a} cannot name anything in the store. Use printable ASCII without a backslash, "
            "in parts of 1 to 255 characters that do not start with a dot."
        )


def check_prefix(prefix: str) -> None:
    if prefix and not prefix.endswith("/"):
        raise ValueError("A prefix is empty or ends with a slash.")
    if prefix:
        check_key(prefix[:-1])
