"""The benches of one pack over time, and whether the newest is worse than those before it."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar

from evalfarm_core.api.trend import DriftTest, MovedCriterion, MovedFamily, TrendDocument, TrendPoint
from evalfarm_core.errors import BadInput
from evalfarm_core.records import short
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project, time_of_id
from evalfarm_gate.project.packs import StoredPack
from evalfarm_gate.runs.catalog import index
from evalfarm_gate.runs.catalog.summary import BenchSummary, RunSummary
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.trend.figures import Figures, figures_of
from evalfarm_storage.prefetch import prefetched

_Moved = TypeVar("_Moved", MovedFamily, MovedCriterion)

DEFAULT_POINTS = 365
_MOST_NAMED = 10
_ROUNDING = 1e-9


class _Bench(NamedTuple):
    run: RunSummary
    summary: BenchSummary

    @property
    def left_out(self) -> str | None:
        if self.summary.score is None:
            return "incomplete"
        return "partial" if self.summary.partial else "reused" if self.summary.reused else None

    @property
    def judge(self) -> tuple[str, tuple[str, ...]]:
        return self.summary.judge, self.summary.judge_models


def trend(project: Project, pack: StoredPack, limit: int = DEFAULT_POINTS) -> TrendDocument:
    """Packs count as one while their training splits are equal, so a new holdout breaks no trend."""
    if "train" not in pack.splits:
        raise BadInput("A trend follows benches, which run training cases, and this pack has none.")
    active, split = pointer.active(project.store).revision, short(pack.splits["train"])
    benches = [
        _Bench(run, run.bench) for run in index.summaries(project) if run.bench and run.bench.split == split
    ]
    revisions = {short(each.revision): each.revision for each in pointer.history(project.store)}
    points = [
        _point(bench, before, revisions[bench.summary.revision])
        for bench, before in zip(benches[:limit], [*benches[1:], None], strict=False)
    ]
    usable = [each for each in benches if each.summary.revision == short(active) and not each.left_out]
    test = _test(project, usable)
    drift = test is not None and test.p_value <= test.threshold
    summary = _summary(test, drift, bool(usable))
    if usable and benches[0].left_out:
        summary += f" The newest bench, {benches[0].run.id}, is not tested: it is {benches[0].left_out}."
    return TrendDocument(
        pack=pack.digest, revision=active, points=points[::-1], drift=drift, test=test, summary=summary
    )


def _point(bench: _Bench, before: _Bench | None, revision: str) -> TrendPoint:
    now, then = bench.summary, (before or bench).summary
    changes = {
        "revision": now.revision != then.revision,
        "served_model": bool(now.actor_models and then.actor_models)
        and now.actor_models != then.actor_models,
        "judge": now.judge != then.judge
        or (bool(now.judge_models and then.judge_models) and now.judge_models != then.judge_models),
    }
    return TrendPoint.of(
        now,
        run=bench.run.id,
        at=time_of_id(bench.run.id),
        status=bench.run.status,
        labels=bench.run.labels,
        revision=revision,
        changes=[name for name, changed in changes.items() if changed],
        left_out=bench.left_out,
    )


def _test(project: Project, usable: Sequence[_Bench]) -> DriftTest | None:
    """`usable` is newest first."""
    from evalfarm_gate.trend import drift  # numpy is slow to import, and most commands need none.

    # With other repeats a family's score has another spread, and the test needs them alike.
    alike = [
        each.run.id
        for each in usable
        if (each.judge, each.summary.repeats) == (usable[0].judge, usable[0].summary.repeats)
    ][: 1 + drift.EARLIER_BENCHES]
    if len(alike) < 2:
        return None
    newest, *earlier = prefetched(lambda run_id: figures_of(load_run(project, run_id)), alike, ahead=8)
    families = [
        MovedFamily(family=name, before=fmean(each.families[name] for each in earlier), now=now)
        for name, now in newest.families.items()
    ]
    return DriftTest(
        run=alike[0],
        earlier_runs=alike[1:],
        before=fmean(each.before for each in families),
        now=fmean(each.now for each in families),
        p_value=drift.p_value(
            [each.now for each in families],
            [[each.families[name] for name in newest.families] for each in earlier],
        ),
        threshold=drift.ALPHA,
        families=_largest_falls(families),
        criteria=_largest_falls(_criteria(newest, earlier)),
    )


def _criteria(newest: Figures, earlier: Sequence[Figures]) -> list[MovedCriterion]:
    met = [{(row.id, row.description): row.met for row in each.criteria} for each in earlier]
    return [
        MovedCriterion.of(
            row, before=fmean(each.get((row.id, row.description), 1) for each in met), now=row.met
        )
        for row in newest.criteria
    ]


def _largest_falls(moved: list[_Moved]) -> list[_Moved]:
    fallen = [each for each in moved if each.now < each.before - _ROUNDING]
    return sorted(fallen, key=lambda each: each.now - each.before)[:_MOST_NAMED]


def _summary(test: DriftTest | None, drift: bool, benched: bool) -> str:
    if test is None:
        first = "has one full, fresh bench" if benched else "has no full, fresh bench"
        alike = " with its newest judge and repeats" if benched else ""
        return f"The drift test needs two benches, and the active revision {first} on this pack{alike}."
    earlier = f"{len(test.earlier_runs)} earlier {'bench' if len(test.earlier_runs) == 1 else 'benches'}"
    figures = f"scored {test.now:.3f}, against {test.before:.3f} over {earlier} (p = {test.p_value:.2g})"
    return f"{'Drift' if drift else 'No drift beyond noise'}: run {test.run} {figures}."
