"""Compares new cases with those that a project has already run."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np

from evalfarm_packs.duplicates.matching import NONE, matches
from evalfarm_packs.duplicates.prints import Prints, PrintTable

T = TypeVar("T")

_KNOWN_AT_ONCE = 25_000


@dataclass(frozen=True)
class Collision(Generic[T]):
    case_id: str
    other_id: str
    source: T
    """What came with the other case's fingerprints."""
    kind: Literal["task", "family"]
    """"family" when only the family's name is repeated."""


def collisions(new: Iterable[Prints], known: Iterable[tuple[T, Prints]]) -> list[Collision[T]]:
    """One collision for each new case that repeats a known task or family, in the order of `new`.

    `known` is read once, a part at a time.
    """
    ids, families, table = _gathered(list(new))
    found: dict[int, Collision[T]] = {}
    for part in _parts(known):
        others = [(name, source) for source, prints in part for name in prints.ids]
        matched = matches(table, PrintTable.of([prints for _, prints in part]), len(ids))
        for case in np.flatnonzero(matched != NONE).tolist():
            if case not in found or found[case].kind == "family":
                other, source = others[matched[case]]
                found[case] = Collision(ids[case], other, source, "task")
        for source, prints in part:
            for other, family in zip(prints.ids, prints.families, strict=True):
                for case in families.pop(_folded(family), ()):
                    found.setdefault(case, Collision(ids[case], other, source, "family"))
    return [found[case] for case in sorted(found)]


def _gathered(batches: list[Prints]) -> tuple[list[str], dict[str, list[int]], PrintTable]:
    families = defaultdict(list)
    for case, family in enumerate(family for prints in batches for family in prints.families):
        families[_folded(family)].append(case)
    return [name for prints in batches for name in prints.ids], families, PrintTable.of(batches)


def _folded(family: str) -> str:
    return "".join(unicodedata.normalize("NFKC", family).casefold().split())


def _parts(known: Iterable[tuple[T, Prints]]) -> Iterator[list[tuple[T, Prints]]]:
    part, cases = [], 0
    for source, prints in known:
        part.append((source, prints))
        cases += len(prints.ids)
        if cases >= _KNOWN_AT_ONCE:
            yield part
            part, cases = [], 0
    if part:
        yield part
