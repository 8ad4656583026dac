"""Partial runs: a quick look at some of the cases, or with other repeats than the farm's. None promotes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput, did_you_mean
from evalfarm_core.model.cases import Split
from evalfarm_core.model.selection import parse_condition, selector, values_of
from evalfarm_core.records import canonical_bytes
from evalfarm_gate.project.packs import StoredSplit, cases_of, store_cases
from evalfarm_gate.runs.state import Spec
from evalfarm_storage.store import Store

_VALUES_SUGGESTED = 8


def require_whole(request: RunRequest) -> None:
    """For a run that can move the pointer."""
    if request.where or request.repeats:
        raise BadInput(
            f"{request.kind} takes neither where nor repeats: a partial run can never promote. "
            "Use `evalfarm compare` for a quick look."
        )


def narrowed(spec: Spec, store: Store, request: RunRequest) -> Spec:
    """`spec.splits` stay whole, so the ledger counts a look at a part as a look at its split."""
    if not (request.where or request.repeats):
        return spec
    selections = {
        name: store.put(selection(store, name, store.get(digest, StoredSplit), request.where))
        for name, digest in spec.splits.items()
        if request.where
    }
    repeats = request.repeats or spec.repeats
    return spec.model_copy(
        update={"partial": True, "where": request.where, "selections": selections, "repeats": repeats}
    )


def selection(store: Store, name: Split, split: StoredSplit, where: Sequence[str]) -> StoredSplit:
    """The cases that match. A holdout is never narrowed, or its values could be guessed one by one."""
    if not where or name == "holdout":
        return split
    matches, families = selector(where), Counter[str]()

    def lines() -> Iterator[bytes]:
        for case in filter(matches, cases_of(store, split.parts)):
            families[split.family_of(case)] += 1
            yield canonical_bytes(case)

    parts = store_cases(store, lines())
    if not parts:
        raise BadInput(f"No {name} case has {' and '.join(where)[:300]}.{_hint(store, split, where)}")
    return split.model_copy(
        update={"cases": families.total(), "families": len(families), "parts": parts, "prints": ()}
    )


def notes(spec: Spec) -> list[str]:
    if not spec.partial:
        return []
    what = (
        f"only the cases with {' and '.join(spec.where)}" if spec.where else f"repeats set to {spec.repeats}"
    )
    return [f"This run is partial, with {what}. It is a quick look, and can never promote."]


def _hint(store: Store, split: StoredSplit, where: Sequence[str]) -> str:
    for field, value in map(parse_condition, where):
        known = Counter(each for case in cases_of(store, split.parts) for each in values_of(case, field))
        if not known:
            return f" None of them has a value for {field}."
        if value not in known:
            commonest = ", ".join(each[:60] for each, _ in known.most_common(_VALUES_SUGGESTED))
            return did_you_mean(value, known) or f" Values of {field} include: {commonest}."
    return " Each condition matches some case, but none matches them all."
