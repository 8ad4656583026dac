"""The training cases that a search runs, drawn once and then used a block at a time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from evalfarm_core.model.orders import Part
from evalfarm_core.records import canonical_bytes, digest_of
from evalfarm_gate.project.packs import StoredSplit, cases_of, store_cases
from evalfarm_storage.store import Store


def draw_sample(store: Store, split: StoredSplit, size: int, seed: str) -> tuple[Part, ...]:
    """Up to `size` cases, shuffled, with the families taking turns so that each block spreads over them."""

    def shuffled(name: str) -> str:
        return digest_of(f"{seed} {name}".encode())

    families = defaultdict(list)
    for case in cases_of(store, split.parts):
        families[split.family_of(case)].append(case.id)
    turns = sorted(
        (turn, shuffled(family), case_id)
        for family, ids in families.items()
        for turn, case_id in enumerate(sorted(ids, key=shuffled))
    )
    position = {case_id: number for number, (_, _, case_id) in enumerate(turns[:size])}
    chosen = [case for case in cases_of(store, split.parts) if case.id in position]
    return store_cases(store, map(canonical_bytes, sorted(chosen, key=lambda case: position[case.id])))


def parts_at(store: Store, sample: Sequence[Part], positions: range) -> tuple[Part, ...]:
    """Positions past the sample's end start again from its beginning, so a small pack's cases repeat."""
    size = sum(part.count for part in sample)
    repeats = Counter(position % size for position in positions)
    lines, start = defaultdict(list), 0
    for part in sample:
        wanted = range(start, start + part.count)
        if any(position in repeats for position in wanted):
            for position, case in zip(wanted, cases_of(store, [part]), strict=True):
                if position in repeats:
                    lines[repeats[position]].append(canonical_bytes(case))
        start = wanted.stop
    return tuple(part for times in sorted(lines) for part in store_cases(store, lines[times], times))
