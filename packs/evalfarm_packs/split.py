"""Assigns whole families to the splits."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from evalfarm_core.io.validation_errors import Problems
from evalfarm_core.model.cases import SPLITS, Split
from evalfarm_packs.duplicates import survey
from evalfarm_packs.images import Images
from evalfarm_packs.pack import Pack, PackBuilder, pack_of
from evalfarm_packs.read import case_of, case_rows

Shares = Mapping[Split, Fraction]
EVEN_SHARES: Shares = dict.fromkeys(SPLITS, Fraction(1))


@dataclass(frozen=True)
class SplitResult:
    pack: Pack
    exposed: int
    """Families now in the holdout that the file had in another split."""


def split_file(path: Path, *, seed: int, shares: Shares = EVEN_SHARES, keep: bool = False) -> SplitResult:
    """The file's cases need no split yet. With `keep`, a family that has one stays in it."""
    problems, images = Problems(), Images(path.parent)
    builder = PackBuilder(str(path), problems, images)
    before: dict[str, Split] = {}
    for row in case_rows(path, str(path), problems):
        given = row.values.get("split") not in (None, "")
        if not given:
            row.values["split"] = "train"
        if not (case := case_of(row, problems, images)):
            continue
        if given and before.setdefault(case.family, case.split) != case.split:
            if keep:
                problems.add(row.place, f'split: family "{case.family}" is in two splits. Leave out --keep.')
            before[case.family] = min(before[case.family], case.split, key=SPLITS.index)
        builder.add(case.model_copy(update={"split": "train"}), row.place)
    with builder.finish() as unsplit:
        pack = assign_splits(unsplit, seed=seed, shares=shares, fixed=before if keep else {})
    sealed = {case.family for case in pack.cases("holdout")}
    return SplitResult(pack, sum(before.get(family, "holdout") != "holdout" for family in sealed))


def assign_splits(unsplit: Pack, *, seed: int, shares: Shares, fixed: Mapping[str, Split]) -> Pack:
    """`unsplit` has every case in train. Families that are copies of one another go together."""
    counts_as = survey(unsplit.cases(), unsplit.images).merged["train"]
    groups = {counts_as.get(case.family, case.family) for case in unsplit.cases()}
    chosen = {counts_as.get(family, family): split for family, split in fixed.items()}
    sizes = Counter(chosen.values())
    # Ties go to the splits that decide a promotion, which need the families most.
    open_splits = [split for split in (*SPLITS[1:], SPLITS[0]) if shares[split]]
    for group in sorted(groups - chosen.keys(), key=lambda group: _draw(seed, group)):
        chosen[group] = min(open_splits, key=lambda split: (2 * sizes[split] + 1) / shares[split])
        sizes[chosen[group]] += 1
    assigned = (
        case.model_copy(
            update={"split": fixed.get(case.family) or chosen[counts_as.get(case.family, case.family)]}
        )
        for case in unsplit.cases_as_given()
    )
    return pack_of(assigned, unsplit.images)


def _draw(seed: int, family: str) -> bytes:
    """Unlike `random`, the same in every version of Python."""
    return hashlib.sha256(f"{seed}:{family}".encode()).digest()
