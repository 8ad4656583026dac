"""Small tools for lists of lists that are held as one flat array."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]


def mixed(values: NDArray[Any]) -> Hashes:
    """Each bit of a result depends on every bit of its value (the finaliser of SplitMix64)."""
    bits: Hashes = values.astype(np.uint64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def firsts(owners: NDArray[Any]) -> Flags:
    """Marks where each run of equal values begins."""
    flags = np.ones(len(owners), dtype=np.bool_)
    flags[1:] = owners[1:] != owners[:-1]
    return flags


def lengths(starts: Indices, total: int) -> Indices:
    return np.diff(starts, append=total)


def run_hashes(words: Hashes, starts: Indices) -> Hashes:
    """A hash of each run of words, in their order."""
    places = np.arange(len(words)) - np.repeat(starts, lengths(starts, len(words)))
    return np.add.reduceat(mixed(words + mixed(places + 1)), starts)


def looked_up(keys: Hashes, values: Indices, wanted: Hashes) -> Indices:
    """The value of each wanted key among sorted keys, or 0."""
    if not len(keys):
        return np.zeros(len(wanted), dtype=np.int64)
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[at] == wanted, values[at], 0)
