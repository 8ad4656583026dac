"""`evalfarm try`: from a sheet of questions and a prompt to a score, the worst replies and a page."""

from __future__ import annotations

import os
import shlex
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalfarm.commands.shared.encoding import file_warnings
from evalfarm.commands.shared.options import FILE, run_options
from evalfarm.commands.shared.sheet_options import column_option, columns_of, rubric_option
from evalfarm.commands.start import quick_settings
from evalfarm.embedded.reach import reach
from evalfarm.output.result import Output

if TYPE_CHECKING:
    from evalfarm.client.http import Connection
    from evalfarm_core.api.runs import RunDocument
    from evalfarm_packs.trying import TriedRows

_WORST_SHOWN = 3


@click.command("try")
@click.argument("file", type=FILE)
@click.option("--instructions", type=FILE, required=True, metavar="FILE", help="The prompt to try.")
@rubric_option
@click.option("--candidate", type=FILE, metavar="FILE", help="A second prompt, to compare with the first.")
@column_option
@click.option(
    "--provider",
    metavar="NAME|URL",
    help=f"In place of a settings file: {', '.join(quick_settings.PRESETS)}, or a server's address.",
)
@click.option("--model", metavar="NAME", help="The provider's model; without --provider, a [models.NAME].")
@click.option("--judge-model", metavar="NAME", help="With --provider. [default: the same model]")
@click.option(
    "--api-key-env", metavar="VARIABLE", help="With --provider. [default: the provider's usual one]"
)
@click.option("--page", type=FILE, metavar="FILE", help="Where to write the page. [default: try-RUN.html]")
@click.option("--plan", is_flag=True, help="Only estimate the calls, cost and time.")
@run_options
def try_(
    file: Path,
    instructions: Path,
    rubric: Path | None,
    candidate: Path | None,
    columns: tuple[str, ...],
    provider: str | None,
    judge_model: str | None,
    api_key_env: str | None,
    page: Path | None,
    plan: bool,
    **options: Any,
) -> Output:
    """Score a prompt on a sheet of questions, and show the worst replies. Activates nothing.

    FILE is CSV, TSV, xlsx, JSON Lines, JSON or YAML, with a question in each row. A judge grades each
    reply by the rubric or, if there is none, by the row's answer.
    """
    from evalfarm.commands.shared.follow import experiment

    if (judge_model or api_key_env) and not provider:
        raise click.UsageError("--judge-model and --api-key-env go with --provider.")
    model = options.pop("model") if provider else None
    with ExitStack() as stack:
        sheet = _Sheet(file, rubric, columns, stack)
        if provider:
            stack.enter_context(quick_settings.saying_where_to_edit())

        def fields() -> dict[str, Any]:
            texts = sheet.read(instructions, candidate)
            _require_page(page)
            if provider:
                quick_settings.use_provider(provider, model, judge_model, api_key_env)
            else:
                quick_settings.require_settings()
            return texts

        if plan:
            return _plan(sheet, fields() | options)
        outcome = experiment("try", fields, cases=sheet.upload, **options)
    config = quick_settings.FILE if provider else None
    return _result(outcome.document, sheet, page, config, outcome.exit_code)


@dataclass
class _Sheet:
    file: Path
    rubric: Path | None
    flags: tuple[str, ...]
    stack: ExitStack
    rows: TriedRows = field(init=False)

    def read(self, instructions: Path, candidate: Path | None) -> dict[str, Any]:
        """Reads every file, and returns the request's fields for the prompts."""
        from evalfarm_core.io.text import read_text
        from evalfarm_packs.importers.rubric import read_rubric
        from evalfarm_packs.trying import rows_to_try

        texts = {
            "instructions": read_text(instructions),
            "candidate": read_text(candidate) if candidate else None,
        }
        criteria = read_rubric(self.rubric) if self.rubric else ()
        self.rows = rows_to_try(self.file, columns_of(self.flags), criteria, texts.values())
        self.stack.enter_context(self.rows.pack)
        return texts

    def upload(self, gate: Connection) -> str:
        from evalfarm.client.runs import send_pack
        from evalfarm.output.runs.trying import say_what_was_read

        say_what_was_read(self.rows)
        return str(send_pack(gate, self.rows.pack)["digest"])

    def import_command(self) -> str:
        """Makes a pack of the same rows, read in the same way, with half of them for validation."""
        names = (f"pack{f'-{number}' if number > 1 else ''}.jsonl" for number in count(1))
        target = next(name for name in names if not os.path.lexists(name))
        words = ["evalfarm", "pack", "import", _as_argument(self.file), target, "--from", "sheet"]
        words += ["--rubric", _as_argument(self.rubric)] if self.rubric else []
        chosen = columns_of(self.flags)
        variables = (
            f"{name}={found[0]}"
            for name, found in self.rows.columns.items()
            if name.startswith("vars.") and name not in chosen and name != found[0]
        )
        words += [word for flag in (*self.flags, *variables) for word in ("--column", flag)]
        if encoding := click.get_current_context().meta.get("encoding"):
            words += ["--encoding", encoding]
        return shlex.join([*words, "--shares", "1/1/0"])


def _as_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _require_page(page: Path | None) -> None:
    from evalfarm_core.errors import BadInput
    from evalfarm_core.io.new_files import require_writable

    if page:
        # An earlier page is replaced, so the name must not be that of an input.
        if page.suffix.lower() not in (".html", ".htm"):
            raise BadInput(f"--page {page}: the page is HTML, so end its name with .html.")
        require_writable(page, force=True)


def _plan(sheet: _Sheet, request: dict[str, Any]) -> Output:
    from evalfarm.client.http import SLOW
    from evalfarm.output.runs.plan import render_plan
    from evalfarm_core.api.plans import PlanDocument, PlanRequest

    request = {
        name: value
        for name, value in request.items()
        if name in PlanRequest.model_fields and value is not None
    }
    with reach(writing=True) as farm:
        request |= {"kind": "try", "pack": sheet.upload(farm.gate)}
        found = PlanDocument.received(farm.gate.send("POST", "plan", request, timeout=SLOW))
    return Output(found, partial(render_plan, found))


def _result(
    run: RunDocument, sheet: _Sheet, page: Path | None, config: Path | None, exit_code: int
) -> Output:
    from evalfarm.output.runs.trying import TryResult, render_try

    worst: list[dict[str, Any]] = []
    if "train" in run.splits:
        with reach() as farm:
            worst = farm.gate.get(f"runs/{run.id}/splits/train/worst", limit=_WORST_SHOWN)
            page = _write_page(farm.gate, run, page or Path(f"try-{run.id}.html"))
    else:
        page = None
    result = TryResult(run, worst, page, sheet.import_command(), config)
    document = run.model_dump(mode="json", by_alias=True) | {
        "worst": worst,
        "page": page and str(page),
        "columns": sheet.rows.columns,
        "held_out": sheet.rows.held_out,
        "warnings": file_warnings(),
        "next": result.command,
    }
    return Output(document, partial(render_try, result), exit_code)


def _write_page(gate: Connection, run: RunDocument, page: Path) -> Path | None:
    """The run has been paid for, so a page that cannot be written does not hide its result."""
    from evalfarm_core.errors import EvalfarmError
    from evalfarm_core.io.new_files import new_file
    from evalfarm_core.io.text import warn

    try:
        with (
            new_file(page, force=True) as draft,
            draft.open("wb") as file,
            gate.download(f"runs/{run.id}/export", format="html") as pieces,
        ):
            file.writelines(pieces)
    except EvalfarmError as error:
        warn(f"There is no page. {error.message}")
        return None
    return page
