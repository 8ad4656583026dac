"""The hashed words of a batch of cases, cut into sentences."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import IO, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from evalfarm_packs.duplicates.arrays import Hashes, Indices, firsts, lengths, mixed, run_hashes
from evalfarm_packs.duplicates.outlines import Outline
from evalfarm_packs.duplicates.words import PAUSE, STOP

# A longer run without a full stop is cut at words chosen by their hash, so copies are cut alike.
_LONGEST_SENTENCE = 80
_CUT_ONE_IN = 8


def hashed(words: Iterable[str]) -> NDArray[np.uint32]:
    return np.array([crc32(word.encode()) for word in words], dtype=np.uint32)


class Passages(NamedTuple):
    words: NDArray[np.uint32]
    starts: Indices
    """Where each sentence starts in `words`."""
    cases: Indices
    """Of each sentence: its case's place in the pack."""
    voices: Indices

    @classmethod
    def of(cls, outlines: Sequence[Outline], first_case: int) -> Passages:
        words = np.fromiter(chain.from_iterable(each.words for each in outlines), dtype=np.uint32)
        rows = [(at, *message) for at, each in enumerate(outlines, first_case) for message in each.messages]
        cases, voices, sizes = np.array(rows, dtype=np.int64).reshape(-1, 3).T
        messages = np.repeat(np.arange(len(rows)), sizes)
        stop, pause = hashed((STOP, PAUSE))
        sentences = np.cumsum(firsts(messages) | (words == stop))
        spoken = (words != stop) & (words != pause)
        words, messages, opens = words[spoken], messages[spoken], firsts(sentences[spoken])
        sizes = lengths(np.flatnonzero(opens), len(words))
        opens |= np.repeat(sizes > _LONGEST_SENTENCE, sizes) & (mixed(words) % _CUT_ONE_IN == 0)
        starts = np.flatnonzero(opens)
        return cls(words, starts, cases[messages[starts]], voices[messages[starts]])

    @classmethod
    def read(cls, file: IO[bytes]) -> Passages:
        return cls(*(np.load(file) for _ in cls._fields))

    def write(self, file: IO[bytes]) -> None:
        for array in self:
            np.save(file, np.asarray(array))

    def sizes(self) -> Indices:
        return lengths(self.starts, len(self.words))

    def sentences(self) -> Hashes:
        return run_hashes(mixed(self.words), self.starts)

    def ends(self, width: int) -> tuple[Hashes, Hashes]:
        """Hashes of each sentence's first and last words."""
        first, last = self.starts, self.starts + self.sizes() - 1
        head, tail = np.zeros(len(first), dtype=np.uint64), np.ones(len(first), dtype=np.uint64)
        for step in range(width):
            head = mixed(head + self.words[np.minimum(first + step, last)])
            tail = mixed(tail + self.words[np.maximum(last - step, first)])
        return head, tail
