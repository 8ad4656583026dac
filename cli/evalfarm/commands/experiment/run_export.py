"""runs export: a run as one HTML, JSON Lines or CSV file."""

from __future__ import annotations

import io
import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from evalfarm.commands.shared.options import FILE
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output, wants_json
from evalfarm_core.errors import BadInput, Unreachable

if TYPE_CHECKING:
    from evalfarm.client.http import Connection

_ENDINGS = {".html": "html", ".htm": "html", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}
_PIECE = 256 * 1024


@click.command()
@click.argument("run_id", metavar="ID")
@click.option(
    "--format",
    "form",
    type=click.Choice(["html", "jsonl", "csv"], case_sensitive=False),
    help="[default: by the file's ending, or jsonl]",
)
@click.option("--output", "-o", type=FILE, metavar="FILE", help="[default: stdout]")
@click.option("--all-stages", is_flag=True, help="Add confirming episodes, and a search's later stages.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@farm_options
def export(run_id: str, form: str | None, output: Path | None, all_stages: bool, force: bool) -> Output | int:
    """Write a run, with its episodes, as one file. A sealed holdout gives aggregates only."""
    from evalfarm.client import runs
    from evalfarm_core.io.new_files import new_file
    from evalfarm_core.io.text import size

    output = None if output == Path("-") else output
    form = form or _format_of(output)
    with reach() as farm:
        run = runs.fetch(farm.gate, run_id)
        about = {"run": run.id, "format": form, **run.model_dump(include={"status", "evidence", "measures"})}
        if output is None:
            _print(farm.gate, about, all_stages)
            return 0
        with new_file(output, force=force) as draft, draft.open("wb") as file:
            written = _download(farm.gate, run.id, form, all_stages, file)
    return Output(
        {**about, "path": str(output), "bytes": written},
        lambda terminal: terminal.line(f"Wrote run {run.id} to {output} ({size(written)})."),
    )


def _format_of(output: Path | None) -> str:
    if output is None:
        return "jsonl"
    if output.suffix.lower() not in _ENDINGS:
        raise BadInput(f"The name {output} does not tell the format. Add --format html, jsonl or csv.")
    return _ENDINGS[output.suffix.lower()]


def _download(gate: Connection, run: str, form: str, all_stages: bool, file: IO[bytes]) -> int:
    begun = False
    try:
        with gate.download(f"runs/{run}/export", format=form, all_stages=all_stages) as pieces:
            begun = True
            return sum(map(file.write, pieces))
    except Unreachable:
        if not begun:
            raise
        raise Unreachable(
            f"The export of run {run} broke off, so nothing was written. Try again; if it breaks again, "
            "`evalfarm verify` says whether the store is damaged."
        ) from None


def _print(gate: Connection, about: dict[str, Any], all_stages: bool) -> None:
    """By way of a temporary file, so that stdout gets the whole export or none of it."""
    with tempfile.TemporaryFile() as file, suppress(BrokenPipeError):
        try:
            _download(gate, about["run"], about["format"], all_stages, file)
            file.seek(0)
        except OSError as error:
            raise BadInput(f"The temporary folder cannot hold it: {error.strerror}. Use --output.") from None
        if not wants_json() and hasattr(sys.stdout, "buffer"):
            shutil.copyfileobj(file, sys.stdout.buffer)
            return
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        if not wants_json():
            shutil.copyfileobj(text, sys.stdout)
            return
        sys.stdout.write(json.dumps({**about, "content": ""}).removesuffix('"}'))
        while piece := text.read(_PIECE):
            sys.stdout.write(json.dumps(piece)[1:-1])
        sys.stdout.write('"}\n')
