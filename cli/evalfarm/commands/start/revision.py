"""revision init, show, list, diff, lint and rollback."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.commands.shared.options import FILE, model_option, names_a_revision
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output, moment
from evalfarm_core.errors import BadInput

if TYPE_CHECKING:
    from evalfarm.client.http import Connection
    from evalfarm.output.terminal import Terminal
    from evalfarm_core.api.revisions import Promotion, RevisionModel

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@click.group()
def revision() -> None:
    """Show, list, compare, lint and roll back instructions.

    A REVISION is "active", a generation's number, or at least 8 digits of a digest. Where a FILE may be
    given too, write ./0 for a file with such a name.
    """


@revision.command()
@click.argument("file", type=FILE)
@model_option
@encoding_option
@farm_options
def init(file: Path, model: str | None) -> Output:
    """Make the instructions in FILE generation 0. Only while there is no active revision.

    With --model the revision keeps that model and its sampling, whatever the settings say later.
    """
    from evalfarm_core.io.text import read_text

    body = {"instructions": read_text(file), **({"model": model} if model else {})}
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
        if model := _model_of(found):
            terminal.single_line(("Model  ", "dim"), str(model))
        if promotion := _promotion_of(found):
            terminal.line(("Promoted as ", "dim"), f"{promotion}.")
            _render_summed_change(promotion, terminal)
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
        active = _promotion_of(fetch_revision(farm.gate, "active")) if history else None

    def render(terminal: Terminal) -> None:
        if not history:
            terminal.line("There is no revision yet. Run `evalfarm revision init FILE`.")
            return
        rows = (
            [
                str(each["generation"]),
                short(each["digest"]),
                ": ".join(map(str, filter(None, (each["cause"], _promotion_of(each), each.get("reason"))))),
                moment(each["at"]),
                each["by"],
                each["run"] or "",
            ]
            for each in history
        )
        terminal.table(["Generation", "Revision", "Cause", "When (UTC)", "By", "Run"], rows)
        _render_summed_change(active, terminal)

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
        names = (old, new) if new else (old, "active") if names_a_revision(old) else ("active", old)
        whole = all(map(names_a_revision, names))
        (old_name, old_text), (new_name, new_text) = (_text_of(farm.gate, name, whole) for name in names)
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
    from evalfarm.commands.start.linting import lint_target, render_lint

    found = lint_target(target, cases)
    return Output(found, lambda terminal: render_lint(found, terminal), int("bounds" in found.counts))


@revision.command()
@click.argument("name", metavar="[REVISION]", required=False)
@click.option("--reason", metavar="TEXT", help="Why, for the pointer's history.")
@farm_options
def rollback(name: str | None, reason: str | None) -> Output:
    """Make an earlier active revision active again, as a new generation.

    By default, the one that the active revision replaced. Running sessions keep their own.
    """
    with reach(writing=True) as farm:
        before = fetch_revision(farm.gate, "active")
        body = {"to": name, "from_generation": before["generation"]}
        body |= {"reason": reason} if reason else {}
        return _now_active(farm.gate.send("POST", "pointer/rollback", body, repeatable=False), before)


def fetch_revision(gate: Connection, name: str) -> dict[str, Any]:
    from evalfarm.client.http import segment

    found: dict[str, Any] = gate.get(f"revisions/{segment(name)}")
    return found


def _text_of(gate: Connection, name: str, whole: bool) -> tuple[str, str]:
    from evalfarm_core.api.revisions import with_model
    from evalfarm_core.io.text import read_text
    from evalfarm_core.model.revisions import base_text
    from evalfarm_core.records import short

    if not names_a_revision(name):
        return name, base_text(read_text(Path(name)))
    found = fetch_revision(gate, name)
    text = with_model(found["instructions"], _model_of(found)) if whole else found["base"]
    return short(found["digest"]), text


def _model_of(found: dict[str, Any]) -> RevisionModel | None:
    from evalfarm_core.api.revisions import RevisionDocument

    return RevisionDocument.received(found).model


def _promotion_of(found: dict[str, Any]) -> Promotion | None:
    from evalfarm_core.api.revisions import Promotion

    return Promotion.model_validate(found["promotion"], extra="ignore") if found.get("promotion") else None


def _render_summed_change(promotion: Promotion | None, terminal: Terminal) -> None:
    from evalfarm_core.api.phrases import summed_change

    if promotion and promotion.summed_change is not None:
        terminal.line(summed_change(promotion.summed_change, promotion.summed_since or 0, promotion.margin))


def _now_active(found: dict[str, Any], before: dict[str, Any] | None = None) -> Output:
    from evalfarm_core.records import short

    said = f"Revision {short(found['digest'])} is active, as generation {found['generation']}."
    if model := _model_of(found):
        said += f" Its model is {model}."
    elif before and (model := _model_of(before)):
        said += f" It names no model, so [actor] takes the place of {model}."
    return Output(found, lambda terminal: terminal.single_line(said))
