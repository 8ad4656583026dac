"""Compares cases' images by a perceptual hash, which saving, compressing or scaling leaves nearly alone.

The hash is part of the recipe of "prints/1": ImageHash's pHash of 256 bits, of the image as it is seen
and as it is stored. A program that saves a copy may apply orientation and transparency, or drop them.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from evalfarm_core.model.images import ImageFile
from evalfarm_packs.duplicates.arrays import Flags, Indices, firsts
from evalfarm_packs.image_files import as_seen, as_stored

IMAGE = np.dtype([("case", "<u4"), ("hash", "<u8", (2, 4))])

# Of 256 bits. Unrelated pictures differ in about half, and a copy in a few.
_MOST_CHANGED_BITS = 52


def perceptual_hash(file: ImageFile) -> NDArray[np.uint64]:
    import imagehash

    hashes = (imagehash.phash(view(file, 512), hash_size=16).hash for view in (as_seen, as_stored))
    return np.array([np.packbits(each).view("<u8") for each in hashes])


def look_alike(ours: NDArray[np.void], theirs: NDArray[np.void]) -> Iterator[tuple[int, Indices]]:
    """For each case of ours, the cases of theirs whose images are alike.

    That is so if every image of one case is like some image of the other, so adding one changes nothing.
    Both tables are sorted by case.
    """
    if not len(ours) or not len(theirs):
        return
    starts = np.flatnonzero(firsts(theirs["case"]))
    others = theirs["case"][starts].astype(np.int64)
    seen, stored = np.ascontiguousarray(theirs["hash"].transpose(1, 2, 0))
    for rows in np.split(ours, np.flatnonzero(firsts(ours["case"]))[1:]):
        our_seen, our_stored = rows["hash"].transpose(1, 0, 2)
        # Two as-stored hashes are never compared: without transparency, any line drawing may be all black.
        alike = _near(our_seen, seen) | _near(our_seen, stored) | _near(our_stored, seen)
        if alike.any():
            ours_within = np.logical_or.reduceat(alike, starts, axis=1).all(axis=0)
            theirs_within = np.logical_and.reduceat(alike.any(axis=0), starts)
            yield int(rows["case"][0]), others[ours_within | theirs_within]


def _near(hashes: NDArray[np.uint64], words: NDArray[np.uint64]) -> Flags:
    """A row for each of `hashes`, and a column for each hash of `words`, which has a row for each word."""
    near: Flags = (
        np.bitwise_count(hashes[:, :, None] ^ words).sum(axis=1, dtype=np.int16) <= _MOST_CHANGED_BITS
    )
    return near
