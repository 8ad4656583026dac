"""Compares a pack's cases with one another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import SPLITS, Case, Split
from evalfarm_packs.duplicates.fingerprinting import Fingerprinted, fingerprint
from evalfarm_packs.duplicates.matching import NONE, matches
from evalfarm_packs.duplicates.prints import Prints
from evalfarm_packs.images import Images

_CASES_IN_PRINTS = 2000
_MOST_NAMED = 50
_MOST_WARNED = 10


@dataclass(frozen=True)
class Survey:
    merged: dict[Split, dict[str, str]]
    """For every split, each family that shares a task with another, and the family it counts as."""
    warnings: list[str]
    """They give ids and family names, never text."""
    _splits: dict[Split, Fingerprinted] = field(repr=False, compare=False)

    def prints(self, split: Split) -> Iterator[Prints]:
        ids, families, table = self._splits[split]
        for first in range(0, len(ids), _CASES_IN_PRINTS):
            part = slice(first, first + _CASES_IN_PRINTS)
            yield table.stored(first, ids[part], families[part])


def survey(cases: Iterable[Case], images: Images | None = None) -> Survey:
    """Read the cases once. Raise BadInput if two splits share a task.

    One shared task is enough to join two families, directly or through others. Under any laxer rule,
    a winning case could be copied into many families, padded with ties, and win in each.
    """
    splits = fingerprint(cases, images or Images())
    _refuse_shared_tasks(splits)
    merged, warnings = {}, []
    for split, fingerprinted in splits.items():
        merged[split], links = _merge(fingerprinted)
        warnings += [
            f'In {split}, families "{one}" and "{other}" count as one: '
            f'cases "{case}" and "{copy}" are the same task.'
            for one, other, case, copy in links[:_MOST_WARNED]
        ]
        if len(links) > _MOST_WARNED:
            total = len(set(fingerprinted.families))
            warnings.append(f"In {split}, {total:,} families count as {total - len(links):,} in all.")
    return Survey(merged, warnings, splits)


def _refuse_shared_tasks(splits: dict[Split, Fingerprinted]) -> None:
    named: list[str] = []
    total = 0
    for place, split in enumerate(SPLITS):
        ids, _, table = splits[split]
        unseen = np.ones(len(ids), dtype=np.bool_)
        for earlier in SPLITS[:place]:
            found = matches(table, splits[earlier].table, len(ids))
            repeats = np.flatnonzero(unseen & (found != NONE))
            unseen[repeats] = False
            total += len(repeats)
            named += [
                f'"{ids[case]}" ({split}) repeats "{splits[earlier].ids[found[case]]}" ({earlier})'
                for case in repeats[: _MOST_NAMED - len(named)]
            ]
    if total:
        count = "1 case is" if total == 1 else f"{total:,} cases are"
        more = f"; and {total - len(named):,} more" if total > len(named) else ""
        raise BadInput(
            f"{count} the same task as a case in another split: {'; '.join(named)}{more}. "
            "Drop one case of each pair, or move its family to the other's split. "
            "Changing numbers, names or a few words, or adding an image, does not make a new task."
        )


def _merge(split: Fingerprinted) -> tuple[dict[str, str], list[tuple[str, str, str, str]]]:
    """Each joined family's first name in sort order, and the two families and cases of each join."""
    ids, families, table = split
    names = sorted(set(families))
    numbers = {name: number for number, name in enumerate(names)}
    groups = [numbers[name] for name in families]
    parents = list(range(len(names)))

    def root(family: int) -> int:
        while parents[family] != family:
            parents[family] = parents[parents[family]]
            family = parents[family]
        return family

    links: list[tuple[str, str, str, str]] = []
    # A case gives one match a round, which may hide another; so look again beyond what is now joined.
    while True:
        joined = len(links)
        found = matches(table, table, len(ids), np.array([root(group) for group in groups], dtype=np.int64))
        for case in np.flatnonzero(found != NONE).tolist():
            copy = int(found[case])
            low, high = sorted((root(groups[case]), root(groups[copy])))
            if low != high:
                parents[high] = low
                links.append((families[case], families[copy], ids[case], ids[copy]))
        if len(links) == joined:
            return {name: names[root(at)] for at, name in enumerate(names) if root(at) != at}, links
