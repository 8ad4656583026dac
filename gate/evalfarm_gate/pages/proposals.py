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
        yield Tried(proposal, *_outcome(proposal, _fate(proposed, run), run))


def _outcome(proposal: PastProposal, fate: str | None, run: RunDocument) -> tuple[str, str, str]:
    if proposal.skill is None:
        return "No usable reply", "warn", proposal.problem or ""
    # A duplicate's skill is in the finalist too, but as another proposal's.
    if fate and (fate == "duplicate" or not proposal.candidate):
        return "Not tested", "plain", f"In the search, on training cases alone: {FATES.get(fate, fate)}."
    if run.activated:
        return "Promoted", "good", phrases.outcome(run)
    outcome, tone = _BY_STATUS.get(run.status, ("Not tested", "plain"))
    return outcome, tone, phrases.outcome(run) if run.status in ("rejected", "invalid", "refused") else ""


def _fate(proposed: ProposerCall, run: RunDocument) -> str | None:
    """None outside a search, and while the search could still take it to the gate."""
    candidates = run.search.candidates[1:] if run.search else []
    fates = [each.fate for each in candidates if each.round == proposed.round and not each.combines]
    fate = fates[proposed.call] if proposed.call < len(fates) else None
    decided = run.status in ("completed", "accepted", "rejected")
    return None if fate in ("racing", "led", "combined", "finalist") and not decided else fate
