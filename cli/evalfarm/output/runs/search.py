"""The search of an auto-improve: each candidate's fate, and the finalist's skills."""

from __future__ import annotations

from textwrap import indent

from evalfarm.output.terminal import Piece, Terminal
from evalfarm_core.api.search import FATES, SearchCandidate, SearchDocument, TrainingGain


def render_search(search: SearchDocument, terminal: Terminal) -> None:
    terminal.line()
    terminal.line(("Search", "bold"), (f"  up to {search.rounds} rounds of {search.proposals}", "dim"))
    if tried := search.candidates[1:]:
        terminal.table(
            ["#", "Round", "On", "Change", "Race", "Check", "Fate"], [_row(each) for each in tried]
        )
        terminal.line((f"  {search.measures}", "dim"))
    for change in (change for each in search.lineage() for change in each.changes):
        terminal.line()
        terminal.single_line(
            (f"  Finalist {change.action} ", "bold"), change.skill.title, (f" ({change.skill.id})", "dim")
        )
        terminal.line(
            indent(change.before or "" if change.action == "removed" else change.skill.instructions, "  > ")
        )
        terminal.single_line((f"  Hypothesis: {change.skill.hypothesis}", "dim"))


def _row(candidate: SearchCandidate) -> list[Piece]:
    style = "green" if candidate.fate in ("led", "finalist") else ""
    return [
        str(candidate.number),
        str(candidate.round),
        f"#{candidate.parent}" if candidate.parent else "incumbent",
        candidate.summary,
        _gain(candidate.race),
        _gain(candidate.check),
        (FATES.get(candidate.fate, candidate.fate), style),
    ]


def _gain(found: TrainingGain | None) -> str:
    return f"{found.gain:+.3f}" if found else ""
