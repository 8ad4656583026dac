"""What auto-improve has learned and tried, across runs."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from evalfarm_core.api.base import Document
from evalfarm_core.model.failure_codes import describe
from evalfarm_core.model.revisions import Revision, Skill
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
    round: int
    """Of a search, or else 0."""
    at: datetime
    status: Status
    accepted: bool
    reasons: list[str]
    candidate: str | None
    """Null for a search's proposal that its finalist does not hold."""
    skill: Skill | None
    """Null if no reply of the proposer's could be used."""
    problem: str | None
    reply: str | None
    """What was wrong with the last such reply, and how it began."""


def snapshot_document(digest: Digest, snapshot: knowledge.KnowledgeSnapshot) -> SnapshotDocument:
    fields = snapshot.model_dump(include={"parent", "run", "at", "summary"})
    return SnapshotDocument(**fields, digest=digest, pattern_count=len(snapshot.patterns))


class ProposerCall(NamedTuple):
    """One call to the proposer."""

    run: Run
    round: int
    call: int
    advice: AdviceReport
    skill: Skill | None

    @property
    def key(self) -> str:
        return f"{self.run.id}.{self.round}.{self.call}" if self.round else self.run.id

    def verdict(self) -> Verdict | None:
        state = self.run.state
        return (
            self.run.project.store.get(state.verdict, Verdict) if state.verdict and state.ended_at else None
        )

    def candidate(self) -> Digest | None:
        """The revision in which the skill went to the gate. In a search, only the finalist's skills do."""
        if not self.round:
            return self.advice.candidate
        verdict = self.verdict()
        finalist = verdict.candidate if verdict else None
        held = finalist and self.skill in self.run.project.store.get(finalist, Revision).skills
        return finalist if held else None


def proposals(project: Project) -> Iterator[ProposerCall]:
    """Newest first, whatever became of them."""
    for _, snapshot in knowledge.snapshots(project.store):
        run = find_run(project, snapshot.run)
        for stage in run.state.stages if run else ():
            if run and stage.report and (stage.name, stage.round) == ("propose", snapshot.round):
                advice = project.store.get(stage.report, AdviceReport)
                for call, skill in enumerate([each.skill for each in advice.proposals] or [advice.skill]):
                    yield ProposerCall(run, stage.round, call, advice, skill)


def proposal_document(proposed: ProposerCall) -> PastProposal:
    run, gaps = proposed.run, proposed.advice.gaps
    candidate, verdict = proposed.candidate(), proposed.verdict()
    tested = candidate is not None or not proposed.round
    cause, last = (
        (None, None) if proposed.skill else (next(iter(gaps.causes), None), next(iter(gaps.first), None))
    )
    return PastProposal(
        run=run.id,
        round=proposed.round,
        at=run.spec.at,
        status=run.state.status,
        accepted=tested and run.state.status == "accepted",
        reasons=list(verdict.reasons) if verdict and tested else [],
        candidate=candidate,
        skill=proposed.skill,
        problem=(last.detail if last else None) or (describe(cause.code, cause.role) if cause else None),
        reply=last.reply if last else None,
    )
