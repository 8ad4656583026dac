"""Separates a case's own sentences from the boilerplate that its pack repeats."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from evalfarm_packs.duplicates.arrays import Flags, Hashes, Indices, firsts, lengths, looked_up
from evalfarm_packs.duplicates.outlines import Voice
from evalfarm_packs.duplicates.passages import Passages

# Boilerplate is in at least this many families, and in over twice as many as the case's rarest sentence.
_COMMON = 3
# A sentence of twice this many words that starts or ends as a common one does is an edit of it.
_END_WORDS = 4
_FEWEST_WORDS = 3
_FEWEST_BOILERPLATE_WORDS = 8
# If a case has fewer words of its own than this, boilerplate would outweigh a change of subject.
_MANY_WORDS = 30
_OWNER_BITS = np.uint64(24)


class Boilerplate:
    """How widely each sentence of a pack is used."""

    def __init__(self, batches: Callable[[], Iterator[Passages]], families: Indices, texts: Indices) -> None:
        """`families` and `texts` number each case's family and gist; copies of one case count once."""
        self._common, in_families = _spread(batches(), families)
        self._counts = np.minimum(in_families, looked_up(*_spread(batches(), texts), self._common))
        ends: dict[int, int] = {}
        for batch in batches() if len(self._common) else ():
            counts = self._exact(batch)
            common = (counts >= _COMMON) & (batch.sizes() >= 2 * _END_WORDS)
            for hashes in batch.ends(_END_WORDS):
                for end, count in set(zip(hashes[common].tolist(), counts[common].tolist(), strict=True)):
                    ends[end] = max(count, ends.get(end, 0))
        self._ends = np.array(sorted(ends), dtype=np.uint64)
        self._end_counts = np.array([ends[end] for end in sorted(ends)], dtype=np.int64)

    def views(self, batch: Passages) -> tuple[Flags, Flags]:
        """Two choices of sentences to compare: a case's whole conversation, and its own part.

        The whole is left out where it is mostly boilerplate, and the part where it is nearly the whole.
        """
        counts, sizes = self._counts_of(batch), batch.sizes()
        starts = np.flatnonzero(firsts(batch.cases))

        def by_case(combine: np.ufunc, values: Indices) -> Indices:
            return np.repeat(combine.reduceat(values, starts), lengths(starts, len(values)))

        # A system message is the setting, unless the rest is next to nothing or is itself what repeats.
        system, never = batch.voices == Voice.SYSTEM, np.iinfo(np.int32).max
        rarest_said = by_case(np.minimum, np.where(system, never, counts))
        whole = ~system | (by_case(np.add, sizes * ~system) < _FEWEST_WORDS)
        whole |= (rarest_said >= _COMMON) & (counts < rarest_said)

        own = whole & (counts <= 2 * by_case(np.minimum, np.where(whole, counts, never)))
        words, own_words = by_case(np.add, sizes * whole), by_case(np.add, sizes * own)
        shared = words - own_words
        shared[shared < _FEWEST_BOILERPLATE_WORDS] = 0
        whole &= (shared == 0) | (own_words >= np.maximum(shared, _MANY_WORDS))
        return whole, own & (5 * shared >= words) & (own_words >= _FEWEST_WORDS)

    def _exact(self, batch: Passages) -> Indices:
        return looked_up(self._common, self._counts, batch.sentences() >> _OWNER_BITS)

    def _counts_of(self, batch: Passages) -> Indices:
        counts = self._exact(batch)
        head, tail = (looked_up(self._ends, self._end_counts, end) for end in batch.ends(_END_WORDS))
        edited = np.where(batch.sizes() >= 2 * _END_WORDS, np.maximum(head, tail), 0)
        return np.where(counts >= _COMMON, counts, np.maximum(edited, 1))


def _spread(batches: Iterator[Passages], owners: Indices) -> tuple[Hashes, Indices]:
    """The sentences that several owners have, sorted, and how many have each."""
    uses = np.concatenate(
        [
            np.empty(0, dtype=np.uint64),
            *(
                batch.sentences() >> _OWNER_BITS << _OWNER_BITS | owners[batch.cases].astype(np.uint64)
                for batch in batches
            ),
        ]
    )
    uses.sort()
    uses = uses[firsts(uses)]
    uses >>= _OWNER_BITS
    enough = uses[_COMMON - 1 :][uses[_COMMON - 1 :] == uses[: 1 - _COMMON]]
    sentences, counts = np.unique(enough, return_counts=True)
    return sentences, counts + _COMMON - 1
