"""What auto-improve has learned and tried."""

from __future__ import annotations

from textwrap import indent
from typing import Any

from evalfarm.output.result import moment
from evalfarm.output.terminal import Piece, Terminal
from evalfarm_core.records import short

_NOTHING = "There is no knowledge yet. `evalfarm auto-improve --cases PACK` gathers it."
_CASES_SHOWN = 3


def render_index(found: dict[str, list[Any]], terminal: Terminal) -> None:
    if not found["snapshots"]:
        terminal.line(_NOTHING)
        return
    patterns = [[each["id"], each["title"], _some(each["evidence_ids"])] for each in found["patterns"]]
    proposals = [
        [each["skill"]["id"] if each["skill"] else "(none usable)", _outcome(each), each["run"]]
        for each in found["proposals"]
    ]
    snapshots = [
        [short(each["digest"]), moment(each["at"]), str(each["pattern_count"]), each["run"]]
        for each in found["snapshots"]
    ]
    for header, rows in (
        (["Pattern", "Title", "Evidence (training cases)"], patterns),
        (["Proposed skill", "Outcome", "Run"], proposals),
        (["Snapshot", "When (UTC)", "Patterns", "Run"], snapshots),
    ):
        if rows:
            terminal.table(header, rows)
            terminal.line()
    terminal.line(("To read one in full: evalfarm knowledge show ID", "dim"))


def render_details(found: dict[str, Any], terminal: Terminal) -> None:
    snapshot = found["snapshot"]
    if snapshot is None:
        terminal.line(_NOTHING)
        return
    origin = f"  {moment(snapshot['at'])} UTC, run {snapshot['run']}"
    terminal.line((f"Snapshot {short(snapshot['digest'])}", "bold"), (origin, "dim"))
    terminal.line(indent(snapshot["summary"], "  "))
    for pattern in found["patterns"]:
        terminal.line()
        terminal.single_line((f"Pattern {pattern['id']}: ", "bold"), pattern["title"])
        if pattern["summary"] not in pattern["markdown"]:
            terminal.line(indent(pattern["summary"], "  "))
        terminal.line(indent(pattern["markdown"], "  "))
        terminal.single_line((f"  Evidence: {', '.join(pattern['evidence_ids'])}", "dim"))
    for proposal in found["proposals"]:
        terminal.line()
        terminal.line((f"Proposal of run {proposal['run']}: ", "bold"), _outcome(proposal))
        _proposal(proposal, terminal)


def _proposal(proposal: dict[str, Any], terminal: Terminal) -> None:
    if skill := proposal["skill"]:
        terminal.single_line(f"  {skill['title']} ", (f"({skill['id']})", "dim"))
        terminal.line(indent(skill["instructions"], "  "))
        terminal.single_line((f"  Hypothesis: {skill['hypothesis']}", "dim"))
        terminal.single_line((f"  Cites: {', '.join(skill['evidence_ids'])}", "dim"))
        return
    terminal.single_line(f"  No reply could be used. {proposal['problem']}")
    if proposal["reply"]:
        terminal.line((indent(proposal["reply"], "  "), "dim"))


def _outcome(proposal: dict[str, Any]) -> Piece:
    if proposal.get("round") and not proposal["candidate"]:
        return f"tried on training in round {proposal['round']}"
    reasons = f" ({', '.join(proposal['reasons'])})" if proposal["reasons"] else ""
    return proposal["status"] + reasons, "green" if proposal["accepted"] else ""


def _some(ids: list[str]) -> str:
    more = f" and {len(ids) - _CASES_SHOWN} more" if len(ids) > _CASES_SHOWN else ""
    return ", ".join(ids[:_CASES_SHOWN]) + more
