"""Freezes a request, with the settings and the pointer as they are now, into a spec. It spends nothing."""

from __future__ import annotations

from evalfarm_core.api.requests import RunRequest, Variant
from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Split
from evalfarm_core.model.orders import Arm
from evalfarm_core.model.revisions import Revision, base_text, reads_the_same
from evalfarm_core.model.roles import ROLES, Model
from evalfarm_core.records import Digest
from evalfarm_gate.policy import RULES_VERSION
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack, split_of
from evalfarm_gate.runs.kinds import required
from evalfarm_gate.runs.state import Kind, Spec
from evalfarm_gate.scoring.calibration import store_labels
from evalfarm_storage.store import Store

SPLITS_USED: dict[Kind, tuple[Split, ...]] = {
    "teaching-bench": ("train",),
    "sweep": ("train",),
    "compare": ("validation",),
    "promote": ("validation", "holdout"),
    "auto-improve": ("train", "validation", "holdout"),
}


def freeze(project: Project, request: RunRequest, pack: StoredPack, by: str) -> Spec:
    store, settings = project.store, project.farm.settings()
    warnings: list[str] = []
    labels = None
    splits: tuple[Split, ...]
    if request.kind == "calibrate":
        splits = tuple(split for split in pack.splits if split != "holdout")
        stored = store_labels(store, pack, request.labels)
        labels, roles, generation = store.put(stored), {"judge"}, None
        if stored.unknown_criteria:
            warnings.append(
                f"Labels of criteria not in the pack are left out: {', '.join(stored.unknown_criteria)}."
            )
    else:
        splits = SPLITS_USED[request.kind]
        roles = {role for split in splits for role in split_of(store, pack, split).roles}
        roles |= {"maintainer", "proposer"} if request.kind == "auto-improve" else set()
        stands_alone = splits == ("train",) and request.instructions is not None
        generation = pointer.current(store) if stands_alone else pointer.active(store)
    for split in splits:
        if copies := len(split_of(store, pack, split).merged):
            warnings.append(
                f"{split}: {copies:,} of its families are copies of others, and are counted with them."
            )
    models = {role: settings.model(role) for role in ROLES if role in roles}
    incumbent = generation.revision if generation else None
    candidate = _candidate(store, request, incumbent)
    return Spec(
        id=project.farm.new_id(),
        kind=request.kind,
        by=by,
        at=project.farm.now(),
        pack=pack.digest,
        splits={split: pack.splits[split] for split in splits},
        incumbent=incumbent,
        generation=generation.number if generation else None,
        candidate=candidate,
        policy=settings.gate.policy,
        rules_version=RULES_VERSION,
        repeats=1 if labels else settings.run.repeats,
        models=models,
        variants=tuple(
            _arm(each, required(candidate or incumbent), models["actor"])
            for each in dict.fromkeys(request.variants)
        ),
        labels=labels,
        warnings=tuple(warnings),
    )


def _candidate(store: Store, request: RunRequest, incumbent: Digest | None) -> Digest | None:
    known = store.get(incumbent, Revision) if incumbent else Revision(base="")
    candidate = revised(known, request.instructions, drop_skills=request.drop_skills)
    if request.kind in ("compare", "promote"):
        require_a_change(known, candidate)
    if candidate.instructions == known.instructions:
        return None
    return store.put(candidate.model_copy(update={"parent": incumbent}))


def revised(known: Revision, instructions: str | None, *, drop_skills: bool) -> Revision:
    """What a user's file makes of the incumbent. It has no parent yet."""
    candidate = Revision(
        base=known.base if instructions is None else base_text(instructions),
        skills=() if drop_skills else known.skills,
    )
    if candidate.skills and reads_the_same(candidate.base, known.instructions):
        raise BadInput(
            "These instructions are the active revision's whole text, its skills included, so each skill "
            "would be given twice. Start from `evalfarm revision show --base`."
        )
    return candidate


def require_a_change(known: Revision, candidate: Revision) -> None:
    if reads_the_same(candidate.instructions, known.instructions):
        raise BadInput(
            "The candidate is the same as the active revision, so there is nothing to test. "
            "Edit it first; `evalfarm revision show --base` prints the text in use."
        )


def _arm(variant: Variant, revision: Digest, actor: Model) -> Arm:
    changes = variant.model_dump(exclude_none=True)
    name = " ".join(f"{parameter}={value}" for parameter, value in changes.items()) or "as in the settings"
    return Arm(name=name, revision=revision, actor=actor.model_copy(update=changes))
