"""A bench's figures by family and by criterion. They are stored at first use, and outlast pruning."""

from __future__ import annotations

from collections import Counter, defaultdict
from contextlib import suppress
from statistics import fmean
from typing import Literal

from evalfarm_core.errors import EvalfarmError
from evalfarm_core.records import Record, Stored
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.state import Run

_DESCRIPTION_CHARACTERS = 200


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
    judged, failures = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for draw in episodes.draws():
        rubric, failed = episodes.case(draw).rubric, draw.arms[0].failed
        scores[draw.family].append(
            fmean([row.id not in failed for row in rubric], [row.weight for row in rubric])
        )
        for row in rubric:
            name = row.id, row.description[:_DESCRIPTION_CHARACTERS]
            judged[name] += 1
            failures[name] += row.id in failed
    return Figures(
        families={family: fmean(each) for family, each in scores.items()},
        criteria=tuple(
            CriterionFigure(id=name[0], description=name[1], met=1 - count / judged[name])
            for name, count in failures.items()
            if count
        ),
    )


def _ref(run: Run) -> str:
    return f"bench-figures/{run.id}"
