"""`--reuse`: which stages may take results from which runs, and the checks that keep a verdict honest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput, Damaged
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.model.usage import Usage
from evalfarm_core.records import Digest
from evalfarm_core.settings.pricing import prices_of
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.retention import retain
from evalfarm_gate.runs.savings.keys import KEY_VERSION, Keys
from evalfarm_gate.runs.savings.lookup import Donor, Lookup, Match, chains_of, served_models
from evalfarm_gate.runs.state import Reused, Run, Stage, find_run
from evalfarm_gate.scoring.sources import sources_of, with_sources


def require_reusable(request: RunRequest, models: Iterable[tuple[Role, Model]]) -> None:
    if not kind_of(request).shares_results:
        raise BadInput(
            f"{request.kind} always runs fresh: only teaching-bench, compare and sweep take --reuse. "
            "Leave it out."
        )
    for _, model in models:
        if model.is_application and not model.version:
            raise BadInput(
                "--reuse cannot tell whether your application's code has changed. Set version under "
                f"[providers.{model.provider}], and change it with each deploy; or leave --reuse out."
            )


def donors(project: Project, since: datetime) -> Iterator[Donor]:
    """The first look of each recent run whose kind shares its results, newest first."""
    earliest = f"{since:%Y%m%d-%H%M%S}"
    for run_id in sorted(project.store.ref_names("runs", after=earliest), reverse=True):
        with suppress(Damaged):
            if (run := find_run(project, run_id)) and not run.state.pruned and run.spec.at >= since:
                yield from _donors_in(run)


def attach_sources(run: Run, order: Order, round: int) -> tuple[Order, dict[str, Any]]:
    """The run's next order with whatever it can reuse, and the fields that its `Stage` should keep."""
    spec, project = run.spec, run.project
    if spec.reuse_hours is None or round or spec.reuse_key != KEY_VERSION:
        return order, {}
    since = project.farm.now() - timedelta(hours=spec.reuse_hours)
    while True:
        lookup = Lookup(project.store, order)
        # Its own superseded stage goes first, since that shows which models serve now.
        lookup.search(chain(_donors_in(run), donors(project, since)))
        reused = summarise(order, lookup.matches, project.farm.settings())
        # A source may have been pruned meanwhile. The next search then passes over it.
        if all(retain(project, source, by=run.id) for source in reused.runs):
            sources = {episode: match.source for episode, match in lookup.matches.items()}
            return with_sources(project.store, order, sources), {"reused": reused}


def summarise(order: Order, matches: Mapping[int, Match], settings: Settings) -> Reused:
    """Results that a run carries over from its own superseded stage are no saving."""
    taken: defaultdict[tuple[Role, int], Usage] = defaultdict(Usage)
    runs: set[str] = set()
    ages, judgments = [], 0
    for episode, (source, at, usage) in matches.items():
        if source.execution.run == order.run:
            continue
        judged = source.judgment is not None and source.judgment.run != order.run
        ages.append(at)
        judgments += judged
        runs |= {ref.run for ref in source if ref}
        for role, amount in usage.items():
            if role != "judge" or judged:
                account = role, order.slot(episode).arm if role == "actor" else 0
                taken[account] = taken[account].plus(amount)
    costs = []
    for (role, arm), amount in taken.items():
        prices = prices_of(order.arms[arm].actor if role == "actor" else order.models[role], role, settings)
        costs.append(prices.cost(amount) if prices else None)
    return Reused(
        replies=len(ages),
        judgments=judgments,
        oldest_at=min(ages, default=None),
        runs=tuple(sorted(runs - {order.run})),
        calls=sum(amount.calls for amount in taken.values()),
        cost=None if None in costs else sum(filter(None, costs)),
    )


def is_stale(run: Run, stage: Stage, manifest: Digest) -> bool:
    """Whether the stage paired results of a model that no longer serves with new ones, and must run again.

    It happens once at most. If the served model changes yet again, the gate finds the run invalid.
    """
    if not (stage.reused and stage.reused.replies) or any(each.superseded for each in run.state.stages):
        return False
    store = run.project.store
    old: defaultdict[object, set[str]] = defaultdict(set)
    new: defaultdict[object, set[str]] = defaultdict(set)
    for model, served, is_copy in served_models(store, store.get(stage.order, Order), manifest):
        (old if is_copy else new)[model] |= served
    return any(old[model] and served - old[model] for model, served in new.items())


def source_problems(run: Run, stage: Stage) -> Iterator[str]:
    """For `verify`: each source must be the same draw as its episode, from a run that may give it."""
    store, spec = run.project.store, run.spec
    order = store.get(stage.order, Order)
    if not order.sources or stage.reused is None:
        return
    if spec.reuse_hours is None or stage.round or not kind_of(spec).shares_results:
        yield f"its {stage.name} stage reuses results, and may not"
        return
    sources = sources_of(store, order)
    own = {episode: keys for episode, keys in Keys(store, order).episodes() if episode in sources}
    since = spec.at - timedelta(hours=spec.reuse_hours)
    for run_id, number in sorted({ref[:2] for source in sources.values() for ref in source if ref}):
        given = _given_by(run.project, run_id, number, since, spec.reuse_key)
        for episode, (execution, judgment) in sources.items():
            reply = (
                execution[:2] != (run_id, number)
                or given.get(execution.place, ("",))[0] == own[episode].reply
            )
            judged = (
                not judgment
                or judgment[:2] != (run_id, number)
                or given.get(judgment.place) == (*own[episode], execution)
            )
            if not (reply and judged):
                yield f"its {stage.name} stage reuses a result of run {run_id} that it may not"
                break


def _given_by(
    project: Project, run_id: str, number: int, since: datetime, version: int
) -> dict[object, tuple[object, ...]]:
    """By place, the keys of each result that a stage made itself, and the reply that it rests on."""
    source, store = find_run(project, run_id), project.store
    given: dict[object, tuple[object, ...]] = {}
    for donor in _donors_in(source, version) if source and source.spec.at >= since else ():
        if (order := store.get(donor.order, Order)).number != number:
            continue
        chains, copied = chains_of(store, donor.manifest), sources_of(store, order)
        for episode, keys in Keys(store, order).episodes():
            if found := chains.get(episode):
                execution = (
                    copied[episode].execution if episode in copied else (run_id, number, found.execution)
                )
                if episode not in copied:
                    given[found.execution] = (*keys, execution)
                given[found.judgment] = (*keys, execution)
    return given


def _donors_in(run: Run, version: int = KEY_VERSION) -> Iterator[Donor]:
    if kind_of(run.spec).shares_results and run.spec.reuse_key == version:
        for stage in reversed(run.state.stages):
            if stage.manifest and not stage.round and stage.name in ("train", "validation"):
                yield Donor(stage.order, stage.manifest, run.spec.at)
