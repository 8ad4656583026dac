"""What a run's page and its HTML export both show."""

from __future__ import annotations

from threading import Condition, Lock
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from evalfarm_core.api.runs import RunDocument, SplitDocument
from evalfarm_core.api.scores import Slice
from evalfarm_core.model.cases import Split
from evalfarm_core.model.orders import CaseChunk
from evalfarm_core.model.selection import require_field
from evalfarm_gate.exports.reader import ScoredReader, StageDraws, read_split
from evalfarm_gate.exports.worst import worst_draws
from evalfarm_gate.pages.diffs import diff_of
from evalfarm_gate.pages.plots import GainPlot, gain_plot
from evalfarm_gate.pages.search import search_plot
from evalfarm_gate.pages.side_by_side import side_by_side
from evalfarm_gate.project.packs import find_pack, registrations
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.families import Families
from evalfarm_gate.scoring.slices import slices_of
from evalfarm_storage.store import Store

_FIELDS_OFFERED = 8


class Detail(NamedTuple):
    """What a split's card shows besides its document. A sealed or pruned split has only the plot."""

    plot: GainPlot | None
    flipped: int = 0
    stages: tuple[StageDraws, ...] = ()
    fields: tuple[str, ...] = ()
    """Those that it offers to slice by."""
    slices: tuple[list[Slice], int] | None = None
    """With the number that are left out."""


def verdict_of(run: Run, document: RunDocument, by: str = "") -> dict[str, Any]:
    store, old, new = run.project.store, document.incumbent, document.candidate
    tried = document.kind == "try" and document.splits and not document.pruned_at
    stages = run.state.stages
    return {
        "run": document,
        "by": by and require_field(by),
        "details": {name: _detail(run, name, split, by) for name, split in document.splits.items()},
        "worst": list(map(side_by_side, worst_draws(read_split(run, "train"), 5))) if tried else [],
        "models": {role: _names(run, role) for role in run.spec.models},
        "pack_name": pack_names(store).get(document.pack),
        "diff": diff_of(store, old, new) if old and new and old != new else None,
        "search_plot": search_plot(document.search) if document.search else None,
        "open_stage": (stages[-1].split, len(stages) - 1)
        if stages and not stages[-1].report
        else (None, None),
    }


def pack_names(store: Store) -> dict[str, str]:
    return {each.digest: each.name for each in registrations(store)}


def whole_commands(run: Run, document: RunDocument) -> dict[str, str]:
    """The shared sentences only name these commands, or leave a cap to the reader."""
    resume, caps, usage = f"evalfarm runs resume {run.id}", document.caps, document.usage
    calls, cost = 2 * max(caps.max_calls or 1, usage.calls), 2 * max(caps.max_cost or 0.01, usage.cost or 0)
    whole = {
        "evalfarm judge sample": f"evalfarm judge sample {run.id} --output labels-{run.id}.xlsx",
        f"{resume} --max-calls HIGHER": f"{resume} --max-calls {calls}",
        f"{resume} --max-cost HIGHER": f"{resume} --max-cost {cost:g}",
    }
    if document.status == "accepted" and not document.activated:
        has_holdout = "holdout" in find_pack(run.project.store, document.pack).splits
        whole["evalfarm promote"] = f"evalfarm promote --from {run.id}" + " --cases PACK" * (not has_holdout)
    return whole


def _detail(run: Run, name: Split, split: SplitDocument, by: str) -> Detail:
    reader = None if split.sealed or run.state.pruned else read_split(run, name)
    if not isinstance(reader, ScoredReader):
        return Detail(gain_plot(split, Families(run.project.store, None)))
    has_scores = not reader.report.invalid
    return Detail(
        gain_plot(split, reader.episodes.families()),
        reader.count(flipped=True),
        tuple(reader.stages()),
        _fields(reader) if has_scores else (),
        _slices(reader, by) if has_scores and by else None,
    )


@cached(LRUCache(256), key=lambda reader: reader.key, lock=Lock())
def _fields(reader: ScoredReader) -> tuple[str, ...]:
    """Only the first cases are read. The address takes any other field."""
    cases = reader.run.project.store.get(reader.episodes.order.parts[0].source, CaseChunk).cases
    keys = sorted({f"metadata.{key}" for case in cases for key in case.metadata if key})
    return ("family", *["domain"] * any(case.domain for case in cases), *keys)[:_FIELDS_OFFERED]


@cached(LRUCache(16), key=lambda reader, field: (reader.key, field), condition=Condition())
def _slices(reader: ScoredReader, field: str) -> tuple[list[Slice], int]:
    return slices_of(reader.episodes, field)


def _names(run: Run, role: str) -> str:
    """A model swap or a sweep has several actors."""
    return ", ".join(dict.fromkeys(model.name for each, model in run.spec.called() if each == role))
