"""The difference between two revisions, with the words that changed picked out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from evalfarm_core.model.revisions import Revision
from evalfarm_core.records import Digest
from evalfarm_gate.project.revision_view import difference_of
from evalfarm_storage.store import Store

MOST_LINES = 1_000
# Matching words takes time with the square of their number.
_MOST_WORDS = 1_500
_ALIKE = 0.5
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))?")
_WORD = re.compile(r"\s*\S+|\s+")


class DiffLine(NamedTuple):
    sign: str
    """One of +, - and a space; or @ where unchanged lines are left out."""
    pieces: tuple[tuple[str, bool], ...]
    """Each run of text, and whether it is what changed."""
    unchanged: int = 0
    """For @: how many."""


class Diff(NamedTuple):
    old: Digest
    new: Digest
    lines: tuple[DiffLine, ...]
    added: int
    removed: int
    left_out: int


def diff_of(store: Store, old: Digest, new: Digest) -> Diff:
    before = store.get(old, Revision)
    length = before.instructions.count("\n") + 1 + bool(before.model)
    lines = list(_with_gaps(difference_of(store, old, new)[2:], length))  # Past the two names.
    shown: list[DiffLine] = []
    for changed, group in groupby(lines[:MOST_LINES], lambda line: line.sign in "+-"):
        block = list(group)
        shown += _changed(block) if changed else block
    signs = [line.sign for line in lines]
    return Diff(old, new, tuple(shown), signs.count("+"), signs.count("-"), len(lines) - len(shown))


def _with_gaps(unified: list[str], length: int) -> Iterator[DiffLine]:
    """Says how many of the old text's lines are left out before, between and after the hunks."""
    passed = 0
    for line in unified:
        if hunk := _HUNK.match(line):
            start = int(hunk[1]) - 1
            if start > passed:
                yield DiffLine("@", (), start - passed)
            passed = start + int(hunk[2] or 1)
        else:
            yield DiffLine(line[0], ((line[1:], False),))
    if unified and length > passed:
        yield DiffLine("@", (), length - passed)


def _changed(block: list[DiffLine]) -> Iterator[DiffLine]:
    removed, added = ([line for line in block if line.sign == sign] for sign in "-+")
    for number in range(min(len(removed), len(added))):
        removed[number], added[number] = _marked(removed[number], added[number])
    yield from removed
    yield from added


def _marked(old: DiffLine, new: DiffLine) -> tuple[DiffLine, DiffLine]:
    before, after = (_WORD.findall(line.pieces[0][0]) for line in (old, new))
    if max(len(before), len(after)) > _MOST_WORDS:
        return old, new
    matcher = SequenceMatcher(None, before, after)
    if matcher.ratio() < _ALIKE:
        return old, new
    steps = matcher.get_opcodes()
    return (
        DiffLine("-", tuple(("".join(before[i:j]), how != "equal") for how, i, j, _, _ in steps if i < j)),
        DiffLine("+", tuple(("".join(after[i:j]), how != "equal") for how, _, _, i, j in steps if i < j)),
    )
