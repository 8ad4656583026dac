"""evalfarm against Inspect AI and its own first release, on the same work and provider, in one run.

    python -m benchmarks.speed --inspect PATH/TO/inspect --baseline PATH/TO/evalfarm [ROW...]

Each lives in an environment of its own: `pip install inspect-ai openai`, and release 0.1 of evalfarm. The
rows of one that is not given are left out. The fleet's rows need redis-server and minio on PATH. All of it
takes about half an hour.
"""

from __future__ import annotations

import argparse
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from benchmarks.rig import EVALFARM, Ended, Rig, kill
from tests.support.servers import wait_until

UNLIMITED_CASES = 2000
REQUESTS_A_MINUTE = 1200
TOKENS_A_MINUTE = 600_000
KNOWN_LIMIT = f"requests_per_minute = {REQUESTS_A_MINUTE}"
LIMITED = {"latency": 0.5, "burst_seconds": 1}

Start = Callable[[str], subprocess.Popen[bytes]]


class Rivals(NamedTuple):
    inspect: str
    baseline: str


def contestant(rig: Rig, name: str, rivals: Rivals, limits: str = "", *, resumable: bool = False) -> Start:
    if name == "Inspect":
        return lambda pack: rig.inspect(rivals.inspect, pack, resumable=resumable)
    if name == "release 0.1":
        rig.program = (rivals.baseline,)
    (rig.fleet if name == "Redis and S3" else rig.embedded_farm)(limits)
    return rig.evalfarm


def with_inspect(rivals: Rivals, *names: str) -> list[str]:
    return ["Inspect"] * bool(rivals.inspect) + list(names)


def throughput(rivals: Rivals) -> Iterator[str]:
    """2,000 cases, no limit, 50 ms replies, from the command's start to its end. The median of 3 runs."""
    embedded = ["release 0.1"] * bool(rivals.baseline) + ["embedded"]
    runs: dict[str, list[Ended]] = {}
    calls = 2 * UNLIMITED_CASES
    # Inspect and the fleet run once. The two releases take turns, so that both meet the same load.
    for name in with_inspect(rivals, *embedded * 3, "Redis and S3"):
        with Rig(latency=0.05) as rig:
            pack, start = rig.pack(UNLIMITED_CASES), contestant(rig, name, rivals)
            runs.setdefault(name, []).append(rig.finish(start(pack)))
            assert rig.answered() >= calls, rig.answered()
    medians = {name: Ended(*map(median, zip(*each, strict=True))) for name, each in runs.items()}
    for name, ended in medians.items():
        ratios = [
            f"{medians[rival].seconds / ended.seconds:.2f}x {rival}"
            for rival in ("Inspect", "release 0.1")
            if rival in medians and rival != name
        ]
        cost = [f"{1000 * ended.cpu_seconds / calls:.1f} ms CPU a call", f"{ended.peak_mib:.0f} MiB"]
        yield f"{name}: " + ", ".join(
            [f"{calls / ended.seconds:.0f} calls/s", *ratios, *cost * (name != "Redis and S3")]
        )


def listing(rivals: Rivals) -> Iterator[str]:
    """An embedded `runs list` of 5 runs, from the command's start to its end. The median of 11, in turns."""
    with ExitStack() as stack:
        rigs = {
            name: stack.enter_context(Rig())
            for name in ["release 0.1"] * bool(rivals.baseline) + ["embedded"]
        }
        for name, rig in rigs.items():
            start = contestant(rig, name, rivals)
            for seed in range(5):
                rig.finish(start(rig.pack(10, seed)))
        times = [
            [rig.finish(rig.start(*rig.program, "runs", "list")).seconds for rig in rigs.values()]
            for _ in range(11)
        ]
    seconds = [median(each) for each in zip(*times, strict=True)]
    for name, taken in zip(rigs, seconds, strict=True):
        yield f"{name}: {taken:.2f} s ({taken / seconds[0]:.2f}x)"


