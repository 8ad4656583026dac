"""What became of each skill that auto-improve has proposed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from evalfarm_core.api import phrases
from evalfarm_core.api.runs import RunDocument
from evalfarm_core.api.search import FATES
from evalfarm_gate.improve.history import PastProposal, ProposerCall, proposal_document
from evalfarm_gate.runs.view import run_document

_BY_STATUS = {
    "accepted": ("Passed, not promoted", "good"),
    "rejected": ("Rejected", "bad"),
    "invalid": ("No verdict", "warn"),
    "refused": ("No verdict", "warn"),
    "cancelled": ("Cancelled, with no verdict", "plain"),
    "paused": ("Paused, with no verdict yet", "warn"),
    "running": ("Being tested", "live"),
}


class Tried(NamedTuple):
    proposal: PastProposal
    outcome: str
    tone: str
    why: str


def outcomes(proposals: Iterable[ProposerCall]) -> Iterator[Tried]:
    run: RunDocument | None = None
    for proposed in proposals:
        run = run if run and run.id == proposed.run.id else run_document(proposed.run)
        proposal = proposal_document(proposed)
        yield Tried(proposal, *_outcome(proposal, run))


def _outcome(proposal: PastProposal, run: RunDocument) -> tuple[str, str, str]:
    if proposal.skill is None:
        return "No usable reply", "warn", proposal.problem or ""
    if proposal.round and not proposal.candidate and (fate := _fate(proposal, run)):
        return "Not tested", "plain", f"In the search, on training cases alone: {fate}."
    if run.activated:
        return "Promoted", "good", phrases.outcome(run)
    outcome, tone = _BY_STATUS.get(run.status, ("Not tested", "plain"))
    return outcome, tone, phrases.outcome(run) if run.status in ("rejected", "invalid", "refused") else ""


def _fate(proposal: PastProposal, run: RunDocument) -> str | None:
    """None while the search has not settled it."""
    for each in run.search.candidates if run.search else ():
        skills = [change.skill.model_dump() for change in each.changes]
        if each.round == proposal.round and proposal.skill and skills == [proposal.skill.model_dump()]:
            decided = run.status in ("completed", "accepted", "rejected")
            unsettled = each.fate in ("racing", "led", "combined", "finalist") and not decided
            return None if unsettled else FATES.get(each.fate, each.fate)
    return None
