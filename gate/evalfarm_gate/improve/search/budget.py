"""Whether a search may go on under its caps and still test a finalist."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from evalfarm_core.episodes import estimate
from evalfarm_core.model.cases import Split
from evalfarm_core.protocol.run_control import total
from evalfarm_gate.improve.search.rounds import Shape
from evalfarm_gate.policy import PackShape
from evalfarm_gate.project.packs import StoredSplit, cases_of
from evalfarm_gate.project.portions import shuffled
from evalfarm_gate.runs.state import Spec, Stage
from evalfarm_gate.scoring.looks import FamilySizes
from evalfarm_storage.store import Store

_TESTED: tuple[Split, ...] = ("validation", "holdout")
_PLANNED_GAIN = 0.1
# Room for retries and probes, and for instructions that grow longer from round to round.
_MARGIN = 1.2


def calls_of_the_test(store: Store, spec: Spec) -> int:
    """What a passing finalist usually needs. Only the sizes of the splits are read."""
    calls = 0.0
    for name in (name for name in _TESTED if name in spec.splits):
        split = store.get(spec.splits[name], StoredSplit)
        families: Counter[str] = Counter()
        criteria = critical = one_pass = 0
        portion = spec.holdout_families if name == "holdout" else None
        drawn = set(shuffled(FamilySizes(store, split), "plan")[:portion])
        for case in (case for case in cases_of(store, split.parts) if split.family_of(case) in drawn):
            families[split.family_of(case)] += 1
            criteria += len(case.rubric)
            critical += sum(row.critical for row in case.rubric)
            one_pass += len(estimate(case, "", spec.models))
        cases = families.total()
        shape = PackShape(tuple(sorted(families.values())), round(criteria / cases), round(critical / cases))
        forecast = spec.gate_policy().forecast(shape, _PLANNED_GAIN)
        calls += (forecast.first_episodes + forecast.later_episodes) * one_pass / cases
    return math.ceil(calls)


def can_afford_a_round(shape: Shape, test_calls: int, stages: Sequence[Stage], episodes: int) -> bool:
    """`stages` are those so far, which ran `episodes` training episodes. Their spend gives the rates.

    The caps are those stored with the last stage, so the answer stays the same when the run is replayed.
    """
    caps, rounds = stages[-1].caps, stages[-1].round
    training = total(spend for stage in stages if stage.split for spend in stage.spend.values())
    advice = total(spend for stage in stages if not stage.split for spend in stage.spend.values())
    more_episodes = shape.most_episodes_a_round() + shape.episodes_of_the_final()
    more_calls = test_calls + more_episodes * training.calls / episodes
    spent = training.calls + training.unsure_calls + advice.calls + advice.unsure_calls
    if caps.max_calls is not None and spent + _MARGIN * (more_calls + advice.calls / rounds) > caps.max_calls:
        return False
    if caps.max_cost is None or training.cost is None or advice.cost is None:
        return True
    more_cost = more_calls * training.cost / max(1, training.calls) + advice.cost / rounds
    spent_cost = training.cost + training.unsure_cost + advice.cost + advice.unsure_cost
    return spent_cost + _MARGIN * more_cost <= caps.max_cost
