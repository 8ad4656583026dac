"""Marks up a user's or a model's text for reading. Every character stays, and none becomes markup."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from markupsafe import Markup, escape

from evalfarm_core.io.escape import printable

_FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})")
# Bars and boxes, a table's row, columns set apart by spaces, or an indented line that is no item of a list.
_LAID_OUT = re.compile(r"[─-▟■□▰▱]|^\s*\||[^\s.?!](?: {3,}|\t)\S|^(?: {4}|\t)\s*+(?![-*•]\s|\d+[.)]\s)\S")
_MAY_BE_CODE = re.compile(r"[`~|\t─-▟■□▰▱]|   ")
_WIDEST_LAYOUT = 160
_INLINE_CODE = re.compile(r"(`[^`\n]+`)")


def prose(text: str, most: int | None = None, find: str = "") -> Markup:
    """Code runs left to right and keeps its columns. Any `find` is picked out, in either case."""
    shown = printable(text[:most].replace("\r\n", "\n"))
    if not find and len(text) <= (most or len(text)) and not _MAY_BE_CODE.search(shown):
        return escape(shown)
    wanted = re.compile(f"({re.escape(find.strip())})", re.IGNORECASE) if find.strip() else None

    def marked(piece: str) -> Markup:
        return _alternate(wanted.split(piece), "<mark>%s</mark>") if wanted else escape(piece)

    pieces = []
    for kind, lines in groupby(_kinds(shown), lambda each: each[0]):
        block = "".join(line for _, line in lines)
        if kind:
            pieces.append(Markup('<span class="%s">%s</span>') % (kind, marked(block)))
        else:
            pieces.append(_alternate([marked(each) for each in _INLINE_CODE.split(block)], "<code>%s</code>"))
    if most and len(text) > most:
        more = f"{len(text) - most:,}"
        pieces.append(Markup('<span class="muted"> [%s more characters are in the export]</span>') % more)
    return Markup().join(pieces)


def _kinds(text: str) -> Iterator[tuple[str, str]]:
    fence = ""
    for line in text.splitlines(keepends=True):
        found = _FENCE.match(line)
        if fence or found:
            yield "fenced", line
            if found and not fence:
                fence = found[1]
            elif found and found[1].startswith(fence) and line.strip() == found[1]:
                fence = ""
        else:
            yield "laid-out" if len(line) <= _WIDEST_LAYOUT and _LAID_OUT.search(line) else "", line


def _alternate(pieces: list[str] | list[Markup], around: str) -> Markup:
    """Every second piece goes inside `around`, as the captures of a split do."""
    return Markup().join(Markup(around) % piece if odd % 2 else piece for odd, piece in enumerate(pieces))
