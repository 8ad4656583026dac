"""Why a run may not start. Submitting stops at the first reason, and `plan` lists them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from evalfarm_core.errors import BadInput
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.protocol.run_control import Caps
from evalfarm_core.settings.pricing import prices_of
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project import ledger, pointer
from evalfarm_gate.project.portions import supply_of
from evalfarm_gate.project.revision_models import section_title
from evalfarm_gate.runs.batching import require_batch_apis
from evalfarm_gate.runs.promotion import no_worse, ratios
from evalfarm_gate.runs.savings.reuse import require_reusable
from evalfarm_gate.runs.submitting.draft import Draft
from evalfarm_gate.runs.submitting.variables import require_filled

Check = Callable[[], object]
"""It raises `BadInput` or `Refused`, and writes nothing."""


def prerequisites(draft: Draft) -> Iterator[Check]:
    """What must hold before the draft can be frozen."""
    if draft.kind.activates(draft.request):
        yield partial(no_worse.require_allowed, draft.request, draft.settings)
    if draft.kind.needs_pointer(draft.request) and not draft.has_pointer:
        yield partial(pointer.active, draft.project.store)
    for role in draft.roles:
        yield partial(draft.model, role, draft.settings)
    if any(variation.revision.model is None for variation in draft.variations[1:]):
        yield partial(draft.settings.model, "actor")


def checks(draft: Draft, called: Sequence[tuple[Role, Model]], *, naming_cases: bool) -> Iterator[Check]:
    yield partial(require_filled, draft.project.store, draft.pack, draft.splits, draft.instructions)
    if draft.request.reuse:
        yield partial(require_reusable, draft.request, called)
    if draft.request.batch:
        yield partial(require_batch_apis, called)
    yield partial(require_enforceable, draft.request.caps, called, draft.named_settings)
    yield from draft.kind.admission_checks(draft.project, draft.request)
    if draft.kind.gated:
        yield partial(ratios.require_measurable, draft.request, draft.actors, draft.settings)
    if draft.single_try:
        yield partial(no_worse.require_untried, draft.project, draft.single_try)
    if "holdout" in draft.splits:
        yield partial(_require_a_holdout, draft, naming_cases)


def _require_a_holdout(draft: Draft, naming_cases: bool) -> None:
    store, portion = draft.project.store, draft.settings.gate.holdout_families
    supply = supply_of(store, draft.pack.splits["holdout"], portion, ledger.used(store))
    supply.require_one(draft.identity, naming=naming_cases)


def require_enforceable(caps: Caps, models: Iterable[tuple[Role, Model]], settings: Settings) -> None:
    """A cost cap is hard only if the worst case of every call is known before it leaves."""
    if caps.max_cost is None:
        return
    for role, model in models:
        section = section_title(settings, model, role)
        if prices_of(model, role, settings) is None:
            raise BadInput(
                f"--max-cost needs input_price_per_million and output_price_per_million under {section} in "
                "evalfarm.toml. Add them, or use --max-calls.",
                code="bad_settings",
            )
        if model.max_tokens is None:
            raise BadInput(
                f"--max-cost needs max_tokens under {section} in evalfarm.toml when the run starts (for a "
                "revision's own model, when it was chosen), so that the cost of a call has a bound. "
                "Add it, or use --max-calls.",
                code="bad_settings",
            )
