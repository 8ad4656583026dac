"""Freezes a request, with the settings and the pointer as they are now, into a spec. It spends nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Split
from evalfarm_core.model.revisions import Revision, base_text, reads_the_same
from evalfarm_core.model.roles import ROLES
from evalfarm_core.records import Digest
from evalfarm_gate.policy import RULES_VERSION
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack, split_of
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.partial import narrowed
from evalfarm_gate.runs.savings.keys import KEY_VERSION
from evalfarm_gate.runs.state import Spec
from evalfarm_storage.store import Store

_TAKEN_BY_ALL = {"kind", "pack", "key", "force", "max_calls", "max_cost", "run_labels", "reuse", "batch"}


def require_fitting(request: RunRequest) -> None:
    """Refuse a field that this kind of run would ignore."""
    given = request.model_dump(exclude_defaults=True, exclude=_TAKEN_BY_ALL | kind_of(request).takes)
    if given:
        raise BadInput(f"{request.kind} takes no {', '.join(given)}. Leave that out.")


def freeze(project: Project, request: RunRequest, pack: StoredPack, by: str) -> Spec:
    store, settings, kind = project.store, project.farm.settings(), kind_of(request)
    splits = kind.splits(request, settings, pack)
    roles = kind.roles(project, pack, splits)
    generation = pointer.active(store) if kind.needs_pointer(request) else pointer.current(store)
    models = {role: settings.model(role) for role in ROLES if role in roles}
    incumbent = generation.revision if generation else None
    spec = Spec(
        id=project.farm.new_id(),
        kind=request.kind,
        by=by,
        at=project.farm.now(),
        pack=pack.digest,
        splits={split: pack.splits[split] for split in splits},
        incumbent=incumbent,
        generation=generation.number if generation else None,
        candidate=_candidate(store, request, incumbent),
        policy=settings.gate.policy,
        rules_version=RULES_VERSION,
        goal=request.goal,
        margin=settings.gate.margin,
        repeats=settings.run.repeats,
        models=models,
        run_labels=request.run_labels,
        batch=request.batch,
        reuse_hours=settings.run.reuse_hours if request.reuse else None,
        reuse_key=KEY_VERSION,
        warnings=tuple(copied_families(store, pack, splits)),
    )
    return kind.freeze(narrowed(spec, store, request), project, request, pack)


def copied_families(store: Store, pack: StoredPack, splits: Iterable[Split]) -> Iterator[str]:
    for split in splits:
        if copies := len(split_of(store, pack, split).merged):
            yield f"{split}: {copies:,} of its families are copies of others, and are counted with them."


def _candidate(store: Store, request: RunRequest, incumbent: Digest | None) -> Digest | None:
    known = store.get(incumbent, Revision) if incumbent else Revision(base="")
    candidate = revised(known, request.instructions, drop_skills=request.drop_skills)
    if kind_of(request).needs_a_change():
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