def three_runs(rivals: Rivals, setting: str, limit: int, column: str) -> Iterator[str]:
    for name in with_inspect(rivals, "Redis and S3"):
        with Rig(**LIMITED, **{setting: limit}) as rig:
            start = contestant(rig, name, rivals, f"{setting} = {limit}")
            for process in [start(pack) for pack in [rig.pack(800, seed) for seed in range(3)]]:
                rig.finish(process)
            books = rig.books()
            seconds, refused = books["last_at"] - books["first_at"], sum(books["throttled"].values())
            used = max(books[column].values()) / (limit * seconds / 60)
            share = refused / (refused + rig.answered())
            yield f"{name}: {used:.1%} of the allowance, {share:.2%} 429s, over {seconds:.0f} s"


def requests(rivals: Rivals) -> Iterator[str]:
    """1,200 requests a minute for each model, 0.5 s replies, three runs of 800 cases at once."""
    return three_runs(rivals, "requests_per_minute", REQUESTS_A_MINUTE, "answered")


def tokens(rivals: Rivals) -> Iterator[str]:
    """The same under 600,000 tokens a minute; the allowance is that of the busier model."""
    return three_runs(rivals, "tokens_per_minute", TOKENS_A_MINUTE, "charged_tokens")


def crash(rivals: Rivals) -> Iterator[str]:
    """600 cases at 1,200 requests a minute, with kill -9 half-way and an immediate restart."""
    for victim in with_inspect(rivals, "embedded", "worker", "scheduler"):
        with Rig(**LIMITED, requests_per_minute=REQUESTS_A_MINUTE) as rig:
            yield f"{victim}: {_crash(rig, victim, rivals)}"


def _crash(rig: Rig, victim: str, rivals: Rivals) -> str:
    pack, in_fleet = rig.pack(600), victim in ("worker", "scheduler")
    services = rig.fleet(KNOWN_LIMIT, workers=1) if in_fleet else {}
    start = rig.evalfarm if in_fleet else contestant(rig, victim, rivals, KNOWN_LIMIT, resumable=True)
    command = start(pack)
    wait_until(lambda: rig.answered() >= 600, "half of the work", 120)
    kill(services["worker-0" if victim == "worker" else victim] if in_fleet else command)
    killed = time.monotonic()
    if in_fleet:
        rig.start(*EVALFARM, victim)
    else:
        command = start(pack)
    # Jobs that were already in the broker may still arrive, and are no sign of recovery.
    time.sleep(0.5)
    before = rig.answered()
    wait_until(lambda: rig.answered() > before, "work to resume", 120)
    resumed = time.monotonic() - killed
    rig.finish(command)
    return f"{rig.answered() - 1200} calls paid twice, work resumed after {resumed:.1f} s"


def scale(rivals: Rivals) -> Iterator[str]:
    """10,000 and then 100,000 cases, embedded, with no limit and 50 ms replies."""
    seconds = []
    for cases in (10_000, 100_000):
        with Rig(latency=0.05) as rig:
            pack, start = rig.pack(cases), contestant(rig, "embedded", rivals)
            ended = rig.finish(start(pack))
            seconds.append(ended.seconds)
            ratio = seconds[-1] / seconds[0]
            yield f"{cases:,} cases: {ended.seconds:.0f} s ({ratio:.1f}x), {ended.peak_mib:.0f} MiB"


def main() -> None:
    rows = {row.__name__: row for row in (throughput, listing, requests, tokens, crash, scale)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(rows)}; by default all")
    parser.add_argument("--inspect", default="", help="the inspect program")
    parser.add_argument("--baseline", default="", help="the evalfarm program of release 0.1")
    options = parser.parse_args()
    if unknown := set(options.rows) - rows.keys():
        parser.error(f"there is no row called {unknown.pop()}")
    for name in options.rows or rows:
        print(f"{name}: {rows[name].__doc__}", flush=True)
        for line in rows[name](Rivals(options.inspect, options.baseline)):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
