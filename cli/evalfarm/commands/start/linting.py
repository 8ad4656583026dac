"""Lints a file or a revision: at the gate, or here where there is no farm to ask."""

from __future__ import annotations

import os
from pathlib import Path

from evalfarm.client.http import SLOW
from evalfarm.client.runs import pack_name
from evalfarm.commands.shared.options import names_a_revision
from evalfarm.embedded.reach import chosen, reach
from evalfarm.output.terminal import Terminal
from evalfarm_core.api import phrases
from evalfarm_core.io.text import read_text
from evalfarm_core.model.revisions import MAX_BASE_CHARACTERS, Revision, base_text
from evalfarm_gate.improve.lint import LintDocument, lint
from evalfarm_packs.read import read_pack


def lint_target(target: str, cases: str | None) -> LintDocument:
    text = None if names_a_revision(target) else read_text(Path(target))
    if text is not None and len(text) > MAX_BASE_CHARACTERS:
        return lint(Revision(base=text))  # No gate would take it.
    if text is not None and not (chosen("url") or chosen("config") or os.path.exists("evalfarm.toml")):
        revision = Revision(base=base_text(text))
        if cases is None:
            return lint(revision)
        with read_pack(Path(cases)) as pack:
            return lint(revision, pack.cases())
    request = {"revision": target} if text is None else {"instructions": text}
    with reach(writing=cases is not None) as farm:
        if cases is not None:
            request["pack"] = pack_name(farm.gate, cases)
        return LintDocument.received(farm.gate.send("POST", "lint", request, timeout=SLOW))


def render_lint(found: LintDocument, terminal: Terminal) -> None:
    for finding in found.findings:
        style = "bold red" if finding.severity == "error" else "yellow"
        terminal.single_line(
            (f"{finding.severity} {finding.rule}", style), f"  {finding.where}: {finding.message}"
        )
    total = sum(found.counts.values())
    shown = f" ({len(found.findings)} shown)" if total > len(found.findings) else ""
    size = f"{phrases.count(found.characters, 'character')} and {phrases.count(found.skills, 'skill')}"
    terminal.line((f"{phrases.count(total, 'finding')}{shown}", "bold"), f" in {size}.")
    if found.cases_checked is None:
        terminal.line(("No rubric was read. To look for text copied from one, add --cases PACK.", "dim"))
    else:
        cases = phrases.count(found.cases_checked, "case")
        terminal.line((f"The rubrics of {cases} were read; a holdout's never are.", "dim"))
    terminal.line((found.note, "dim"))
