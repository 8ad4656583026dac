"""What reuse, batch APIs and prompt caching would each take off a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from itertools import chain, cycle

from evalfarm_core.api.plans import PlannedReuse, PlannedSavings
from evalfarm_core.errors import BadInput
from evalfarm_core.model.orders import Arm, Order
from evalfarm_core.model.roles import Role
from evalfarm_core.model.usage import BATCH_PRICE
from evalfarm_core.records import digest_of
from evalfarm_gate.planning.rates import Rates
from evalfarm_gate.planning.workload import Calls, StageWorkload, together
from evalfarm_gate.project.packs import split_of
from evalfarm_gate.runs.batching import batched, require_batch_apis
from evalfarm_gate.runs.partial import selection
from evalfarm_gate.runs.savings.keys import Keys
from evalfarm_gate.runs.savings.lookup import Lookup, Match
from evalfarm_gate.runs.savings.reuse import donors, require_reusable
from evalfarm_gate.runs.submitting.draft import Draft

_UNSTORED = digest_of(b"")


def rates_for(draft: Draft) -> Rates:
    rates = Rates(draft.named_settings, draft.models, draft.actors)
    if not draft.request.batch:
        return rates
    models = {role: batched(model) for role, model in rates.models.items()}
    return replace(rates, models=models, actors=[batched(actor) for actor in rates.actors])


def with_savings(
    draft: Draft, rates: Rates, stages: list[StageWorkload], judged: float
) -> tuple[list[StageWorkload], PlannedSavings]:
    """The stages, less what the run will reuse if it was asked to; and what each saving comes to.

    `judged` is the share of the first split's cases that call the judge.
    """
    reuse, left = _reuse(draft, rates, stages[0].expected, judged)
    if draft.request.reuse:
        stages = [stages[0]._replace(expected=left, most=left), *stages[1:]]
    calls = together(stage.expected for stage in stages)
    cost = rates.amounts(calls, calls).cost
    batch = None
    if cost is not None and _is_allowed(lambda: require_batch_apis(rates.called())):
        batch = cost * (1 - BATCH_PRICE) / (BATCH_PRICE if draft.request.batch else 1)
    return stages, PlannedSavings(reuse=reuse, batch=batch, caching=rates.cache_saving(calls))


def _reuse(draft: Draft, rates: Rates, calls: Calls, judged: float) -> tuple[PlannedReuse | None, Calls]:
    if (
        not _is_allowed(lambda: require_reusable(draft.request, rates.called()))
        or "actor" not in rates.models
    ):
        return None, calls
    episodes, matches = _matches(draft)
    replies, judgments = len(matches), sum(match.source.judgment is not None for match in matches)

    def share(role: Role) -> float:
        return min(1, judgments / (episodes * judged) if role == "judge" and judged else replies / episodes)

    saved = {call: times * share(call.role) for call, times in calls.items()}
    amounts = rates.amounts(saved, saved)
    planned = PlannedReuse(replies=replies, judgments=judgments, calls=amounts.calls, cost=amounts.cost)
    return planned, {call: times - saved[call] for call, times in calls.items()}


def _matches(draft: Draft) -> tuple[int, list[Match]]:
    """The episodes of one pass over the run's first split, and those that could be reused now."""
    project, settings = draft.project, draft.settings
    name, repeats = draft.splits[0], draft.request.repeats or settings.run.repeats
    split = selection(project.store, name, split_of(project.store, draft.pack, name), draft.request.where)
    sides = list(zip(draft.revisions, cycle(draft.actors)))
    order = Order(
        run="",
        number=0,
        kind="cases",
        parts=tuple(part.model_copy(update={"repeats": repeats}) for part in split.parts),
        arms=tuple(Arm(name="", revision=_UNSTORED, actor=actor) for _, actor in sides),
        models={
            role: model for role, model in draft.models.items() if role != "actor" and role in split.roles
        },
    )
    recent = donors(project, project.farm.now() - timedelta(hours=settings.run.reuse_hours))
    if (newest := next(recent, None)) is None:
        return order.episodes, []
    # No revision has empty instructions, so a candidate that was not given matches nothing.
    instructions = [revision.instructions if revision else "" for revision, _ in sides]
    lookup = Lookup(project.store, order, Keys(project.store, order, instructions=instructions), {})
    lookup.search(chain([newest], recent))
    return order.episodes, list(lookup.matches.values())


def _is_allowed(check: Callable[[], None]) -> bool:
    try:
        check()
    except BadInput:
        return False
    return True
