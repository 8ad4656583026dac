"""Knowledge: an index of the ways in which the actor fails on training cases, as a chain of snapshots."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Literal

from evalfarm_core.model.briefs import Findings, Pattern
from evalfarm_core.records import Digest, Stored
from evalfarm_gate.project.context import Project
from evalfarm_storage.store import Store

_HEAD = "knowledge"
_EVIDENCE_KEPT = 50
# Only runs that overlap in time can come between a run's write and its repeat after a crash.
_REPEAT_SEARCH = 50


class KnowledgeSnapshot(Stored):
    """One for each run, or round of a search, that got as far as proposing, whatever followed."""

    format: Literal["knowledge/1"] = "knowledge/1"
    run: str
    at: datetime
    summary: str
    patterns: tuple[Pattern, ...]
    """The latest first."""
    parent: Digest | None = None
    round: int = 0


class _Head(Stored):
    format: Literal["knowledge-head/1"] = "knowledge-head/1"
    snapshot: Digest


def snapshots(store: Store) -> Iterator[tuple[Digest, KnowledgeSnapshot]]:
    """Newest first."""
    held = store.read_ref(_HEAD, _Head)
    return _chain(store, held.value.snapshot if held else None)


def patterns(store: Store) -> tuple[Pattern, ...]:
    return next((snapshot.patterns for _, snapshot in snapshots(store)), ())


def learn(project: Project, run: str, findings: Findings, round: int = 0) -> None:
    """Merge the maintainer's findings in, once a round. A pattern with a known id replaces that one."""
    store = project.store

    def merged(head: _Head | None) -> _Head:
        recent = list(islice(_chain(store, head.snapshot if head else None), _REPEAT_SEARCH))
        if head and any((snapshot.run, snapshot.round) == (run, round) for _, snapshot in recent):
            return head
        known = {pattern.id: pattern for pattern in recent[0][1].patterns} if recent else {}
        found = {
            pattern.id: _with_evidence_of(known.get(pattern.id), pattern) for pattern in findings.patterns
        }
        snapshot = KnowledgeSnapshot(
            run=run,
            round=round,
            at=project.farm.now(),
            summary=findings.summary,
            patterns=(*found.values(), *(pattern for name, pattern in known.items() if name not in found)),
            parent=head.snapshot if head else None,
        )
        return _Head(snapshot=store.put(snapshot))

    store.update_ref(_HEAD, _Head, merged)


def _chain(store: Store, digest: Digest | None) -> Iterator[tuple[Digest, KnowledgeSnapshot]]:
    while digest:
        snapshot = store.get(digest, KnowledgeSnapshot)
        yield digest, snapshot
        digest = snapshot.parent


def _with_evidence_of(earlier: Pattern | None, pattern: Pattern) -> Pattern:
    cases = dict.fromkeys((*pattern.evidence_ids, *(earlier.evidence_ids if earlier else ())))
    return pattern.model_copy(update={"evidence_ids": tuple(cases)[:_EVIDENCE_KEPT]})
