"""Turns a stage's manifest into that stage's report."""

from __future__ import annotations

from evalfarm_core.records import Stored
from evalfarm_gate.improve.advice import read_advice
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.runs.kinds import required
from evalfarm_gate.runs.state import SPLIT_OF_STAGE, Run, Stage
from evalfarm_gate.scoring.calibration import Labels, calibrate
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_gate.scoring.splits import decide_split, score_training


def assess(run: Run, stage: Stage, keep: Keep) -> Stored:
    """`stage` must have its manifest."""
    store, spec = run.project.store, run.spec

    def results_of(each: Stage) -> OrderResults:
        return OrderResults(store, each.order, required(each.manifest))

    if stage.name == "calibration":
        return calibrate(store, store.get(required(spec.labels), Labels), results_of(stage))
    if stage.name in ("maintain", "propose"):
        return read_advice(store, spec.incumbent, results_of(stage), keep)
    name = SPLIT_OF_STAGE[stage.name]
    split = store.get(spec.splits[name], StoredSplit)
    if name == "train":
        return score_training(store, split, results_of(stage), keep)
    confirmed = run.stage(name) if stage.name != name else None
    stages = [confirmed, stage] if confirmed else [stage]
    return decide_split(store, split, spec.gate_policy(), [results_of(each) for each in stages], keep)
