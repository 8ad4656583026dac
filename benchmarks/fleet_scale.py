"""How fleets of different sizes behave under one scheduler, and what they cost it.

python -m benchmarks.fleet_scale                     10, 50 and 200 workers
python -m benchmarks.fleet_scale 50 --calls 40       50 workers, each allowed 40 calls a second

The real scheduler runs in virtual time among the test suite's virtual workers, broker and provider, so
the behaviour shown is that of a scheduler which is never short of CPU. Its CPU is measured apart: ticks
(one each 20 ms), background work, parsing heartbeats and encoding batches. Not counted: Celery, kombu and
the Redis client, the S3 client, switching between threads, and the further ticks that a real scheduler
makes whenever a heartbeat is in and it has time to spare.
"""

from __future__ import annotations

import argparse
import gc
import json
import logging
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from random import Random
from types import SimpleNamespace
from typing import Any

from evalfarm_core.protocol.broker import Batch, Heartbeat
from evalfarm_scheduler.scheduler import Scheduler
from tests.support.virtual_farm import TICK_SECONDS, VirtualFarm, make_settings
from tests.support.virtual_time import VirtualExecutor

REPLY_SECONDS = 2.0
STORE_SECONDS = 0.03
STORE_POLL_SECONDS = 0.25
RUNS = 3
IDLE, WARMING, STEADY, RECOVERING = 5, 15, 15, 35
"""Virtual seconds."""


