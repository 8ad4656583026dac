"""revision init, show, list, diff, lint and rollback."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalfarm.commands.encoding import encoding_option
from evalfarm.commands.options import FILE
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output, moment
from evalfarm_core.errors import BadInput

if TYPE_CHECKING:
    from evalfarm.client.http import Connection
    from evalfarm.output.terminal import Terminal

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@click.group()
def revision() -> None:
    """Show, list, compare, lint and roll back instructions.

    A REVISION is "active", a generation's number, or at least 8 digits of a digest.
    """


@revision.command()
@click.argument("file", type=FILE)
@encoding_option
@farm_options
def init(file: Path) -> Output:
    """Make the instructions in FILE generation 0. Only while there is no active revision."""
    from evalfarm_core.io.text import read_text

    body = {"instructions": read_text(file)}
    with reach(writing=True) as farm:
        return _now_active(farm.gate.send("POST", "pointer", body, repeatable=False))


@revision.command()
@click.argument("name", metavar="[REVISION]", default="active")
@click.option("--base", is_flag=True, help="Print only the base instructions: the text to edit.")
@farm_options
def show(name: str, base: bool) -> Output:
    """Print a revision; by default the active one."""
    with reach() as farm:
        found = fetch_revision(farm.gate, name)

    def render(terminal: Terminal) -> None:
        if base:
            terminal.verbatim(found["base"])
            return
        generation = "never active" if found["generation"] is None else f"generation {found['generation']}"
        terminal.line((found["digest"], "bold"), f"  {generation}", ", active" if found["active"] else "")
        terminal.line()
        terminal.line(found["instructions"])

    return Output(found, render)


@revision.command("list")
@farm_options
def list_generations() -> Output:
    """List the pointer's history, newest first."""
    from evalfarm_core.records import short

    with reach() as farm:
        history = farm.gate.items("pointer/history")

    def render(terminal: Terminal) -> None:
        if not history:
            terminal.line("There is no revision yet. Run `evalfarm revision init FILE`.")
            return
        rows = (
            [
                str(each["generation"]),
                short(each["digest"]),
                each["cause"],
                moment(each["at"]),
                each["by"],
                each["run"] or "",
            ]
            for each in history
        )
        terminal.table(["Generation", "Revision", "Cause", "When (UTC)", "By", "Run"], rows)

    return Output(history, render)


@revision.command()
@click.argument("old", required=False)
@click.argument("new", required=False)
@encoding_option
@farm_options
def diff(old: str | None, new: str | None) -> Output:
    """Show how two revisions differ. Either may be a FILE of base instructions.

    With one, it is compared with the active revision. With none, the active one is compared with its parent.
    """
    from evalfarm_core.api.revisions import difference

    with reach() as farm:
        if old is None and (old := fetch_revision(farm.gate, "active")["parent"]) is None:
            raise BadInput("The active revision is the first. Name a revision or a file to compare it with.")
        names = (old, new) if new else ("active", old) if os.path.isfile(old) else (old, "active")
        part = "base" if any(os.path.isfile(name) for name in names) else "instructions"
        (old_name, old_text), (new_name, new_text) = (_text_of(farm.gate, name, part) for name in names)
    lines = difference(old_text, new_text, old_name, new_name)

    def render(terminal: Terminal) -> None:
        for line in lines or ["They are the same."]:
            terminal.line((line, _DIFF_STYLES.get(line[:1], "")))

    return Output({"old": old_name, "new": new_name, "diff": "\n".join(lines)}, render)


@revision.command()
@click.argument("target", metavar="[FILE | REVISION]", default="active")
@click.option("--cases", metavar="PACK", help="Also look for text copied from this pack's rubrics.")
@encoding_option
@farm_options
def lint(target: str, cases: str | None) -> Output:
    """Look for length, repeated or conflicting skills, and text copied from a rubric.

    It is diagnostic: it calls no model, reads no holdout and cannot move the pointer. By default it reads
    the active revision; a FILE is read with that revision's skills. Only a broken bound exits 1.
    """
    from evalfarm.commands.linting import lint_target, render_lint

    found = lint_target(target, cases)
    return Output(found, lambda terminal: render_lint(found, terminal), int("bounds" in found.counts))


@revision.command()
@click.argument("name", metavar="[REVISION]", required=False)
@farm_options
def rollback(name: str | None) -> Output:
    """Make an earlier active revision active again, as a new generation.

    By default, the one that the active revision replaced. Running sessions keep their own.
    """
    with reach(writing=True) as farm:
        body = {"to": name, "from_generation": fetch_revision(farm.gate, "active")["generation"]}
        return _now_active(farm.gate.send("POST", "pointer/rollback", body, repeatable=False))


def fetch_revision(gate: Connection, name: str) -> dict[str, Any]:
    from evalfarm.client.http import segment

    found: dict[str, Any] = gate.get(f"revisions/{segment(name)}")
    return found


def _text_of(gate: Connection, name: str, part: str) -> tuple[str, str]:
    from evalfarm_core.io.text import read_text
    from evalfarm_core.model.revisions import base_text
    from evalfarm_core.records import short

    if os.path.isfile(name):
        return name, base_text(read_text(Path(name)))
    found = fetch_revision(gate, name)
    return short(found["digest"]), found[part]


def _now_active(found: dict[str, Any]) -> Output:
    from evalfarm_core.records import short

    said = f"Revision {short(found['digest'])} is active, as generation {found['generation']}."
    return Output(found, lambda terminal: terminal.line(said))
