"""Erases a learner. A record is deleted before any that it refers to, so an interruption damages nothing."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Literal

from evalfarm_core.api.maintenance import ErasedDocument, ErasureDocument
from evalfarm_core.records import Digest, Stored
from evalfarm_gate.bench.imports import IMPORTS_REF, Batch, Import, Imports, Observation
from evalfarm_gate.learners import checks, sessions
from evalfarm_gate.learners.opening import release_keys
from evalfarm_gate.project.context import Project
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import Store

_FOLDER = "erasures"
_BATCH_START = b'{"format":"observations/1"'


class _Erasure(Stored):
    """All that is kept: it says neither who was erased nor how much."""

    format: Literal["erasure/1"] = "erasure/1"
    by: str
    at: datetime


def erase(project: Project, learner: str, by: str) -> ErasedDocument:
    store = project.store
    every_session = prefetched(partial(sessions.find_session, project), store.ref_names(sessions.FOLDER))
    session_ids = {each.id for each in every_session if each and each.learner == learner}
    every_check = checks.load_checks(project, checks.check_ids(project))
    check_ids = {each.id for each in every_check if each.learner == learner}
    batches = _batches_with(store, lambda each: each.learner == learner or each.session in session_ids)
    if not (session_ids or check_ids or batches):
        return ErasedDocument(id=None, sessions=0, learning_checks=0, imported_records=0)
    erasure_id = project.farm.new_id()
    store.swap_ref(f"{_FOLDER}/{erasure_id}", None, _Erasure(by=by, at=project.farm.now()))
    rewrite = partial(_rewrite_imports, store, learner, session_ids, batches)
    records = rewrite()
    for digest in batches:
        store.delete(digest)
    # An import that was under way may have stored one of those batches. Writing the list again either
    # erases from that import too, or makes it lose its compare-and-swap and store its batch afresh.
    records += rewrite()
    for folder, ids in ((checks.FOLDER, check_ids), (sessions.FOLDER, session_ids)):
        release_keys(store, folder, ids)
        for record_id in ids:
            store.delete_ref(f"{folder}/{record_id}")
    return ErasedDocument(
        id=erasure_id, sessions=len(session_ids), learning_checks=len(check_ids), imported_records=records
    )


def erasure_ids(store: Store) -> list[str]:
    """Newest first."""
    return sorted(store.ref_names(_FOLDER), reverse=True)


def erasure_document(store: Store, erasure_id: str) -> ErasureDocument:
    held = store.read_ref(f"{_FOLDER}/{erasure_id}", _Erasure)
    assert held, "Erasures are never deleted."
    return ErasureDocument(id=erasure_id, by=held.value.by, at=held.value.at)


def _batches_with(store: Store, matches: Callable[[Observation], bool]) -> dict[Digest, Batch]:
    """Reads every object, because `bench forget` and failed imports leave batches that nothing names."""

    def read(digest: Digest) -> tuple[Digest, Batch] | None:
        if not (store.find_bytes(digest) or b"").startswith(_BATCH_START):
            return None
        batch = store.get(digest, Batch)
        return (digest, batch) if any(map(matches, batch.observations)) else None

    return dict(filter(None, prefetched(read, store.digests("objects"))))


def _rewrite_imports(store: Store, learner: str, session_ids: set[str], batches: dict[Digest, Batch]) -> int:
    """Returns how many records were taken out."""
    while True:
        held = store.read_ref(IMPORTS_REF, Imports)
        before = held.value.imports if held else ()
        rewritten = (
            _without(store, each, batches[each.batch], learner, session_ids)
            if each.batch in batches
            else each
            for each in before
        )
        after = tuple(filter(None, rewritten))
        if store.swap_ref(IMPORTS_REF, held, Imports(imports=after)):
            return _count(before) - _count(after)


def _without(store: Store, entry: Import, batch: Batch, learner: str, session_ids: set[str]) -> Import | None:
    kept = tuple(
        each.model_copy(update={"session": None}) if each.session in session_ids else each
        for each in batch.observations
        if each.learner != learner
    )
    if not kept:
        return None
    digest, quiz_results = store.put(Batch(observations=kept)), sum(each.score is not None for each in kept)
    name = re.compile(rf"(?<![^\W_]){re.escape(learner)}(?![^\W_])", re.IGNORECASE)
    return entry.model_copy(
        update={
            "name": name.sub("(erased)", entry.name),
            "source": name.sub("(erased)", entry.source),
            # The digest of the original rows would confirm a guess at the erased ones.
            "rows": digest,
            "batch": digest,
            "quiz_results": quiz_results,
            "feedback": len(kept) - quiz_results,
            "unknown_revision": sum(each.revision is None for each in kept),
        }
    )


def _count(imports: tuple[Import, ...]) -> int:
    return sum(each.quiz_results + each.feedback for each in imports)
