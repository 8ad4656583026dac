"""Where a run stands in its kind's course. Nothing here changes anything, so `verify` uses it too."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from evalfarm_core.errors import Damaged
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.kinds.base import Outcome
from evalfarm_gate.runs.state import Run, Verdict, required
from evalfarm_gate.runs.work import Work, stored_report


def moves(run: Run) -> Iterator[Work[Any] | Verdict]:
    """The work of each stage so far; then, if the last has its report, the next stage's or the verdict."""
    course = kind_of(run.spec).course(run)
    try:
        work = next(course)
        for stage in run.state.stages:
            yield work
            if stage.report is None:
                return
            if stage.superseded:
                course = kind_of(run.spec).course(run)
                work = next(course)
            else:
                work = course.send(stored_report(run, stage.report, work.report_type))
    except StopIteration as end:
        yield _verdict(run, end.value)
    else:
        yield work


def next_move(run: Run) -> Work[Any] | Verdict:
    """The work that is under way or comes next, or the verdict if the course has ended."""
    *_, last = moves(run)
    return last


def work_under_way(run: Run) -> Work[Any]:
    if isinstance(move := next_move(run), Verdict):
        raise Damaged("A run has a stage that its kind never asked for. Run `evalfarm verify`.")
    return move


def _verdict(run: Run, outcome: Outcome) -> Verdict:
    return Verdict(
        spec=run.state.spec,
        status=outcome.status,
        reasons=outcome.reasons,
        candidate=kind_of(run.spec).candidate(run),
        reports=tuple(required(stage.report) for stage in run.state.stages),
        validation_only=run.spec.single_try is not None,
    )
