"""Compares cases' images by a perceptual hash, which saving, compressing or scaling leaves nearly alone.

The hash is part of the recipe of "prints/1": ImageHash's pHash of 256 bits, of the image as it is seen.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from evalfarm_core.model.images import ImageFile
from evalfarm_packs.duplicates.arrays import Indices, firsts
from evalfarm_packs.image_files import as_seen

IMAGE = np.dtype([("case", "<u4"), ("hash", "<u8", (4,))])

# Of 256 bits. Unrelated pictures differ in about half, and a copy in a few.
_MOST_CHANGED_BITS = 52


def perceptual_hash(file: ImageFile) -> NDArray[np.uint64]:
    import imagehash

    return np.packbits(imagehash.phash(as_seen(file, 512), hash_size=16).hash).view("<u8")


def look_alike(ours: NDArray[np.void], theirs: NDArray[np.void]) -> Iterator[tuple[int, Indices]]:
    """Each of our cases, with their cases from which its images do not really differ.

    That is so if every image of one case is like some image of the other, so adding one changes nothing.
    Both tables are sorted by case.
    """
    if not len(ours) or not len(theirs):
        return
    starts = np.flatnonzero(firsts(theirs["case"]))
    others = theirs["case"][starts].astype(np.int64)
    words = np.ascontiguousarray(theirs["hash"].T)
    for rows in np.split(ours, np.flatnonzero(firsts(ours["case"]))[1:]):
        alike = (
            np.bitwise_count(rows["hash"][:, :, None] ^ words).sum(axis=1, dtype=np.int16)
            <= _MOST_CHANGED_BITS
        )
        if alike.any():
            ours_within = np.logical_or.reduceat(alike, starts, axis=1).all(axis=0)
            theirs_within = np.logical_and.reduceat(alike.any(axis=0), starts)
            yield int(rows["case"][0]), others[ours_within | theirs_within]
