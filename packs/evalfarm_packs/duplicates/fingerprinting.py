"""Reading a pack once, and making the fingerprints of each of its splits."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfarm_core.model.cases import SPLITS, Case, Split
from evalfarm_packs.duplicates.boilerplate import Boilerplate
from evalfarm_packs.duplicates.images import IMAGE, perceptual_hash
from evalfarm_packs.duplicates.outlines import Outline, outline
from evalfarm_packs.duplicates.passages import Passages
from evalfarm_packs.duplicates.prints import KEY, PrintTable
from evalfarm_packs.duplicates.sketches import SKETCH, sketch
from evalfarm_packs.images import Images

_BATCH_WORDS = 100_000
_SPOOL_IN_MEMORY = 8 << 20


class Fingerprinted(NamedTuple):
    """A split's cases in the order of their ids, so that nothing depends on the order of rows."""

    ids: list[str]
    families: list[str]
    table: PrintTable


def fingerprint(cases: Iterable[Case], images: Images) -> dict[Split, Fingerprinted]:
    # Boilerplate is known only at the end of the pack, so hashed words wait in a file until then.
    with SpooledTemporaryFile(_SPOOL_IN_MEMORY) as spool:
        reader = _Reader(spool, images)
        for case in cases:
            reader.add(case)
        table = reader.table()
    splits = {}
    for split, members in reader.members.items():
        order = sorted(members, key=reader.ids.__getitem__)
        numbers = np.full(len(reader.ids), -1)
        numbers[order] = np.arange(len(order))
        ids, families = [reader.ids[at] for at in order], [reader.families[at] for at in order]
        splits[split] = Fingerprinted(ids, families, table.renumbered(numbers))
    return splits


class _Reader:
    def __init__(self, spool: IO[bytes], images: Images) -> None:
        self.ids: list[str] = []
        self.families: list[str] = []
        self.members: dict[Split, array[int]] = {split: array("q") for split in SPLITS}
        self._spool = spool
        self._spooled = 0
        self._hash_of = cache(lambda digest: perceptual_hash(images.get(digest)))
        self._images: list[tuple[int, NDArray[np.uint64]]] = []
        self._waiting: list[Outline] = []
        self._waiting_words = 0
        self._gists = array("Q")
        self._keys = [np.empty(0, KEY)]
        self._trimmed = [np.empty(0, KEY)]

    def add(self, case: Case) -> None:
        self.members[case.split].append(len(self.ids))
        self._images += [(len(self.ids), self._hash_of(image.digest)) for image in case.images]
        self.ids.append(case.id)
        self.families.append(case.family)
        self._waiting.append(outline(case))
        # A case takes room even when it has no words.
        self._waiting_words += len(self._waiting[-1].words) + 20
        if self._waiting_words >= _BATCH_WORDS:
            self._flush()

    def table(self) -> PrintTable:
        self._flush()
        numbers: dict[str, int] = {}
        families = np.array(
            [numbers.setdefault(name, len(numbers)) for name in self.families], dtype=np.int64
        )
        boilerplate = Boilerplate(self._batches, families, np.unique(self._gists, return_inverse=True)[1])
        sketches = [sketch(batch, view) for batch in self._batches() for view in boilerplate.views(batch)]
        parts = self._keys, self._trimmed, [np.empty(0, SKETCH), *sketches], [np.array(self._images, IMAGE)]
        return PrintTable(*map(np.concatenate, parts))

    def _flush(self) -> None:
        outlines, first = self._waiting, len(self._gists)
        self._gists.extend(each.gist for each in outlines)
        self._keys.append(_rows((each.keys for each in outlines), first))
        self._trimmed.append(_rows((each.trimmed for each in outlines), first))
        passages = Passages.of(outlines, first)
        if len(passages.words):
            passages.write(self._spool)
            self._spooled += 1
        self._waiting, self._waiting_words = [], 0

    def _batches(self) -> Iterator[Passages]:
        self._spool.seek(0)
        return (Passages.read(self._spool) for _ in range(self._spooled))


def _rows(keys: Iterable[set[int]], first: int) -> NDArray[np.void]:
    return np.array([(case, key) for case, some in enumerate(keys, first) for key in sorted(some)], dtype=KEY)
