"""A valid set of cases, kept on disk so that its size costs little memory."""

from __future__ import annotations

import hashlib
import tempfile
import threading
import unicodedata
import weakref
from array import array
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any, Self

from evalfarm_core.errors import TooLarge
from evalfarm_core.io.text import MIB, size
from evalfarm_core.io.validation_errors import LONE_SURROGATE, Problems
from evalfarm_core.model.cases import SPLITS, Case, Split
from evalfarm_core.records import Digest, canonical_json, canonical_value
from evalfarm_packs.images import Images

MAX_CASES = 1_000_000
MAX_CASE_BYTES = MIB
MAX_PACK_BYTES = 4096 * MIB

DIGEST_RECIPE = b"pack/1"


class Spool:
    """Byte strings in a temporary file, numbered from 0. Any number of threads may read."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the spool
        self._ends = array("Q", [0])
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._file.close)

    @property
    def size(self) -> int:
        return self._ends[-1]

    def append(self, data: bytes) -> int:
        """Only before the first read."""
        self._file.write(data)
        self._ends.append(self._ends[-1] + len(data))
        return len(self._ends) - 2

    def read(self, number: int) -> bytes:
        start = self._ends[number]
        with self._lock:
            self._file.seek(start)
            return self._file.read(self._ends[number + 1] - start)


class Pack:
    """Made by `read_pack` or `pack_of`. Leaving its `with` block frees the temporary file.

    Cases come out by split (train, validation, holdout), then by id.

    `digest` is the SHA-256 of the recipe's name, a line feed, and each case's own SHA-256 in order of id.
    A case is hashed as canonical JSON with its accents composed (NFC) and its rubric sorted by id, since
    sorting a spreadsheet's rows must not make a new pack. `lines` keep the author's text and order.
    """

    def __init__(
        self,
        spool: Spool,
        order: dict[Split, array[int]],
        families: dict[Split, int],
        digest: Digest,
        images: Images,
    ) -> None:
        self._spool, self._order, self._families = spool, order, families
        self.digest, self.images = digest, images

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._spool.close()

    def count(self, split: Split | None = None) -> int:
        return sum(len(self._order[each]) for each in _chosen(split))

    def families(self, split: Split | None = None) -> int:
        return sum(self._families[each] for each in _chosen(split))

    def lines(self, split: Split | None = None) -> Iterator[bytes]:
        """Each case's canonical JSON, without a line end."""
        for each in _chosen(split):
            yield from map(self._spool.read, self._order[each])

    def cases(self, split: Split | None = None) -> Iterator[Case]:
        return map(Case.model_validate_json, self.lines(split))

    def lines_as_given(self) -> Iterator[bytes]:
        """Like `lines`, in the order of the file."""
        return map(self._spool.read, range(self.count()))

    def cases_as_given(self) -> Iterator[Case]:
        return map(Case.model_validate_json, self.lines_as_given())


def _chosen(split: Split | None) -> tuple[Split, ...]:
    return SPLITS if split is None else (split,)


class PackBuilder:
    """Takes cases one at a time, and keeps the rules that hold between them."""

    def __init__(self, name: str, problems: Problems, images: Images | None = None) -> None:
        self._name, self._problems, self._images = name, problems, images or Images()
        self._spool = Spool()
        self._numbers: dict[str, int] = {}
        self._hashes = bytearray()
        self._splits: list[Split] = []
        self._places: list[str] = []
        self._first_of_family: dict[str, int] = {}
        self._parted: set[str] = set()

    def add(self, case: Case, place: str) -> None:
        try:
            value = canonical_value(case)
            line = canonical_json(value)
        except ValueError:
            fields = [name for name, field in case if _has_surrogate(field)]
            self._problems.add(place, f"{', '.join(fields)}: {LONE_SURROGATE}")
            return
        if len(line) > MAX_CASE_BYTES:
            self._problems.add(place, f"the case is larger than the limit of {size(MAX_CASE_BYTES)}.")
        elif case.id in self._numbers:
            earlier = self._places[self._numbers[case.id]]
            self._problems.add(place, f'id: "{case.id}" is already used ({earlier}). Give each case its own.')
        else:
            self._keep(case, line, place)
            self._hashes += _case_hash(value, line)

    def _keep(self, case: Case, line: bytes, place: str) -> None:
        if len(self._numbers) == MAX_CASES or self._spool.size + len(line) >= MAX_PACK_BYTES:
            limit = f"{MAX_CASES:,} cases or {size(MAX_PACK_BYTES)}"
            self._problems.stop(place, f"the pack is past its limit of {limit}. Divide it.", TooLarge)
        number = self._numbers[case.id] = self._spool.append(line)
        self._splits.append(case.split)
        self._places.append(place.removeprefix(self._name).removeprefix(", "))
        first = self._first_of_family.setdefault(case.family, number)
        if self._splits[first] != case.split and case.family not in self._parted:
            self._parted.add(case.family)
            self._problems.add(
                place,
                f'split: family "{case.family}" is in {case.split} here and in {self._splits[first]} '
                f"({self._places[first]}). Keep a family in one split.",
            )

    def finish(self) -> Pack:
        """Raises BadInput with every problem met so far."""
        self._problems.raise_if_any()
        if not self._numbers:
            self._problems.stop(self._name, "has no cases. `evalfarm init` writes an example.")
        order = {split: array("I") for split in SPLITS}
        hasher = hashlib.sha256(DIGEST_RECIPE + b"\n")
        for case_id in sorted(self._numbers):
            number = self._numbers[case_id]
            order[self._splits[number]].append(number)
            hasher.update(self._hashes[32 * number : 32 * (number + 1)])
        family_splits = [self._splits[number] for number in self._first_of_family.values()]
        families = {split: family_splits.count(split) for split in SPLITS}
        return Pack(self._spool, order, families, "sha256:" + hasher.hexdigest(), self._images)


def _case_hash(value: dict[str, Any], line: bytes) -> bytes:
    rubric = sorted(value["rubric"], key=itemgetter("id"))
    if rubric != value["rubric"]:
        line = canonical_json(value | {"rubric": rubric})
    if not line.isascii():
        line = unicodedata.normalize("NFC", line.decode()).encode()
    return hashlib.sha256(line).digest()


def _has_surrogate(value: object) -> bool:
    if isinstance(value, str):
        return any("\ud800" <= character <= "\udfff" for character in value)
    items = value.items() if isinstance(value, dict) else value
    return isinstance(items, Iterable) and any(map(_has_surrogate, items))


def pack_of(cases: Iterable[Case], images: Images | None = None) -> Pack:
    builder = PackBuilder("The pack", Problems(), images)
    for number, case in enumerate(cases, start=1):
        builder.add(case, f"case {number}")
    return builder.finish()
