"""`sweep`: revisions, models and sampling parameters in every combination, on the training cases."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from typing import Any

from evalfarm_core.api.requests import MAX_VARIANTS, RunRequest, SweptRevision, Variant
from evalfarm_core.errors import BadInput
from evalfarm_core.model.orders import Arm
from evalfarm_core.model.revisions import Revision
from evalfarm_core.records import canonical_bytes, digest_of
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.revision_models import actor_for
from evalfarm_gate.runs.candidates import revised
from evalfarm_gate.runs.kinds.base import Outlined, Variation
from evalfarm_gate.runs.kinds.teaching_bench import TeachingBench
from evalfarm_gate.runs.state import Run
from evalfarm_storage.store import Store


class Sweep(TeachingBench):
    makes_a_trend = False
    takes = TeachingBench.takes | {"variants", "revisions"}

    def check(self, request: RunRequest) -> None:
        if not request.variants and not request.revisions:
            raise BadInput("A sweep needs variants, revisions or both.")

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        return [Outlined("train", arms=len(_combinations(request)))]

    def needs_pointer(self, request: RunRequest) -> bool:
        return not request.revisions and super().needs_pointer(request)

    def variations(
        self, project: Project, request: RunRequest, active: Revision | None, settings: Settings
    ) -> list[Variation]:
        combinations = _combinations(request)
        if request.revisions and request.instructions is not None:
            raise BadInput("A sweep takes instructions or revisions, not both.")
        if (size := len(combinations)) > MAX_VARIANTS:
            raise BadInput(
                f"That is {size:,} combinations, and a sweep takes {MAX_VARIANTS}. Give fewer values."
            )
        if len({each.name for each in request.revisions}) < len(set(request.revisions)):
            raise BadInput("Two of the sweep's revisions have the same name. Give each its own.")
        return [_variation(project.store, settings, active, request, *each) for each in combinations]

    def arms(self, run: Run) -> tuple[Arm, ...]:
        return run.spec.variants

    def describe(self, run: Run) -> dict[str, Any]:
        return {"diagnostic": True}

    def notes(self, run: Run) -> Iterable[str]:
        yield "A sweep is diagnostic: it runs training cases only, and cannot move the pointer."


def _combinations(request: RunRequest) -> list[tuple[SweptRevision | None, Variant]]:
    return list(dict.fromkeys(product(request.revisions or [None], request.variants or [Variant()])))


def _variation(
    store: Store,
    settings: Settings,
    start: Revision | None,
    request: RunRequest,
    swept: SweptRevision | None,
    variant: Variant,
) -> Variation:
    instructions = swept.instructions if swept else request.instructions
    if swept and instructions is None:
        start = store.get(pointer.resolve(store, swept.name), Revision)
    asked = request.model_copy(update={"instructions": instructions, "model": variant.model or request.model})
    revision = start or Revision(base="")
    if changed := revised(start, asked, settings):
        revision = changed.model_copy(update={"parent": start and digest_of(canonical_bytes(start))})
    sampling = variant.model_dump(exclude_none=True, exclude={"model"})
    actor = actor_for(settings, revision).model_copy(update=sampling)
    if variant.max_tokens:
        actor = actor.model_copy(update={"default_cap": False})
    words = [f"{name}={value}" for name, value in variant.model_dump(exclude_none=True).items()]
    name = " ".join([swept.name, *words] if swept else words) or "as in the settings"
    return Variation(name, revision, actor)