class Meter:
    """CPU seconds by account. Time within an inner account is not charged to the outer one."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self._inner = 0.0

    def charge(self, account: str, work: Callable[..., Any], *arguments: Any) -> Any:
        outer, self._inner, start = self._inner, 0.0, time.process_time()
        try:
            return work(*arguments)
        finally:
            spent = time.process_time() - start
            self.seconds[account] += spent - self._inner
            self.counts[account] += 1
            self._inner = outer + spent

    @property
    def own(self) -> float:
        return sum(self.seconds[account] for account in ("tick", "background", "parse", "encode"))

    def reset(self) -> None:
        self.seconds.clear()
        self.counts.clear()


class MeteredBroker:
    """Messages take the form in which they cross a real broker."""

    def __init__(self, link: Any, meter: Meter) -> None:
        self._link, self._meter = link, meter
        self.connected, self.listen = True, link.listen

    def send(self, batch: Batch) -> None:
        self._meter.charge("encode", lambda: json.dumps(batch.model_dump(mode="json")))
        self._meter.charge("others", self._link.send, batch)

    def receive(self) -> list[Heartbeat]:
        texts = self._meter.charge(
            "others", lambda: [each.model_dump_json() for each in self._link.receive()]
        )
        self._meter.counts["heartbeats"] += len(texts)
        return self._meter.charge("parse", lambda: [Heartbeat.model_validate_json(text) for text in texts])


def add_metered_scheduler(farm: VirtualFarm) -> Meter:
    meter, executor = Meter(), VirtualExecutor(farm.timeline, lambda: STORE_SECONDS / 2)
    operations = ("read", "create", "replace", "keys", "delete")
    store = {name: partial(meter.charge, "store", getattr(farm.backend, name)) for name in operations}
    scheduler = Scheduler(
        backend=SimpleNamespace(poll_seconds=STORE_POLL_SECONDS, **store),
        broker=MeteredBroker(farm.broker.link(), meter),
        settings=lambda: farm.settings,
        executor=SimpleNamespace(
            submit=lambda work: executor.submit(partial(meter.charge, "background", work))
        ),
        clock=farm.timeline.clock,
        wall_clock=farm.timeline.wall_clock,
        random=Random(0),
    )
    farm.timeline.every(TICK_SECONDS, partial(meter.charge, "tick", scheduler.tick))
    # Or the collector would charge the scheduler for walking all that the virtual parts have kept.
    farm.timeline.every(1, gc.freeze)
    return meter


def measure(workers: int, calls: float, limit_from: str) -> dict[str, str]:
    allowed = workers * calls
    limit = 60 * allowed / 2  # The actor and the judge each have a pool.
    farm = VirtualFarm(
        make_settings({"requests_per_minute": limit} if limit_from == "settings" else None),
        workers=workers,
        schedulers=0,
        requests=limit,
        headers=limit_from != "refusals",
        latency=REPLY_SECONDS,
    )
    meter = add_metered_scheduler(farm)
    farm.advance(2)
    meter.reset()
    farm.advance(IDLE)
    figures = {"workers": f"{workers}", "calls a second allowed": f"{allowed:,.0f}"}
    idle = {"CPU while idle, of one core": f"{meter.own / IDLE:.1%}"}
    for _ in range(RUNS):
        farm.submit(int(allowed * (WARMING + STEADY + RECOVERING) / RUNS))
    farm.advance(WARMING)
    meter.reset()
    jobs = answered_in(farm, STEADY)
    cpu = cost(meter, jobs)
    figures["allowance used"] = f"{jobs / STEADY / allowed:.1%}"
    figures |= recovery(farm, allowed)
    return {**figures, "429s, from the first call": f"{farm.provider.throttled_share:.2%}", **idle, **cpu}


def answered_in(farm: VirtualFarm, seconds: float) -> int:
    start = farm.timeline.now
    farm.advance(seconds)
    return len(farm.provider.served("done", since=start))


def recovery(farm: VirtualFarm, allowed: float) -> dict[str, str]:
    killed, victims = farm.timeline.now, farm.workers[: max(1, len(farm.workers) // 10)]
    for worker in victims:
        worker.kill()
    used = answered_in(farm, RECOVERING) / RECOVERING / allowed
    asked, repeated = set(), []
    for served in farm.provider.served("done"):
        if (job := (served.ask.run, served.ask.episode, served.ask.step)) in asked:
            repeated.append(served.time - killed)
        asked.add(job)
    return {
        "a tenth of the workers killed: jobs that they held": f"{sum(each.held for each in victims):,}",
        "  calls paid twice": f"{len(repeated):,}",
        "  the last of those sent after": f"{max(repeated):.1f} s" if repeated else "-",
        f"  allowance used in the next {RECOVERING} s": f"{used:.1%}",
    }


def cost(meter: Meter, jobs: int) -> dict[str, str]:
    def a_job(seconds: float) -> str:
        return f"{1e6 * seconds / jobs:.0f} µs"

    seconds, heartbeats = meter.seconds, meter.counts["heartbeats"]
    return {
        "CPU under load, of one core": f"{meter.own / STEADY:.1%}",
        "CPU a job": a_job(meter.own),
        "  in ticks": a_job(seconds["tick"]),
        "  in background work": a_job(seconds["background"]),
        "  parsing heartbeats": a_job(seconds["parse"]),
        "  encoding batches": a_job(seconds["encode"]),
        "CPU to parse one heartbeat": f"{1e6 * seconds['parse'] / heartbeats:.0f} µs",
        "heartbeats a second": f"{heartbeats / STEADY:,.0f}",
        "batches a second": f"{meter.counts['encode'] / STEADY:,.0f}",
        "store requests a second, by the scheduler": f"{meter.counts['store'] / STEADY:,.0f}",
        "jobs a second that would fill one core": f"{jobs / meter.own:,.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workers", type=int, nargs="*", default=[10, 50, 200])
    parser.add_argument("--calls", type=float, default=5, help="allowed a second, for each worker")
    parser.add_argument("--limit-from", choices=["settings", "headers", "refusals"], default="settings")
    options = parser.parse_args()
    logging.getLogger("evalfarm_scheduler").setLevel(logging.ERROR)
    columns = [measure(workers, options.calls, options.limit_from) for workers in options.workers]
    for row in columns[0]:
        print(f"{row:<52}" + "".join(f"{column[row]:>10}" for column in columns))


if __name__ == "__main__":
    main()
