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
_LAYOUT = re.compile(r"#{1,6} .*|[-=*_ ]*|[*_]*(?:rubric|criteria)[:*_]*", re.IGNORECASE)


def read_rubric(path: Path) -> list[str]:
    return rubric_lines(read_text(path, limit=MIB), str(path))


def rubric_lines(text: str, name: str) -> list[str]:
    """The criteria, without list markers. Blank lines, headings and ruled lines are no criteria."""
    criteria: list[list[str]] = []
    item_margin = None
    for number, line in enumerate(text.split("\n"), start=1):
        words, margin = line.strip(), len(line) - len(line.lstrip())
        if _LAYOUT.fullmatch(words):
            item_margin = None
        elif bullet := _BULLET.match(words):
            if criteria and criteria[-1][-1].endswith(":"):
                # Under "The reply must not:", an item means the opposite of what it says alone.
                raise BadInput(
                    f"{name}, line {number}: this list continues the line above, and each criterion is "
                    "judged alone. Write each as a whole sentence, and remove that line or start it with #."
                )
            criteria.append([words[bullet.end() :]])
            item_margin = margin
        elif item_margin is not None and margin > item_margin:
            criteria[-1].append(words)
        else:
            criteria.append([words])
            item_margin = None
    if not 0 < len(criteria) <= MAX_CRITERIA:
        raise BadInput(f"{name} has {len(criteria):,} criteria. Write from 1 to {MAX_CRITERIA}, one a line.")
    return [" ".join(lines) for lines in criteria]


def with_shared(own: list[Any], shared: Sequence[str]) -> list[Any]:
    """The shared criteria are c1, c2 and so on in every case, so a case's own give way to those names."""
    criteria = [{"id": f"c{number}", "description": text} for number, text in enumerate(shared, start=1)]
    taken = [criterion["id"] for criterion in criteria]
    if any(isinstance(each, dict) and each.get("id") in taken for each in own):
        own = [each | {"id": f"own-{each.get('id')}"} if isinstance(each, dict) else each for each in own]
    return [*criteria, *own]
