"""For `verify`: whether each move of the pointer was earned, and says truly how."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from evalfarm_gate.project.context import Project
from evalfarm_gate.project.pointer import Generation
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.promotion.no_worse import sum_so_far
from evalfarm_gate.runs.state import Run, Verdict, find_run
from evalfarm_gate.runs.steps import basis_of


class Try(NamedTuple):
    """A decided promotion on validation alone."""

    ended_at: datetime
    name: str
    run: str
    rejected: bool


def try_made_by(run: Run) -> Try | None:
    state, name = run.state, run.spec.single_try
    if name and state.ended_at and state.status in ("accepted", "rejected"):
        return Try(state.ended_at, name, run.id, state.status == "rejected")
    return None


def second_tries(tries: Iterable[Try]) -> Iterator[tuple[str, str]]:
    """Each run that tried a candidate again, and the run that had rejected it."""
    rejected_by: dict[str, str] = {}
    for each in sorted(tries):
        if each.name in rejected_by:
            yield each.run, rejected_by[each.name]
        elif each.rejected:
            rejected_by[each.name] = each.run


def promotion_problem(project: Project, generation: Generation, before: Generation | None) -> str | None:
    run = find_run(project, generation.run or "")
    if run is None or before is None or not _was_earned(run, generation, before):
        return "no accepted verdict stands behind it"
    spec = run.spec
    carried = sum_so_far(before) if spec.goal == "no-worse" else (0, None)
    if generation.basis != basis_of(run, generation.revision) or carried != (
        spec.summed_before,
        spec.summed_since,
    ):
        return "its goal, margin or summed change is not that of its run"
    return None


def _was_earned(run: Run, generation: Generation, before: Generation) -> bool:
    if generation.verdict is None or run.state.verdict != generation.verdict:
        return False
    spec, verdict = run.spec, run.project.store.get(generation.verdict, Verdict)
    return (
        kind_of(spec).activates(spec)
        and not spec.partial
        and (verdict.status, verdict.candidate) == ("accepted", generation.revision)
        and (spec.generation, spec.incumbent) == (before.number, before.revision)
        and (run.stage("holdout") is not None or (verdict.validation_only and spec.goal == "no-worse"))
    )
