"""Freezes a draft that has been admitted into a spec. It spends nothing."""

from __future__ import annotations

from evalfarm_core.model.orders import Arm
from evalfarm_gate.policy import RULES_VERSION
from evalfarm_gate.runs.partial import narrowed
from evalfarm_gate.runs.promotion.no_worse import sum_so_far
from evalfarm_gate.runs.savings.keys import KEY_VERSION
from evalfarm_gate.runs.state import Spec
from evalfarm_gate.runs.submitting.draft import Draft


def freeze(draft: Draft, by: str, ledger_checked: int) -> Spec:
    project, request, pack, settings = draft.project, draft.request, draft.pack, draft.settings
    store, generation, gated = project.store, draft.generation, draft.kind.gated
    incumbent = generation.revision if generation else draft.incumbent and store.put(draft.incumbent)
    candidate = draft.candidate and store.put(draft.candidate.model_copy(update={"parent": incumbent}))
    spec = Spec(
        id=project.farm.new_id(),
        kind=request.kind,
        by=by,
        at=project.farm.now(),
        pack=pack.digest,
        splits={split: pack.splits[split] for split in draft.splits},
        incumbent=incumbent,
        generation=generation.number if generation else None,
        candidate=candidate,
        policy=settings.gate.policy,
        rules_version=RULES_VERSION,
        goal=request.goal,
        margin=settings.gate.margin,
        repeats=settings.run.repeats,
        models=draft.models,
        candidate_actor=draft.candidate_actor,
        max_cost_ratio=settings.gate.max_cost_ratio if gated else None,
        max_latency_ratio=settings.gate.max_latency_ratio if gated else None,
        variants=tuple(
            Arm(name=name, revision=store.put(revision), actor=actor)
            for name, revision, actor in draft.variations
        ),
        run_labels=request.run_labels,
        batch=request.batch,
        reuse_hours=settings.run.reuse_hours if request.reuse else None,
        reuse_key=KEY_VERSION,
        ledger_checked=ledger_checked,
        single_try=draft.single_try,
        holdout_families=settings.gate.holdout_families if "holdout" in draft.splits else None,
        warnings=tuple(draft.warnings(draft.splits)),
    )
    if generation and request.goal == "no-worse":
        before, since = sum_so_far(generation)
        spec = spec.model_copy(update={"summed_before": before, "summed_since": since})
    return draft.kind.freeze(narrowed(spec, store, request), project, request, pack)
