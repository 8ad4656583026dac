"""Checks, before any spend, that a run's cases can fill the `{{variables}}` in its instructions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import or_

from evalfarm_core.errors import BadInput, TooLarge, did_you_mean
from evalfarm_core.model.cases import Split
from evalfarm_core.model.revisions import MAX_BASE_CHARACTERS
from evalfarm_core.model.variables import placeholders
from evalfarm_gate.project.packs import StoredPack, StoredSplit, cases_of, split_of
from evalfarm_storage.store import Store

_MOST_NAMED = 10


def unfilled_warnings(store: Store, pack: StoredPack, instructions: Iterable[str]) -> Iterator[str]:
    """If a pack has no variables at all, the braces may be there on purpose, so its run is not refused."""
    if (used := _used(instructions)) and not _splits_with_variables(store, pack):
        names = ", ".join(f"{{{{{name}}}}}" for name in list(used)[:_MOST_NAMED])
        yield (
            f'The instructions hold {names}, and no case has "vars", so the model is sent those braces as '
            'they are. To fill them, give each case "vars".'
        )


def require_filled(
    store: Store, pack: StoredPack, splits: Iterable[Split], instructions: Iterable[str]
) -> None:
    """Raises `BadInput` if the pack has variables, and a case of these splits lacks one that is used."""
    if (used := _used(instructions)) and (stored := _splits_with_variables(store, pack)):
        for name in splits:
            _require_filled(store, name, stored, used)


def _used(instructions: Iterable[str]) -> Counter[str]:
    return reduce(or_, map(placeholders, instructions), Counter())


def _splits_with_variables(store: Store, pack: StoredPack) -> dict[Split, StoredSplit]:
    """All of the pack's splits if any has a variable, and otherwise none."""
    stored = {name: split_of(store, pack, name) for name in pack.splits}
    return stored if any(split.variables for split in stored.values()) else {}


def _require_filled(
    store: Store, name: Split, splits: Mapping[Split, StoredSplit], used: Counter[str]
) -> None:
    split = splits[name]
    for variable in used:
        use = split.variables.get(variable)
        if lacking := split.cases - (use.cases if use else 0):
            unsealed = {each for key, other in splits.items() if key != "holdout" for each in other.variables}
            hint = "" if variable in unsealed else did_you_mean(variable, unsealed)
            example = "" if name == "holdout" else f', such as "{_first_lacking(store, split, variable)}"'
            raise BadInput(
                f"The instructions use {{{{{variable}}}}}, which has no value in {lacking:,} of the "
                f'{split.cases:,} {name} cases{example}.{hint} Add "{variable}" to their "vars", or take it '
                "out of the instructions.",
                code="unfilled_variable",
            )
    if sum(times * split.variables[each].longest for each, times in used.items()) > MAX_BASE_CHARACTERS:
        raise TooLarge(
            f"The {name} cases' variables can add more than {MAX_BASE_CHARACTERS:,} characters to the "
            "instructions. Shorten them, or use each fewer times."
        )


def _first_lacking(store: Store, split: StoredSplit, variable: str) -> str:
    return next(case.id for case in cases_of(store, split.parts) if variable not in case.vars)
