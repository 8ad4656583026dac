"""Erases a learner. A record is deleted before any that it refers to, so an interruption damages nothing."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from evalfarm_core.api.maintenance import ErasedDocument, ErasureDocument
from evalfarm_core.errors import Damaged
from evalfarm_core.records import Digest, Stored
from evalfarm_gate.bench.imports import (
    IMPORTS_REF,
    Import,
    Imports,
    Observation,
    ObservationBatch,
    imports,
    put_batch,
)
from evalfarm_gate.learners import checks, sessions
from evalfarm_gate.learners.opening import release_keys
from evalfarm_gate.project.context import Project
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import Store

_FOLDER = "erasures"
_BATCH_START = b'{"format":"observations/1"'
_SMALL_NUMBER = re.compile(r"[0-9]{1,4}")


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
    imported = _ImportedRecords(store, learner, session_ids)
    batches = imported.find_batches()
    if not (session_ids or check_ids or batches):
        return ErasedDocument(id=None, sessions=0, learning_checks=0, imported_records=0)

    erasure_id = project.farm.new_id()
    store.swap_ref(f"{_FOLDER}/{erasure_id}", None, _Erasure(by=by, at=project.farm.now()))
    records = imported.erase(batches)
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


@dataclass(frozen=True)
class _ImportedRecords:
    """The imported records that name the learner, or one of their sessions."""

    store: Store
    learner: str
    session_ids: set[str]

    def find_batches(self) -> set[Digest]:
        """Reads every object, because `bench forget` and failed imports leave batches that nothing names."""
        found = self._matching(self.store.digests("objects"))
        # Another learner's erasure may have moved the records to a new batch meanwhile.
        return found or self._matching(each.batch for each in imports(self.store))

    def erase(self, batches: set[Digest]) -> int:
        """Rewrites the imports, deletes `batches` and those that it replaced, and counts the records."""
        while True:
            held = self.store.read_ref(IMPORTS_REF, Imports)
            before = held.value.imports if held else ()
            try:
                affected = list(prefetched(self._if_affected, before, ahead=4))
            except Damaged:
                if held and self.store.ref_version(IMPORTS_REF) != held.version:
                    continue  # Another erasure has just replaced that batch.
                raise
            after = tuple(filter(None, map(self._rewritten, before, affected)))
            old, new = {each.batch for each in before}, {each.batch for each in after}
            # Written even if it is unchanged: an import that is under way must not come to name one of
            # `batches`. It loses its compare-and-swap, and stores its records afresh.
            won = self.store.swap_ref(IMPORTS_REF, held, Imports(imports=after))
            # What a loser wrote may hold a learner whom the winner has erased.
            for digest in (batches | old) - new if won else new - old:
                self.store.delete(digest)
            if won:
                return _count(before) - _count(after)

    def _matches(self, found: Iterable[Observation]) -> bool:
        return any(each.learner == self.learner or each.session in self.session_ids for each in found)

    def _matching(self, digests: Iterable[Digest]) -> set[Digest]:
        def if_it_matches(digest: Digest) -> Digest | None:
            data = self.store.find_bytes(digest) or b""
            if not data.startswith(_BATCH_START):
                return None
            return digest if self._matches(ObservationBatch.model_validate_json(data).observations) else None

        return set(filter(None, prefetched(if_it_matches, digests)))

    def _if_affected(self, entry: Import) -> tuple[Observation, ...]:
        found = self.store.get(entry.batch, ObservationBatch).observations
        return found if self._matches(found) else ()

    def _rewritten(self, entry: Import, found: tuple[Observation, ...]) -> Import | None:
        """`found` is the import's records if any must change. None if nothing is left of the import."""
        if not found:
            return entry
        kept = [
            each.model_copy(update={"session": None}) if each.session in self.session_ids else each
            for each in found
            if each.learner != self.learner
        ]
        if not kept:
            return None
        digest, quiz_results = put_batch(self.store, kept), sum(each.score is not None for each in kept)
        return entry.model_copy(
            update={
                "name": self._without_name(entry.name),
                "source": self._without_name(entry.source),
                # The digest of the original rows would confirm a guess at the erased ones.
                "rows": digest,
                "batch": digest,
                "quiz_results": quiz_results,
                "feedback": len(kept) - quiz_results,
                "unknown_revision": sum(each.revision is None for each in kept),
            }
        )

    def _without_name(self, text: str) -> str:
        # The 2 in "term 2" is not learner 2, and a renamed source would count its next import twice.
        if _SMALL_NUMBER.fullmatch(self.learner):
            return text
        return re.sub(rf"(?i)(?<![^\W_]){re.escape(self.learner)}(?![^\W_])", "(erased)", text)


def _count(entries: tuple[Import, ...]) -> int:
    return sum(each.quiz_results + each.feedback for each in entries)
