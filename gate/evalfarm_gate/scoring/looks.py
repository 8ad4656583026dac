"""Turns a policy's look into the parts of an order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from evalfarm_core.model.orders import Part
from evalfarm_core.records import canonical_bytes
from evalfarm_gate.policy import GatePolicy
from evalfarm_gate.project.packs import StoredSplit, cases_of, store_cases
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_storage.store import Store


class FamilySizes(Mapping[str, int]):
    """The cases in each family. Counting reads the whole split, so it waits until a policy asks."""

    def __init__(self, store: Store, split: StoredSplit) -> None:
        self._store, self._split = store, split

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return dict(Counter(map(self._split.family_of, cases_of(self._store, self._split.parts))))

    def __getitem__(self, family: str) -> int:
        return self._sizes[family]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)


def next_parts(
    store: Store, split: StoredSplit, policy: GatePolicy, report: SplitReport | None
) -> tuple[Part, ...]:
    """What to run on both arms: the first look, or the one that an undecided `report` asks for."""
    sizes = FamilySizes(store, split)
    pairs = report.pairs_wanted(sizes) if report else next(policy.test(sizes)).pairs
    if pairs is None:
        return tuple(part.model_copy(update={"repeats": policy.terms.repeats}) for part in split.parts)
    lines = defaultdict(list)
    seen: Counter[str] = Counter()
    for case in cases_of(store, split.parts):
        family = split.family_of(case)
        if family in pairs:
            wanted, size = pairs[family], sizes[family]
            if repeats := len(wanted[(seen[family] - wanted.start) % size :: size]):
                lines[repeats].append(canonical_bytes(case))
            seen[family] += 1
    return tuple(part for repeats in sorted(lines) for part in store_cases(store, lines[repeats], repeats))
