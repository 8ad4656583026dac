"""`evalfarm pack`: the commands that work on pack files. They need no settings and call no model."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalfarm.commands.shared.encoding import encoding_option, file_warnings
from evalfarm.commands.shared.sheet_options import column_option, columns_of, rubric_option
from evalfarm.commands.start import pack_registry
from evalfarm.output.result import Output, json_option
from evalfarm_packs.formats.names import TOOLS, Tool, format_of

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal
    from evalfarm_packs.pack import Pack
    from evalfarm_packs.split import Shares

_FILE = click.Path(path_type=Path, readable=False)


def _shares(_context: click.Context, _option: click.Parameter, text: str) -> Shares:
    from evalfarm_core.model.cases import SPLITS

    parts = re.split(r"%?\s*[/,:]\s*", text.strip().removesuffix("%"))
    numbers = [Fraction(part) for part in parts if re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", part)]
    if not len(parts) == len(numbers) == len(SPLITS) or not any(numbers):
        raise click.BadParameter("give three numbers, for train, validation and holdout, as in 50/25/25.")
    return dict(zip(SPLITS, numbers, strict=True))


def _from_file_to_file(command: Callable[..., Output]) -> Callable[..., Output]:
    command = encoding_option(json_option(command))
    command = click.option("--force", is_flag=True, help="Replace TARGET if it exists.")(command)
    return click.argument("source", type=_FILE)(click.argument("target", type=_FILE)(command))


_seed_option = click.option(
    "--seed", default=0, show_default=True, help="The same seed gives the same splits."
)
_shares_option = click.option(
    "--shares",
    default="1/1/1",
    show_default=True,
    callback=_shares,
    metavar="TRAIN/VALIDATION/HOLDOUT",
    help="How to divide the families.",
)


@click.group()
def pack() -> None:
    """Check, convert, import, split and register case packs."""


@pack.command()
@click.argument("file", type=_FILE)
@encoding_option
@json_option
def check(file: Path) -> Output:
    """Validate a pack, and say whether it can pass the gate."""
    from evalfarm.output.pack_summary import render_summary, summarise
    from evalfarm_packs.read import read_pack

    with read_pack(file) as cases:
        summary = summarise(cases)

    def render(terminal: Terminal) -> None:
        terminal.line((f"{file} is a valid pack.", "bold green"))
        render_summary(summary, terminal)

    return Output(_with_file_warnings(summary), render)


@pack.command()
@_from_file_to_file
def convert(source: Path, target: Path, force: bool) -> Output:
    """Write a pack in another format, without loss.

    TARGET ends with .jsonl, .json, .yaml, .csv, .tsv or .xlsx.
    """
    from evalfarm_packs.read import read_pack
    from evalfarm_packs.write import write_pack

    _require_target(target, force)
    with read_pack(source) as cases:
        write_pack(cases, target, force=force)
    counts = {"cases": cases.count(), "families": cases.families()}
    return Output(
        {"file": str(target), "digest": cases.digest, **counts, "warnings": file_warnings()},
        lambda terminal: terminal.line(f"Wrote {target}. It reads back as the same pack, {cases.digest}."),
    )


@pack.command("import")
@_from_file_to_file
@click.option("--from", "tool", type=click.Choice(TOOLS, case_sensitive=False), help="Default: by content.")
@column_option
@rubric_option
@_seed_option
@_shares_option
def import_(
    source: Path,
    target: Path,
    force: bool,
    tool: Tool | None,
    columns: tuple[str, ...],
    rubric: Path | None,
    seed: int,
    shares: Shares,
) -> Output:
    """Make a pack of any sheet, or of promptfoo, openai/evals, Inspect or HealthBench tests.

    Says what did not carry over. Each row becomes a family, and the families are assigned to splits.
    """
    from evalfarm_packs.importers.importer import import_file
    from evalfarm_packs.importers.rubric import read_rubric
    from evalfarm_packs.importers.sheet import SheetOptions

    _require_target(target, force)
    options = SheetOptions(columns_of(columns), read_rubric(rubric) if rubric else ())
    imported = import_file(source, tool=tool, options=options, seed=seed, shares=shares)
    notes = [
        f"Imported from {imported.tool}; rows skipped: {imported.skipped:,}.",
        *(["Not carried over:"] if imported.losses else []),
        *(f"  {loss.what} ({loss.count:,}×, first at {loss.first})" for loss in imported.losses),
        "If several rows are variants of one task, give them one family and run `evalfarm pack split`.",
    ]
    fields = {
        "from": imported.tool,
        "seed": seed,
        "skipped": imported.skipped,
        "not_carried": imported.losses,
    }
    return _written(imported.pack, target, force, fields, notes=notes)


@pack.command()
@_from_file_to_file
@_seed_option
@_shares_option
@click.option("--keep", is_flag=True, help="Leave each family that has a split where it is.")
def split(source: Path, target: Path, force: bool, seed: int, shares: Shares, keep: bool) -> Output:
    """Assign whole families to train, validation and holdout.

    The cases in SOURCE need no split yet.
    """
    from evalfarm_packs.split import split_file

    _require_target(target, force)
    result = split_file(source, seed=seed, shares=shares, keep=keep)
    exposed = (
        f"Families moved into the holdout from another split: {result.exposed:,}. "
        "If they have been run, they are no fair test; --keep leaves them where they were."
    )
    return _written(result.pack, target, force, {"seed": seed}, warnings=[exposed] if result.exposed else [])


def _require_target(target: Path, force: bool) -> None:
    from evalfarm_core.io.new_files import require_writable

    require_writable(target, force=force)
    format_of(target)


def _written(
    cases: Pack,
    target: Path,
    force: bool,
    fields: dict[str, Any],
    *,
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> Output:
    from evalfarm.output.pack_summary import render_summary, summarise
    from evalfarm_packs.write import write_pack

    with cases:
        summary = summarise(cases)
        write_pack(cases, target, force=force)
    summary["warnings"] += warnings

    def render(terminal: Terminal) -> None:
        terminal.line((f"Wrote {target}.", "bold green"))
        render_summary(summary, terminal)
        for note in notes:
            terminal.line(note)

    return Output({"file": str(target), **_with_file_warnings(summary), **fields}, render)


def _with_file_warnings(summary: dict[str, Any]) -> dict[str, Any]:
    return summary | {"warnings": [*file_warnings(), *summary["warnings"]]}


pack.add_command(pack_registry.add)
pack.add_command(pack_registry.list_packs)
