"""The farm in Prometheus's text format. All of it is read from the store, so any gate says the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from evalfarm_core.errors import Damaged
from evalfarm_core.model.jobs import Outcome
from evalfarm_core.protocol.fleet_status import LATENCY_BOUNDS, FleetStatus, PoolStatus
from evalfarm_gate.monitoring.projects import ProjectFigures
from evalfarm_gate.project import outbox
from evalfarm_gate.project.context import Farm
from evalfarm_gate.runs.state import Decided, Kind, Status
from evalfarm_storage.open_runs import FLEET_REF

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
FRESH_SECONDS = 15

_POOL_GAUGES: dict[str, tuple[str, Callable[[PoolStatus], float | None]]] = {
    "backlog_jobs": ("Jobs that wait for the pool.", lambda pool: pool.backlog),
    "admissible_calls": ("Calls that the limit and the backlog allow at once.", lambda pool: pool.admissible),
    "calls_in_flight": ("Calls under way.", lambda pool: pool.use.in_flight),
    "allowance_used_ratio": ("The share of the allowance used lately.", lambda pool: pool.use.used),
    "limit_requests_per_minute": ("The request limit in force.", lambda pool: pool.use.requests_per_minute),
    "limit_tokens_per_minute": ("The token limit in force.", lambda pool: pool.use.tokens_per_minute),
}


@dataclass(frozen=True)
class _Collected:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def exposition(farm: Farm, projects: Mapping[str, ProjectFigures]) -> bytes:
    return generate_latest(_Collected([*_fleet(farm), *_webhooks(farm), *_projects(projects)]))


def _webhooks(farm: Farm) -> Iterator[Metric]:
    if farm.settings().notify:
        waiting = len(list(farm.store.ref_names(outbox.FOLDER)))
        yield GaugeMetricFamily("evalfarm_webhooks_pending", "Events not yet accepted.", waiting)


def _fleet(farm: Farm) -> Iterator[Metric]:
    try:
        held = farm.store.read_ref(FLEET_REF, FleetStatus)
    except Damaged:
        held = None  # A scheduler would write it anew.
    age = max(0.0, farm.clock() - held.value.updated) if held else None
    up = age is not None and age < FRESH_SECONDS
    yield GaugeMetricFamily("evalfarm_scheduler_up", "1 if a leading scheduler has reported lately.", int(up))
    if held is None:
        return
    yield GaugeMetricFamily("evalfarm_scheduler_report_age_seconds", "Time since its last report.", age)
    pools = held.value.pools
    yield from _counters(pools)
    yield _latency(pools)
    # An old backlog is unknown, not current: an autoscaler must not act on it.
    if up:
        yield from _gauges(held.value)


def _gauges(fleet: FleetStatus) -> Iterator[Metric]:
    yield GaugeMetricFamily("evalfarm_workers", "Workers that are reporting.", fleet.workers)
    yield GaugeMetricFamily(
        "evalfarm_worker_capacity_calls", "Calls that they can hold.", fleet.max_in_flight
    )
    # There even when no pool is, so that an idle farm reads 0 and scales down.
    admissible = sum(pool.admissible for pool in fleet.pools)
    yield GaugeMetricFamily("evalfarm_fleet_admissible_calls", "Admissible calls in all pools.", admissible)
    for name, (text, read) in _POOL_GAUGES.items():
        family = GaugeMetricFamily(f"evalfarm_{name}", text, labels=["pool"])
        for pool in fleet.pools:
            if (value := read(pool)) is not None:
                family.add_metric([_name(pool)], value)
        yield family


def _counters(pools: tuple[PoolStatus, ...]) -> Iterator[Metric]:
    attempts = CounterMetricFamily("evalfarm_attempts", "A 429 is throttled.", labels=["pool", "outcome"])
    tokens = CounterMetricFamily("evalfarm_tokens", "Tokens billed.", labels=["pool", "direction"])
    cost = CounterMetricFamily("evalfarm_cost", "Spend on models that have prices.", labels=["pool"])
    for pool in pools:
        # A series that began at its first event would hide that event from rate().
        for outcome, count in (dict.fromkeys(get_args(Outcome), 0) | pool.outcomes).items():
            attempts.add_metric([_name(pool), outcome], count)
        tokens.add_metric([_name(pool), "input"], pool.input_tokens)
        tokens.add_metric([_name(pool), "output"], pool.output_tokens)
        cost.add_metric([_name(pool)], pool.cost)
    yield from (attempts, tokens, cost)


def _latency(pools: tuple[PoolStatus, ...]) -> Metric:
    family = HistogramMetricFamily("evalfarm_call_seconds", "How long answered calls took.", labels=["pool"])
    bounds = [*(str(float(bound)) for bound in LATENCY_BOUNDS), "+Inf"]
    for pool in pools:
        if len(pool.latency_counts) == len(bounds):
            buckets = list(zip(bounds, accumulate(pool.latency_counts), strict=True))
            family.add_metric([_name(pool)], buckets, pool.latency_seconds)
    return family


def _projects(projects: Mapping[str, ProjectFigures]) -> Iterator[Metric]:
    statuses = GaugeMetricFamily("evalfarm_runs", "Runs by status.", labels=["project", "status"])
    # A gauge, since resuming an invalid run takes its verdict back.
    verdicts = GaugeMetricFamily("evalfarm_verdicts", "Decided runs.", labels=["project", "kind", "verdict"])
    holdouts = GaugeMetricFamily("evalfarm_holdouts_left", "Promotions left.", labels=["project", "pack"])
    for project, (counts, holdouts_left) in projects.items():
        for pack, left in holdouts_left.items():
            holdouts.add_metric([project, pack], left)
        by_status = Counter(dict.fromkeys(get_args(Status), 0))
        for (_, status), count in counts.items():
            by_status[status] += count
        for status, count in by_status.items():
            statuses.add_metric([project, status], count)
        for kind in get_args(Kind):
            for verdict in get_args(Decided):
                verdicts.add_metric([project, kind, verdict], counts[kind, verdict])
    yield from (statuses, verdicts, holdouts)


def _name(pool: PoolStatus) -> str:
    """Jobs that call no model have a pool with no name."""
    return pool.use.name or "none"
