"""Finding, for each case of one table, a case of another that is the same task."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfarm_packs.duplicates.arrays import Flags, Indices
from evalfarm_packs.duplicates.images import look_alike
from evalfarm_packs.duplicates.prints import PrintTable
from evalfarm_packs.duplicates.sketches import LEARNER_BYTES, SHORT, TEXT_BYTES

NONE = -1

# Sketches are compared only if they agree on a whole band, and only with a few of those that do. That
# keeps the work linear: a crowded band holds either copies, of which any will do, or shared wording,
# and then a copy still shares another band.
_BAND_BYTES = 4
_TRIES = 4
_ROWS_AT_ONCE = 20_000

# The share of two sketches that must agree falls as the shorter text grows.
_SHARE_BY_WEIGHT = np.interp(np.arange(256), (SHORT, 32), (0.88, 0.68))
_BYTES_BY_WEIGHT = np.ceil(_SHARE_BY_WEIGHT * TEXT_BYTES - 1e-6)
_LEARNER_BYTES = LEARNER_BYTES // 4


def matches(asked: PrintTable, among: PrintTable, count: int, groups: Indices | None = None) -> Indices:
    """For each of the `count` cases asked about, the number of a match, or NONE.

    With `groups`, the two tables are one, and cases of the same group are passed over.
    Cases with the same text are different tasks only if both have images, and those really differ.
    """
    found = np.full(count, NONE, dtype=np.int64)
    if not len(asked.images) or not len(among.images):
        _match_texts(asked, among, found, groups)
        return found
    _match_texts(_without_images(asked), among, found, groups)
    _match_texts(asked, _without_images(among), found, groups)
    # Many cases may ask the same question of different pictures, so the pictures are compared first.
    alike: defaultdict[bytes, list[int]] = defaultdict(list)
    for case, others in look_alike(asked.images, among.images):
        if found[case] == NONE and (
            len(others) if groups is None else (groups[others] != groups[case]).any()
        ):
            alike[others.tobytes()].append(case)
    for packed, cases in alike.items():
        _match_texts(asked.only(np.array(cases)), among.only(np.frombuffer(packed, np.int64)), found, groups)
    return found


def _without_images(table: PrintTable) -> PrintTable:
    return table.only(np.setdiff1d(table.keys["case"], table.images["case"]).astype(np.int64))


def _match_texts(asked: PrintTable, among: PrintTable, found: Indices, groups: Indices | None) -> None:
    """Fills in `found` for the cases that have no match yet."""

    def open_pairs(cases: NDArray[Any], others: NDArray[Any]) -> Flags:
        unmatched: Flags = found[cases] == NONE
        return unmatched if groups is None else unmatched & (groups[cases] != groups[others])

    # Two trimmed cases are never compared: what was trimmed from both may be their questions.
    for ours, theirs in ((asked.keys, among.keys), (asked.trimmed, among.keys), (asked.keys, among.trimmed)):
        for left, right in _equal(ours["hash"], theirs["hash"]):
            cases, others = ours["case"][left], theirs["case"][right]
            _record(found, cases, others, open_pairs(cases, others))

    ours, theirs = asked.sketches, among.sketches
    for band in range(0, TEXT_BYTES, _BAND_BYTES):
        for left, right in _equal(_band(ours, band), _band(theirs, band)):
            cases, others = ours["case"][left], theirs["case"][right]
            near = open_pairs(cases, others)
            near[near] = _near(ours[left[near]], theirs[right[near]])
            _record(found, cases, others, near)


def _record(found: Indices, cases: NDArray[Any], others: NDArray[Any], chosen: Flags) -> None:
    # numpy does not promise which of two writes to one place wins.
    cases, first = np.unique(cases[chosen], return_index=True)
    found[cases] = others[chosen][first]


def _band(sketches: NDArray[np.void], start: int) -> NDArray[np.uint32]:
    return np.ascontiguousarray(sketches["text"][:, start : start + _BAND_BYTES]).view("<u4").ravel()


def _equal(ours: NDArray[Any], theirs: NDArray[Any]) -> Iterator[tuple[Indices, Indices]]:
    """Places of equal values in the two arrays: the first few of theirs for each of ours."""
    order = np.argsort(theirs, kind="stable")
    theirs = theirs[order]
    for start in range(0, len(ours), _ROWS_AT_ONCE):
        left = np.arange(start, min(start + _ROWS_AT_ONCE, len(ours)))
        at = np.searchsorted(theirs, ours[left])
        for _ in range(_TRIES):
            equal = at < len(theirs)
            equal[equal] = theirs[at[equal]] == ours[left[equal]]
            left, at = left[equal], at[equal]
            if not len(left):
                break
            yield left, order[at]
            at = at + 1


def _near(ours: NDArray[np.void], theirs: NDArray[np.void]) -> Flags:
    needed = _BYTES_BY_WEIGHT[np.minimum(ours["weight"], theirs["weight"])]
    near: Flags = (ours["text"] == theirs["text"]).sum(axis=1) >= needed
    near &= (ours["learner"] == theirs["learner"]).sum(axis=1) >= _LEARNER_BYTES
    return near
