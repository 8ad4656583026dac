"""Reads the maintainer's or the proposer's result. The gate checks a proposal's bounds for itself."""

from __future__ import annotations

from typing import Literal

from evalfarm_core.errors import BadInput
from evalfarm_core.model.briefs import Brief, Findings
from evalfarm_core.model.results import Maintenance, Proposal
from evalfarm_core.model.revisions import Revision, Skill, with_skill
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_gate.scoring.gaps import GapCount
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.reports import GapCause, Gaps
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_storage.store import Store


class ProposerResult(Record):
    """The result of one proposer call in a search."""

    skill: Skill | None
    aim: str | None


class AdviceReport(Stored):
    format: Literal["advice/1"] = "advice/1"
    gaps: Gaps = Gaps()
    findings: Findings | None = None
    skill: Skill | None = None
    candidate: Digest | None = None
    proposals: tuple[ProposerResult, ...] = ()
    """In a search, one for each call, in place of `skill` and `candidate`."""


def read_advice(store: Store, incumbent: Digest | None, results: OrderResults, keep: Keep) -> AdviceReport:
    body = next((body for _, body in results.last_results()), None)
    if isinstance(body, Maintenance) and results.order.kind == "maintain":
        return AdviceReport(findings=body.findings)
    if isinstance(body, Proposal) and results.order.kind == "propose":
        candidate = _candidate(store.get(results.order.parts[0].source, Brief), body.skill, incumbent)
        if candidate:
            model = store.get(incumbent, Revision).model if incumbent else None
            return AdviceReport(
                skill=body.skill, candidate=keep(candidate.model_copy(update={"model": model}))
            )
        cause = GapCause(code="bad_proposal", role="proposer", episodes=1)
        return AdviceReport(gaps=Gaps(count=1, causes=(cause,)))
    gaps = GapCount()
    gaps.add(results, 0, "")
    return AdviceReport(gaps=gaps.gaps())


def read_proposals(store: Store, results: OrderResults) -> AdviceReport:
    bodies, gaps, offers = dict(results.last_results()), GapCount(), []
    for call, part in enumerate(results.order.parts):
        brief, body = store.get(part.source, Brief), bodies.get(call)
        skill = body.skill if isinstance(body, Proposal) else None
        if skill is None:
            gaps.add(results, call, "")
        elif not brief.citable.intersection(skill.evidence_ids):
            skill = None
        offers.append(ProposerResult(skill=skill, aim=brief.aim.pattern if brief.aim else None))
    return AdviceReport(gaps=gaps.gaps(), proposals=tuple(offers))


def _candidate(brief: Brief, skill: Skill, incumbent: Digest | None) -> Revision | None:
    if not brief.citable.intersection(skill.evidence_ids):
        return None
    try:
        return Revision(base=brief.base, skills=with_skill(brief.skills, skill), parent=incumbent)
    except BadInput:
        return None
