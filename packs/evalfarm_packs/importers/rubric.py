"""A rubric that every case shares, written as a criterion a line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalfarm_core.errors import BadInput
from evalfarm_core.io.text import MIB, read_text
from evalfarm_core.model.cases import MAX_CRITERIA

_BULLET = re.compile(r"(?:[-*+•–]|[0-9]{1,3}[.)])\s+(?:\[[ xX]\]\s+)?")
_LAYOUT = re.compile(r"#{1,6} .*|[-=*_ ]*")


def read_rubric(path: Path) -> list[str]:
    return rubric_lines(read_text(path, limit=MIB), str(path))


def rubric_lines(text: str, name: str) -> list[str]:
    """The criteria, without list markers. Blank lines, Markdown headings and ruled lines are no criteria."""
    lines = [line.strip() for line in text.split("\n") if not _LAYOUT.fullmatch(line.strip())]
    if not 0 < len(lines) <= MAX_CRITERIA:
        raise BadInput(f"{name} has {len(lines):,} criteria. Write from 1 to {MAX_CRITERIA}, one a line.")
    return [line[bullet.end() :] if (bullet := _BULLET.match(line)) else line for line in lines]


def with_shared(own: list[Any], shared: Sequence[str]) -> list[Any]:
    """The shared criteria are c1, c2 and so on in every case, so a case's own give way to those names."""
    criteria = [{"id": f"c{number}", "description": text} for number, text in enumerate(shared, start=1)]
    taken = [criterion["id"] for criterion in criteria]
    if any(isinstance(each, dict) and each.get("id") in taken for each in own):
        own = [each | {"id": f"own-{each.get('id')}"} if isinstance(each, dict) else each for each in own]
    return [*criteria, *own]
