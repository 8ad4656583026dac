"""Users' regular expressions. They run on RE2, whose time is linear in the text."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from evalfarm_core.errors import TooLarge

MAX_PATTERN_LENGTH = 4000
_MAX_MEMORY = 2 << 20
# Linear time still has the pattern's size for a factor: compiled instructions times bytes of text.
_MAX_WORK = 10**9
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|.)", re.DOTALL)


@lru_cache(maxsize=128)
def compile_pattern(pattern: str, ignore_case: bool = False) -> Any:
    """Raise ValueError, with the reason, for a pattern that RE2 does not take."""
    import re2

    if len(pattern) > MAX_PATTERN_LENGTH:
        raise ValueError(f"a pattern may have {MAX_PATTERN_LENGTH:,} characters at most; split it up")
    options = re2.Options()
    options.log_errors = False
    options.max_mem = _MAX_MEMORY
    options.never_capture = True
    options.case_sensitive = not ignore_case
    # JSON Schema and Python write \u00e9 where RE2 writes \x{00e9}.
    spelled = _ESCAPE.sub(lambda escape: rf"\x{{{escape[1]}}}" if escape[1] else escape[0], pattern)
    try:
        return re2.compile(spelled.encode(errors="replace"), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise ValueError(
            f'"{pattern[:80]}" is not an RE2 pattern ({reason[:120]}). '
            "RE2 has no lookahead, lookbehind or backreference"
        ) from None


def search(pattern: str, text: str, *, ignore_case: bool = False) -> str | None:
    """The first match anywhere in the text, which may be empty; None when there is none."""
    compiled = compile_pattern(pattern, ignore_case)
    data = text.encode(errors="replace")
    if compiled.programsize * len(data) > _MAX_WORK:
        raise TooLarge(f'The pattern "{pattern[:80]}" is too large for {len(data):,} bytes. Simplify it.')
    match = compiled.search(data)
    return None if match is None else str(match.group().decode(errors="replace"))
