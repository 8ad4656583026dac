"""Fingerprints of cases: as arrays to compare, and as they are stored."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfarm_core.errors import Damaged
from evalfarm_core.records import Stored
from evalfarm_packs.duplicates.arrays import Indices
from evalfarm_packs.duplicates.images import IMAGE
from evalfarm_packs.duplicates.sketches import SKETCH

KEY = np.dtype([("case", "<u4"), ("hash", "<u8")])


class Prints(Stored):
    """Fingerprints of some cases. They can confirm a guess at a case's text, but do not hold it.

    The last four fields are base64 of packed rows, each starting with its case's place in `ids`.
    """

    format: Literal["prints/1"] = "prints/1"
    ids: tuple[str, ...]
    families: tuple[str, ...]
    """Of each case."""
    keys: str
    trimmed: str
    sketches: str
    images: str = ""


class PrintTable(NamedTuple):
    """The fingerprints of cases that are numbered from 0."""

    keys: NDArray[np.void]
    trimmed: NDArray[np.void]
    sketches: NDArray[np.void]
    images: NDArray[np.void]

    @classmethod
    def of(cls, batches: Sequence[Prints]) -> PrintTable:
        """The cases of all the batches, numbered in order."""
        parts: list[list[NDArray[np.void]]] = [[np.empty(0, dtype)] for dtype in (KEY, KEY, SKETCH, IMAGE)]
        first = 0
        for prints in batches:
            for part, text in zip(
                parts, (prints.keys, prints.trimmed, prints.sketches, prints.images), strict=True
            ):
                rows = _unpacked(text, part[0].dtype, prints)
                rows["case"] += first
                part.append(rows)
            first += len(prints.ids)
        return cls(*map(np.concatenate, parts))

    def renumbered(self, numbers: Indices) -> PrintTable:
        """Sorted by each case's new number, and without the cases whose number is negative."""
        parts = []
        for rows in self:
            new = numbers[rows["case"]]
            kept = np.flatnonzero(new >= 0)
            kept = kept[np.argsort(new[kept], kind="stable")]
            part = rows[kept]
            part["case"] = new[kept]
            parts.append(part)
        return PrintTable(*parts)

    def only(self, cases: Indices) -> PrintTable:
        """The rows of these cases, of a sorted table. The cases keep their numbers."""
        parts = []
        for rows in self:
            starts, ends = (np.searchsorted(rows["case"], cases, side) for side in ("left", "right"))
            counts = ends - starts
            parts.append(rows[np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())])
        return PrintTable(*parts)

    def stored(self, first: int, ids: Sequence[str], families: Sequence[str]) -> Prints:
        """The cases from number `first` on, of a sorted table."""
        texts = []
        for rows in self:
            start, end = np.searchsorted(rows["case"], (first, first + len(ids)))
            part = rows[start:end].copy()
            part["case"] -= first
            texts.append(b64encode(part.tobytes()).decode())
        keys, trimmed, sketches, images = texts
        return Prints(
            ids=tuple(ids),
            families=tuple(families),
            keys=keys,
            trimmed=trimmed,
            sketches=sketches,
            images=images,
        )


def _unpacked(text: str, dtype: np.dtype[np.void], prints: Prints) -> NDArray[np.void]:
    problem = Damaged("Stored fingerprints of cases are unreadable. Run `evalfarm verify`.")
    try:
        rows = np.frombuffer(b64decode(text, validate=True), dtype).copy()
    except ValueError as error:
        raise problem from error
    if len(prints.ids) != len(prints.families) or (rows["case"] >= len(prints.ids)).any():
        raise problem
    return rows
