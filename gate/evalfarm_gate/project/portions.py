"""Holdouts in portions: a promotion consumes a few families that the farm draws, and the rest stay fresh."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalfarm_core.errors import BadInput, Refused
from evalfarm_core.records import Digest, canonical_bytes, digest_of
from evalfarm_gate.project import freshness
from evalfarm_gate.project.ledger import LedgerEntry, prints_of, prints_used_by
from evalfarm_gate.project.packs import StoredSplit, cases_of, store_cases
from evalfarm_storage.store import Store

if TYPE_CHECKING:
    from evalfarm_packs.duplicates import Collision, Prints


@dataclass(frozen=True)
class Supply:
    """What is left of one holdout."""

    store: Store
    holdout: Digest
    portion: int | None
    """How many families a promotion takes. None: it takes the whole holdout."""
    unspent: list[str]
    collisions: list[Collision[LedgerEntry]]
    """Cases of unspent families that the project has run all the same. Any one bars the whole holdout."""
    draws: list[LedgerEntry]
    """Every portion that the project has drawn, from any holdout."""

    @property
    def promotions_left(self) -> int:
        return 0 if self.collisions else len(self.unspent) // (self.portion or len(self.unspent))

    def require_one(self, identity: Digest | None, *, naming: bool = True) -> None:
        """Raise unless this candidate can have a holdout now. `identity` is None while it is unknown."""
        if self.collisions:
            raise freshness.refusal(self.store, self.holdout, self.collisions, naming=naming)
        if not self.promotions_left:
            total = self.store.get(self.holdout, StoredSplit).families
            needs = (
                f"a promotion draws {self.portion} ([gate] holdout_families). Add new tasks in new families."
            )
            if len(self.unspent) == total:
                raise BadInput(f"The holdout has {total:,} independent families, and {needs}")
            raise freshness.consumed(
                f"{len(self.unspent):,} of the holdout's {total:,} families are left, and {needs}"
            )
        if earlier := _drawn_from(
            self.store, self.holdout, [each for each in self.draws if each.identity == identity]
        ):
            raise freshness.consumed(
                f"This candidate had its portion of this holdout in run {earlier[0].run}. Each gets one, or "
                "it could try until it was lucky. Change the candidate, or if that run was paused or lacks "
                f"evidence, continue it: evalfarm runs resume {earlier[0].run}"
            )

    def draw(self, seed: str) -> Digest:
        """Store a portion as a split of its own. The seed is the farm's, so no client can steer the draw."""
        drawn = set(shuffled(self.unspent, seed)[: self.portion])
        store, whole = self.store, self.store.get(self.holdout, StoredSplit)
        cases = (case for case in cases_of(store, whole.parts) if whole.family_of(case) in drawn)
        parts = store_cases(store, map(canonical_bytes, cases))
        names = drawn | {copy for copy, family in whole.merged.items() if family in drawn}
        prints = (_of_families(each, names) for each in prints_of(store, self.holdout))
        portion = StoredSplit(
            cases=sum(part.count for part in parts),
            families=len(drawn),
            parts=parts,
            prints=tuple(store.put(each) for each in prints if each.ids),
            merged={copy: family for copy, family in whole.merged.items() if family in drawn},
            roles=whole.roles,
        )
        return store.put(portion)


def supply_of(
    store: Store, holdout: Digest, portion: int | None, used: Iterable[tuple[LedgerEntry, Prints]]
) -> Supply:
    """A draw passes over only what earlier draws consumed.

    If it passed over anything that the project had run, a client could remove the hard families from a
    holdout by running copies of them as training.
    """
    drawn: list[tuple[LedgerEntry, Prints]] = []

    def not_drawn() -> Iterator[tuple[LedgerEntry, Prints]]:
        for entry, prints in used:
            if portion and entry.portion_of:
                drawn.append((entry, prints))
            else:
                yield entry, prints

    found = freshness.overlap(store, holdout, not_drawn())
    by_draws = freshness.overlap(store, holdout, drawn)
    family_of = _families_by_case(store, holdout)
    # A draw from another holdout that shares only a family's name consumed none of its tasks.
    spent = {
        family_of[each.case_id]
        for each in by_draws
        if each.kind == "task" or each.source.portion_of == holdout
    }
    collisions = {each.case_id: each for each in (*by_draws, *found) if family_of[each.case_id] not in spent}
    draws = list({entry.run: entry for entry, _ in drawn}.values())
    unspent = sorted(set(family_of.values()) - spent)
    return Supply(store, holdout, portion, unspent, list(collisions.values()), draws)


def candidates_seen(store: Store, holdout: Digest, known: Sequence[LedgerEntry]) -> int:
    """How many portions have been drawn from this holdout."""
    return len(
        _drawn_from(store, holdout, [each for each in known if each.use == "holdout" and each.portion_of])
    )


def _drawn_from(store: Store, holdout: Digest, draws: Sequence[LedgerEntry]) -> list[LedgerEntry]:
    """Adding or dropping families makes a new split, but not a new holdout."""
    return freshness.versions_of(store, holdout, draws, least_shared=1)


def shuffled(families: Iterable[str], seed: str) -> list[str]:
    return sorted(families, key=lambda family: digest_of(f"{seed}/{family}".encode()))


def audit(store: Store, entries: Iterable[LedgerEntry], sizes: Mapping[str, int | None]) -> Iterator[str]:
    """Draws each portion again. `sizes` has the number of families that each run was to draw."""
    drawn: list[tuple[LedgerEntry, Prints]] = []
    for entry in entries:
        if entry.use != "holdout":
            continue
        if size := sizes.get(entry.run):
            supply = supply_of(store, entry.portion_of or entry.split, size, drawn)
            try:
                supply.require_one(entry.identity)
            except (BadInput, Refused):
                yield f"run {entry.run} had a portion that it should have been refused"
            else:
                if not entry.portion_of or supply.draw(entry.run) != entry.split:
                    yield f"the portion of run {entry.run} is not the one that the farm draws"
        if entry.portion_of:
            drawn += prints_used_by(store, [entry])


def _families_by_case(store: Store, digest: Digest) -> dict[str, str]:
    merged = store.get(digest, StoredSplit).merged
    return {
        case: merged.get(family, family)
        for prints in prints_of(store, digest)
        for case, family in zip(prints.ids, prints.families, strict=True)
    }


def _of_families(prints: Prints, families: Collection[str]) -> Prints:
    """The fingerprints that the cases have in their pack. Made afresh, they would miss its boilerplate."""
    import numpy as np

    from evalfarm_packs.duplicates.prints import PrintTable

    kept = [case for case, family in enumerate(prints.families) if family in families]
    numbers = np.full(len(prints.ids), -1, dtype=np.int64)
    numbers[kept] = range(len(kept))
    table = PrintTable.of([prints]).renumbered(numbers)
    return table.stored(0, [prints.ids[case] for case in kept], [prints.families[case] for case in kept])
