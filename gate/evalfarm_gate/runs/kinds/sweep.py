"""`sweep`: several settings of the actor, side by side on the training cases."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from evalfarm_core.api.requests import RunRequest, Variant
from evalfarm_core.errors import BadInput
from evalfarm_core.model.orders import Arm
from evalfarm_core.model.roles import Model
from evalfarm_core.records import Digest
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack
from evalfarm_gate.runs.kinds.base import Outlined
from evalfarm_gate.runs.kinds.teaching_bench import TeachingBench
from evalfarm_gate.runs.state import Run, Spec, required


class Sweep(TeachingBench):
    takes = TeachingBench.takes | {"variants"}

    def check(self, request: RunRequest) -> None:
        if not request.variants:
            raise BadInput("A sweep needs variants.")

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        return [Outlined("train", arms=len(set(request.variants)))]

    def freeze(self, spec: Spec, project: Project, request: RunRequest, pack: StoredPack) -> Spec:
        revision = required(spec.candidate or spec.incumbent)
        arms = tuple(_arm(each, revision, spec.models["actor"]) for each in dict.fromkeys(request.variants))
        return spec.model_copy(update={"variants": arms})

    def arms(self, run: Run) -> tuple[Arm, ...]:
        return run.spec.variants

    def describe(self, run: Run) -> dict[str, Any]:
        return {"diagnostic": True}

    def notes(self, run: Run) -> Iterable[str]:
        yield "A sweep is diagnostic: it runs training cases only, and cannot move the pointer."


def _arm(variant: Variant, revision: Digest, actor: Model) -> Arm:
    changes = variant.model_dump(exclude_none=True)
    name = " ".join(f"{parameter}={value}" for parameter, value in changes.items()) or "as in the settings"
    return Arm(name=name, revision=revision, actor=actor.model_copy(update=changes))
