"""True gain against calls: a search, a single proposal, and the `gepa` package, on one simulated task.

    pip install gepa
    python -m benchmarks.search [--seeds 20] [--only search|single|gepa|null]

The task is `evalfarm_simulator.known_task`, which is our own. evalfarm runs it as a user would, on an
embedded farm. gepa runs it through the adapter below, with its default settings and the same proposer.
"""

from __future__ import annotations

import argparse
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from evalfarm_simulator import Behaviour, Simulator
from evalfarm_simulator.known_task import BASE, KnownTask
from tests.support.workspace import Workspace

BUDGETS = (500, 1_000, 1_500, 2_000, 3_000, 4_000, 6_000, 8_000)
SEARCH = ("--rounds", "12", "--proposals", "4")
CALLS_AN_EPISODE = 2

Curve = list[tuple[int, float]]
"""After so many calls, the true gain of the candidate that would be chosen."""


def training(task: KnownTask) -> list[dict[str, Any]]:
    return task.cases("train", 30, 4)


def validation(task: KnownTask) -> list[dict[str, Any]]:
    return task.cases("validation", 30, 2)


def auto_improve(task: KnownTask, *flags: str) -> tuple[dict[str, Any], Callable[[str | None], float]]:
    """The run, and the true gain of each revision that it names."""
    cases = [*training(task), *validation(task), *task.cases("holdout", 30, 2)]
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        Simulator(Behaviour(intercept=task.intercept)) as simulator,
        Workspace(Path(folder), simulator) as space,
    ):
        space.configure('[gate]\npolicy = "large-pack"\n')
        space.init(BASE)
        space.run("auto-improve", "--cases", space.pack(cases), *flags)
        run = space.json("runs", "list")[0]
        search = run.get("search", {"history": [], "candidates": []})
        named = {
            run["candidate"],
            *(search["candidates"][each["leader"]]["revision"] for each in search["history"]),
        }
        texts = {digest: space.json("revision", "show", digest)["instructions"] for digest in named if digest}
    return run, lambda digest: task.true_score(texts[digest]) - task.true_score(BASE) if digest else 0


def search(seed: int, outcomes: list[tuple[int, float]]) -> Curve:
    """The leader after each round. `outcomes` gains the whole run's calls, and the gain that it activated."""
    run, gain_of = auto_improve(KnownTask(seed), *SEARCH)
    outcomes.append((run["usage"]["calls"], gain_of(run["candidate"]) if run["activated"] else 0))
    candidates = run["search"]["candidates"]
    return [
        (each["calls"], gain_of(candidates[each["leader"]]["revision"])) for each in run["search"]["history"]
    ]


def single(seed: int, outcomes: list[tuple[int, float]]) -> Curve:
    task = KnownTask(seed)
    run, gain_of = auto_improve(task)
    outcomes.append((run["usage"]["calls"], gain_of(run["candidate"]) if run["activated"] else 0))
    return [(CALLS_AN_EPISODE * len(training(task)) + 2, gain_of(run["candidate"]))]


class GepaAdapter:
    """The candidate is one text, with a line for each skill. A new skill for a habit replaces the old one."""

    def __init__(self, task: KnownTask) -> None:
        self.task = task

    def evaluate(self, batch: list[Any], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        from gepa import EvaluationBatch

        scores, failures = [], []
        for case in batch:
            habits = [row["id"] for row in case["rubric"]]
            marks = self.task.judge(self.task.act(candidate["instructions"]), habits)
            scores.append(fmean(marks))
            failures.append([habit for habit, passed in zip(habits, marks, strict=True) if not passed])
        return EvaluationBatch(scores, scores, failures if capture_traces else None)

    def make_reflective_dataset(self, candidate: dict[str, str], evaluated: Any, names: list[str]) -> Any:
        return {"instructions": [{"Feedback": failed} for failed in evaluated.trajectories]}

    def propose_new_texts(
        self, candidate: dict[str, str], examples: Mapping[str, Any], names: list[str]
    ) -> Any:
        habit, skill = self.task.propose(
            [name for each in examples["instructions"] for name in each["Feedback"]]
        )
        kept = [line for line in candidate["instructions"].split("\n") if f" {habit}," not in line]
        return {"instructions": "\n".join([*kept, skill])}

    def log(self, message: str) -> None:
        """It stands in for gepa's logger too, which would print every step."""


def gepa_curve(seed: int) -> Curve:
    """Its best on validation so far. Only its episodes are counted, and not its reflection calls."""
    import gepa

    task = KnownTask(seed)
    adapter, checked = GepaAdapter(task), validation(task)
    result = gepa.optimize(
        {"instructions": BASE},
        training(task),
        checked,
        adapter=adapter,
        max_metric_calls=max(BUDGETS) // CALLS_AN_EPISODE,
        seed=seed,
        logger=adapter,
    )
    curve, best = [], -1.0
    for candidate, score, before in zip(
        result.candidates, result.val_aggregate_scores, result.discovery_eval_counts, strict=True
    ):
        if score > best:
            gain = task.true_score(candidate["instructions"]) - task.true_score(BASE)
            curve.append((CALLS_AN_EPISODE * (before + len(checked)), gain))
            best = score
    return curve


def with_error(values: Sequence[float]) -> str:
    return f"{fmean(values):.3f} ± {stdev(values) / math.sqrt(len(values)):.3f}"


def row(name: str, curves: list[Curve]) -> str:
    def at(curve: Curve, budget: int) -> float:
        return [0, *(gain for calls, gain in curve if calls <= budget)][-1]

    return (
        f"| {name} | "
        + " | ".join(with_error([at(each, budget) for each in curves]) for budget in BUDGETS)
        + " |"
    )


def report(seeds: range, only: str | None) -> Iterator[str]:
    yield "| True gain after so many calls | " + " | ".join(f"{budget:,}" for budget in BUDGETS) + " |"
    if only in (None, "gepa"):
        yield row("gepa", [gepa_curve(seed) for seed in seeds])
    for name, contestant in (("search", search), ("single", single)):
        if only in (None, name):
            outcomes: list[tuple[int, float]] = []
            yield row(name, [contestant(seed, outcomes) for seed in seeds])
            calls, gains = zip(*outcomes, strict=True)
            yield f"{name}, with the gate: {fmean(calls):,.0f} calls activate {with_error(gains)}"
    if only in (None, "null"):
        runs = [auto_improve(KnownTask(seed, teachable=False), *SEARCH)[0] for seed in seeds]
        tested, activated = (sum(bool(run[field]) for run in runs) for field in ("candidate", "activated"))
        yield f"With nothing to find: {tested} of {len(runs)} had a finalist, and {activated} activated it"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", choices=("search", "single", "gepa", "null"))
    asked = parser.parse_args()
    for line in report(range(asked.seeds), asked.only):
        print(line, flush=True)


if __name__ == "__main__":
    main()
