"""The documents of a revision and of a generation, and the diff of two revisions."""

from __future__ import annotations

from evalfarm_core.api.revisions import (
    GenerationDocument,
    RevisionDocument,
    RevisionModel,
    difference,
    with_model,
)
from evalfarm_core.model.revisions import Revision
from evalfarm_core.records import Digest, short
from evalfarm_gate.project import pointer
from evalfarm_storage.store import Store


def revision_document(store: Store, name: str) -> RevisionDocument:
    """`name` is anything that `pointer.resolve` takes."""
    now = pointer.active(store) if name == "active" else pointer.current(store)
    digest = now.revision if now and name == "active" else pointer.resolve(store, name)
    revision = store.get(digest, Revision)
    active = now is not None and now.revision == digest
    last = now if active else next((each for each in pointer.history(store) if each.revision == digest), None)
    return RevisionDocument(
        digest=digest,
        generation=last.number if last else None,
        active=active,
        parent=revision.parent,
        instructions=revision.instructions,
        base=revision.base,
        skills=list(revision.skills),
        model=revision.model,
        promotion=last.basis if last and revision.parent else None,
    )


def generation_document(generation: pointer.Generation) -> GenerationDocument:
    return GenerationDocument(
        generation=generation.number,
        digest=generation.revision,
        cause=generation.cause,
        by=generation.by,
        at=generation.at,
        run=generation.run,
        promotion=generation.basis if generation.cause == "promotion" else None,
        reason=generation.reason,
    )


def difference_of(store: Store, old: Digest, new: Digest) -> list[str]:
    revisions = (store.get(digest, Revision) for digest in (old, new))
    texts = (
        with_model(each.instructions, RevisionModel.of(each.model) if each.model else None)
        for each in revisions
    )
    return difference(next(texts), next(texts), short(old), short(new))
