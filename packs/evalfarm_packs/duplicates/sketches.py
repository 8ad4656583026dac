"""MinHash sketches of pairs of neighbouring words. One byte is kept of each, so no word can be recovered."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from evalfarm_packs.duplicates import lexicon
from evalfarm_packs.duplicates.arrays import Flags, Hashes, Indices, firsts, lengths, mixed, run_hashes
from evalfarm_packs.duplicates.outlines import Voice
from evalfarm_packs.duplicates.passages import Passages, hashed

TEXT_BYTES = 64
LEARNER_BYTES = 16
SKETCH = np.dtype(
    [("case", "<u4"), ("weight", "u1"), ("text", "u1", TEXT_BYTES), ("learner", "u1", LEARNER_BYTES)]
)
"""`weight` counts the words that carry meaning, up to 255; `learner` covers the user's messages alone."""

# In fewer words of meaning than this, any one of them may be the subject, so all must agree.
SHORT = 12

_MULTIPLIERS = (mixed(np.arange(1, TEXT_BYTES + 1)) >> np.uint64(32)).astype(np.uint32) | np.uint32(1)
_WEIGHTLESS = hashed(lexicon.GRAMMAR | set("#@+/=<>^%×÷−"))
# Two characters of Chinese or Japanese make about one word.
_HALF_WEIGHT = hashed(map(chr, [*range(0x0E00, 0x0F00), *range(0x3040, 0x3100), *range(0x4E00, 0xA000)]))


def sketch(batch: Passages, chosen: Flags) -> NDArray[np.void]:
    """One row for each case that has a chosen sentence."""
    sizes = batch.sizes()[chosen]
    raw = batch.words[np.repeat(chosen, batch.sizes())]
    cases = np.repeat(batch.cases[chosen], sizes)
    starts = np.flatnonzero(firsts(cases))
    rows = np.zeros(len(starts), dtype=SKETCH)
    if not len(rows):
        return rows
    halves = 2 * ~np.isin(raw, _WEIGHTLESS) - np.isin(raw, _HALF_WEIGHT)
    rows["case"] = cases[starts]
    rows["weight"] = np.clip(np.add.reduceat(halves, starts) // 2, 0, 255)

    words = mixed(raw)
    short = np.repeat(rows["weight"] < SHORT, lengths(starts, len(words)))
    entire = np.repeat(run_hashes(words, starts), lengths(starts, len(words)))
    rows["text"] = _minima(np.where(short, entire, _pairs(words, starts)), starts, TEXT_BYTES)

    learner = np.repeat(batch.voices[chosen] == Voice.LEARNER, sizes)
    if learner.any():
        starts = np.flatnonzero(firsts(cases[learner]))
        at = np.searchsorted(rows["case"], cases[learner][starts])
        rows["learner"][at] = _minima(_pairs(words[learner], starts), starts, LEARNER_BYTES)
    return rows


def _pairs(words: Hashes, starts: Indices) -> Hashes:
    before = np.roll(words, 1)
    before[starts] = 0
    return mixed(before * np.uint64(3) + words)


def _minima(shingles: Hashes, starts: Indices, count: int) -> NDArray[np.uint8]:
    values = (shingles >> np.uint64(32)).astype(np.uint32)
    least = np.stack(
        [np.minimum.reduceat(values * factor, starts) for factor in _MULTIPLIERS[:count]], axis=1
    )
    return (mixed(least) >> np.uint64(56)).astype(np.uint8)
