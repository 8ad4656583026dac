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
from evalfarm_gate.runs.state import Reused, Run, Stage, find_run, required
from evalfarm_gate.scoring.reports import SplitReport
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
    """The scored looks of each recent run whose kind shares its results, newest first."""
    earliest = f"{since:%Y%m%d-%H%M%S}"
    for run_id in sorted(project.store.ref_names("runs", after=earliest), reverse=True):
        with suppress(Damaged):
            if (run := find_run(project, run_id)) and not run.state.pruned and run.spec.at >= since:
                yield from _donors_in(run)


def attach_sources(run: Run, order: Order) -> tuple[Order, dict[str, Any]]:
    """The run's next order with whatever it can reuse, and the fields that its `Stage` should keep."""
    spec, project = run.spec, run.project
    if spec.reuse_hours is None or spec.reuse_key != KEY_VERSION or not _next_is_scored(run):
        return order, {}
    since = project.farm.now() - timedelta(hours=spec.reuse_hours)
    keys = Keys(project.store, order, [stage.order for stage in run.current_stages])
    copied, _ = served_models(project.store, _finished(run.current_stages))
    _, fresh = served_models(project.store, _finished(run.state.stages))
    while True:
        lookup = Lookup(project.store, order, keys, {**copied, **fresh})
        # If the run has started again, it keeps the fresh results that it made before.
        lookup.search(chain(_donors_in(run), donors(project, since)))
        reused = summarise(order, lookup.matches, project.farm.settings())
        # A source may have been pruned meanwhile. The next search then passes over it.
        if all(retain(project, source, by=run.id) for source in reused.runs):
            sources = {episode: match.source for episode, match in lookup.matches.items()}
            return with_sources(project.store, order, sources), {"reused": reused}


def summarise(order: Order, matches: Mapping[int, Match], settings: Settings) -> Reused:
    """Results that a run carries over from before it started again are no saving."""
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


def is_stale(run: Run, manifest: Digest) -> bool:
    """Whether the run, with its last stage's results, holds copies from a model that no longer serves.

    It then starts again, once at most. If the served model changes yet again, the gate finds it invalid.
    """
    stages = run.state.stages
    if stages != run.current_stages or not any(stage.reused and stage.reused.replies for stage in stages):
        return False
    copied, fresh = served_models(run.project.store, [*_finished(stages[:-1]), (stages[-1].order, manifest)])
    return any(model in copied and served - copied[model] for model, served in fresh.items())


def source_problems(run: Run, stage: Stage) -> Iterator[str]:
    """For `verify`: each source must be the same draw as its episode, from a run that may give it.

    `run` is as it stood before the stage.
    """
    store, spec = run.project.store, run.spec
    order = store.get(stage.order, Order)
    if not order.sources or stage.reused is None:
        return
    if spec.reuse_hours is None or not _next_is_scored(run) or not kind_of(spec).shares_results:
        yield f"its {stage.name} stage reuses results, and may not"
        return
    sources = sources_of(store, order)
    own = dict(Keys(store, order, [each.order for each in run.current_stages]).episodes())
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
        for episode, keys in Keys(store, order, donor.earlier).episodes():
            if found := chains.get(episode):
                execution = (
                    copied[episode].execution if episode in copied else (run_id, number, found.execution)
                )
                if episode not in copied:
                    given[found.execution] = (*keys, execution)
                given[found.judgment] = (*keys, execution)
    return given


def _donors_in(run: Run, version: int = KEY_VERSION) -> Iterator[Donor]:
    if not kind_of(run.spec).shares_results or run.spec.reuse_key != version:
        return
    for number, stage in reversed(list(enumerate(run.state.stages))):
        if stage.manifest and _next_is_scored(before := run.before(number)):
            earlier = tuple(each.order for each in before.current_stages)
            yield Donor(stage.order, stage.manifest, run.spec.at, earlier)


def _next_is_scored(run: Run) -> bool:
    """Pairs that confirm a loss were chosen by their results, so they neither take nor give any."""
    stages = run.current_stages
    return not stages or run.project.store.get(required(stages[-1].report), SplitReport).next_look_scored


def _finished(stages: Iterable[Stage]) -> list[tuple[Digest, Digest]]:
    return [(stage.order, required(stage.manifest)) for stage in stages]
