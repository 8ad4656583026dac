"""A bench's figures by family and by criterion. They are stored at first use, and outlast pruning."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from contextlib import suppress
from math import fsum
from statistics import fmean
from typing import Literal

from cachetools import LRUCache, cached

from evalfarm_core.errors import EvalfarmError
from evalfarm_core.model.orders import CaseChunk
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.criteria import Wording, wording_of
from evalfarm_storage.store import Store


class CriterionFigure(Record):
    id: str
    description: str
    """Criteria that share an id and differ in their words are counted apart."""
    met: float


class Figures(Stored):
    format: Literal["bench-figures/1"] = "bench-figures/1"
    families: dict[str, float]
    criteria: tuple[CriterionFigure, ...]
    """Only those that some episode failed."""


def figures_of(run: Run) -> Figures:
    """The run is a completed bench."""
    if stored := stored_figures(run):
        return stored
    figures = derive_figures(run)
    with suppress(EvalfarmError):  # Someone who may only read the store still gets the trend.
        run.project.store.swap_ref(_ref(run), None, figures)
    return figures


def keep_figures(run: Run) -> None:
    run.project.store.update_ref(_ref(run), Figures, lambda stored: stored or derive_figures(run))


def stored_figures(run: Run) -> Figures | None:
    held = run.project.store.read_ref(_ref(run), Figures)
    return held.value if held else None


def derive_figures(run: Run) -> Figures:
    episodes, scores = sealing.episodes_of(run, "train"), defaultdict[str, list[float]](list)
    judged, failures = Counter[Wording](), Counter[Wording]()
    for draw in episodes.draws():
        rubric = _rubrics(run.project.store, episodes.order.parts[draw.part].source)[draw.item]
        failed = [name for name in rubric if name[0] in draw.arms[0].failed]
        # `verify` derives these again, and `sum` rounds floats differently from Python 3.12 on.
        scores[draw.family].append(1 - fsum(rubric[name] for name in failed) / fsum(rubric.values()))
        judged.update(rubric.keys())
        failures.update(failed)
    return Figures(
        families={family: fmean(each) for family, each in scores.items()},
        criteria=tuple(
            CriterionFigure(id=name[0], description=name[1], met=1 - count / judged[name])
            for name, count in failures.items()
        ),
    )


# Benches of one pack share their cases, and reading those is most of the work.
@cached(LRUCache(64), key=lambda _, chunk: chunk, lock=threading.Lock())
def _rubrics(store: Store, chunk: Digest) -> list[dict[Wording, float]]:
    """For each case, the weight of each criterion by its id and description."""
    return [
        {wording_of(row): row.weight for row in case.rubric} for case in store.get(chunk, CaseChunk).cases
    ]


def _ref(run: Run) -> str:
    return f"bench-figures/{run.id}"
