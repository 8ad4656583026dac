"""Makes anyone's text safe to show."""

from __future__ import annotations

import re

# Controls other than tab and line feed, direction overrides, surrogates and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text, with each character that a terminal or XML parser would act on spelled as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """As `printable`, and line feeds too, so that a name cannot pass for the next line of a report."""
    return printable(text).replace("\n", "\\n")
