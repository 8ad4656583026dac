"""What slow and failing providers cost, in this checkout and in another.

python -m benchmarks.provider_faults --baseline ../evalfarm-0.1.0
python -m benchmarks.provider_faults --real                  the timed rows again, on real processes

The real scheduler runs in virtual time, with the virtual workers and provider of its own checkout's tests.
A promotion is two orders of 50 cases and two arms, one after the other. Its ideal time is, for each order,
the time that the limit needs to admit 100 calls, plus the last episode's two replies.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from tests.support import virtual_farm
from tests.support.virtual_farm import VirtualFarm, make_settings
from tests.support.virtual_provider import SERVER_ERROR, Answer, throttled

REPLY_SECONDS = 10.0
PROBE_SECONDS = 0.5
CASES_A_SPLIT = 50
KNOWN_LIMIT, UNANNOUNCED_LIMIT = 600, 60


def ideal_seconds(limit: float) -> float:
    return 2 * (2 * CASES_A_SPLIT * 60 / limit + 2 * REPLY_SECONDS)


def slow_reply(ask: Any, probe: float = PROBE_SECONDS) -> Answer:
    return Answer("done", "", "yes", REPLY_SECONDS if ask.episode >= 0 else probe, output_tokens=100)


def promotion(limit: float, seed: int, *, known: bool, probe: float = PROBE_SECONDS) -> tuple[float, float]:
    """Its time against the ideal, and the share of its calls that got a 429."""
    settings = make_settings({"requests_per_minute": limit} if known else None)
    farm = VirtualFarm(
        settings, seed=seed, requests=limit, headers=False, rule=partial(slow_reply, probe=probe)
    )
    farm.advance(1)
    seconds = sum(farm.finish(farm.submit(CASES_A_SPLIT, arms=2), seconds=10_000) for _ in range(2))
    return seconds / ideal_seconds(limit), farm.provider.throttled_share


def neighbour(limit: float | None, seed: int) -> float:
    """A run's rate over a minute beside another whose one case always gets a 429, against its rate alone."""

    def answered(*, beside: bool) -> int:
        settings = make_settings({"requests_per_minute": limit, "max_in_flight": None if limit else 8})
        farm = VirtualFarm(settings, seed=seed, requests=limit)
        run = farm.submit(10_000)
        farm.advance(5)
        farm.provider.rule = lambda ask: throttled(1) if ask.run != run.name and ask.episode >= 0 else None
        if beside:
            farm.submit(1, arms=2)
        farm.advance(60)
        return len(farm.provider.served("done", run=run.name, since=5))

    return answered(beside=True) / answered(beside=False)


def split_is_lost(seed: int) -> bool:
    """A split of 50 episodes. From some time in its first 5 s, 30 to 50% of the calls fail for 45 s."""
    farm = VirtualFarm(make_settings({"requests_per_minute": 150}), seed=seed)
    start, share = farm.random.uniform(0, 5), farm.random.uniform(0.3, 0.5)

    def rule(_: Any) -> Answer | None:
        is_bad = start <= farm.timeline.now < start + 45 and farm.random.random() < share
        return SERVER_ERROR if is_bad else None

    farm.provider.rule, run = rule, farm.submit(25, arms=2)
    farm.run_until(lambda: run.progress.manifest or run.halt, 3600, step=1)
    return bool(run.halt or run.progress.missing)


def virtual(splits: int) -> dict[str, str]:
    logging.disable()
    figures, seeds = {}, range(3)
    for name, limit in (("known", KNOWN_LIMIT), ("known", 5000), ("unannounced", UNANNOUNCED_LIMIT)):
        ratios, refused = zip(*(promotion(limit, seed, known=name == "known") for seed in seeds), strict=True)
        figures[f"Promotion, {name} limit of {limit}"] = f"{mean(ratios):.2f}x, {mean(refused):.1%} 429s"
    slow_probes = mean(promotion(KNOWN_LIMIT, seed, known=True, probe=REPLY_SECONDS)[0] for seed in seeds)
    figures[f"  known limit of {KNOWN_LIMIT}, slow probes"] = f"{slow_probes:.2f}x"
    for name, known in (("known limit", 840), ("no rate limit", None)):
        figures[f"Neighbour's rate, {name}"] = f"{mean(neighbour(known, seed) for seed in seeds):.0%}"
    # Nothing below is timed, and ticks are most of the cost.
    virtual_farm.TICK_SECONDS = 0.2
    figures["Splits lost or paused"] = f"{sum(map(split_is_lost, range(splits)))} of {splits:,}"
    return figures


def real(_: int) -> dict[str, str]:
    """An embedded farm and the simulator, timed from the first call to the last reply."""
    from evalfarm_simulator import MODELS, Behaviour, Call, Reply, Simulator
    from tests.support.packs import BASE, BETTER, iter_cases, write_pack

    figures = {}
    for name, limit in (("known", KNOWN_LIMIT), ("unannounced", UNANNOUNCED_LIMIT)):
        times: list[float] = []

        def delay(call: Call, times: list[float] = times) -> Reply:
            times.append(time.monotonic())
            return Reply(delay=PROBE_SECONDS if call.max_tokens else REPLY_SECONDS)

        behaviour = Behaviour(
            requests_per_minute=limit, burst_seconds=1, announce_limits=False, intercept=delay
        )
        with Simulator(behaviour) as simulator, tempfile.TemporaryDirectory() as scratch:
            folder, setting = Path(scratch), f"requests_per_minute = {limit}\n" * (name == "known")
            roles = (f'[{role}]\nprovider = "sim"\nmodel = "{MODELS[role]}"\n' for role in ("actor", "judge"))
            provider = f'[providers.sim]\nbase_url = "{simulator.url}"\n{setting}'
            for file, text in (
                ("evalfarm.toml", provider + "".join(roles)),
                ("a.md", BASE),
                ("b.md", BETTER),
            ):
                (folder / file).write_text(text)
            write_pack(folder / "pack.jsonl", iter_cases(["validation", "holdout"], CASES_A_SPLIT // 5, 5))
            for words in ("revision init a.md", "promote --cases pack.jsonl --candidate b.md"):
                command = [sys.executable, "-m", "evalfarm", *words.split()]
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
            ratio = (times[-1] + REPLY_SECONDS - times[0]) / ideal_seconds(limit)
            refused = simulator.books.throttled.total() / len(times)
        figures[f"Promotion, {name} limit of {limit}"] = f"{ratio:.2f}x, {refused:.1%} 429s"
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--baseline", type=Path, help="another checkout, installed in its own .venv")
    parser.add_argument("--splits", type=int, default=1000, help="how many to run through a partial outage")
    parser.add_argument("--real", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    columns = {"This checkout": (real if options.real else virtual)(options.splits)}
    if options.json:
        print(json.dumps(columns["This checkout"]))
        return
    if options.baseline:
        baseline = options.baseline.resolve()
        command = [baseline / ".venv/bin/python", __file__, "--json", f"--splits={min(options.splits, 100)}"]
        output = subprocess.check_output(
            command + ["--real"] * options.real, env={**os.environ, "PYTHONPATH": str(baseline)}
        )
        columns["Baseline"] = json.loads(output)
    print(" " * 40 + "".join(f"{name:>22}" for name in columns))
    for row in columns["This checkout"]:
        print(f"{row:40}" + "".join(f"{column[row]:>22}" for column in columns.values()))


if __name__ == "__main__":
    main()
