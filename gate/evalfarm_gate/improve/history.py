"""Tells what auto-improve has learned and tried. This is for people: no brief is made from it."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from evalfarm_core.api.base import Document
from evalfarm_core.model.failure_codes import describe
from evalfarm_core.model.revisions import Skill
from evalfarm_core.records import Digest
from evalfarm_gate.improve import knowledge
from evalfarm_gate.improve.advice import AdviceReport
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.state import Run, Status, Verdict, find_run


class SnapshotDocument(Document):
    digest: str
    parent: str | None
    run: str
    at: datetime
    summary: str
    """The maintainer's."""
    pattern_count: int


class PastProposal(Document):
    run: str
    at: datetime
    status: Status
    accepted: bool
    reasons: list[str]
    candidate: str | None
    skill: Skill | None
    """Null if no reply of the proposer's could be used."""
    problem: str | None
    reply: str | None
    """What was wrong with the last such reply, and how it began."""


def snapshot_document(digest: Digest, snapshot: knowledge.Snapshot) -> SnapshotDocument:
    fields = snapshot.model_dump(include={"parent", "run", "at", "summary"})
    return SnapshotDocument(**fields, digest=digest, pattern_count=len(snapshot.patterns))


def proposals(project: Project) -> Iterator[tuple[Run, AdviceReport]]:
    """Newest first, whatever became of them."""
    for _, snapshot in knowledge.snapshots(project.store):
        if (run := find_run(project, snapshot.run)) and (advice := run.report("propose", AdviceReport)):
            yield run, advice


def proposal_document(run: Run, advice: AdviceReport) -> PastProposal:
    state = run.state
    verdict = run.project.store.get(state.verdict, Verdict) if state.verdict and state.ended_at else None
    cause, last = next(iter(advice.gaps.causes), None), next(iter(advice.gaps.first), None)
    return PastProposal(
        run=run.id,
        at=run.spec.at,
        status=state.status,
        accepted=state.status == "accepted",
        reasons=list(verdict.reasons) if verdict else [],
        candidate=advice.candidate,
        skill=advice.skill,
        problem=(last.detail if last else None) or (describe(cause.code, cause.role) if cause else None),
        reply=last.reply if last else None,
    )
