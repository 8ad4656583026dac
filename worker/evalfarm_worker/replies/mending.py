"""Reads an object that is nearly JSON, where what was meant is in no doubt.

Only spelling is mended: stray backslashes, raw line breaks and quotes inside strings, single quotes,
trailing commas, and Python's True and False. Nothing is added or closed, so a cut-off object stays
unreadable. A string that is ended in the wrong place leaves a syntax error, never another verdict.
"""

from __future__ import annotations

import re

# A quote ends its string only if the object's own punctuation comes next.
_AFTER_A_STRING = r"""\s*+(?:[:}\]]|,\s*+["'{\[}\]])"""
_TOKEN = re.compile(
    rf"""(?P<quote>["'])(?P<text>(?:\\.|(?!(?P=quote){_AFTER_A_STRING}).)*+)(?P=quote)?"""
    r"|(?P<opens>[{\[])|(?P<closes>[}\]])|,(?=\s*+[}\]])|(?P<boolean>True|False)",
    re.DOTALL,
)
# Nobody means a backspace or a form feed: \beta and \frac are LaTeX.
_IN_A_STRING = re.compile(r"""(?P<escape>\\(?:["\\/nrt]|u[0-9a-fA-F]{4}))|\\'|["\\]""")
_SPELLINGS = {"\\'": "'", '"': '\\"', "\\": "\\\\"}


def mended(text: str, start: int) -> tuple[str, int] | None:
    """The object that opens at `start`, respelled, and where it ends. None if it never closes."""
    pieces, position, depth = [], start, 0
    for token in _TOKEN.finditer(text, start):
        pieces += [text[position : token.start()], _respelled(token)]
        position = token.end()
        depth += bool(token["opens"]) - bool(token["closes"])
        if not depth:
            return "".join(pieces), position
    return None


def _respelled(token: re.Match[str]) -> str:
    if token["quote"]:
        inner = _IN_A_STRING.sub(lambda found: found["escape"] or _SPELLINGS[found[0]], token["text"])
        return f'"{inner}"'
    return "" if token[0] == "," else token[0].lower()
