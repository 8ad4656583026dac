"""judge sample and judge calibrate."""

from __future__ import annotations

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from evalfarm.commands.shared.options import FILE, run_options
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal


@click.group()
def judge() -> None:
    """Compare the judge with people's labels."""


@judge.command()
@click.argument("run_id", metavar="RUN")
@click.option(
    "--count",
    type=click.IntRange(1, 2000),
    default=100,
    show_default=True,
    metavar="N",
    help="How many draws: one case each, on every arm.",
)
@click.option(
    "--skip", type=click.IntRange(0), default=0, metavar="N", help="Go on from an earlier sample of N draws."
)
@click.option("--output", "-o", type=FILE, required=True, metavar="FILE", help="A new .xlsx or .csv file.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@farm_options
def sample(run_id: str, count: int, skip: int, output: Path, force: bool) -> Output:
    """Write a random sample of a run's replies as a blind sheet for people to label.

    The sheet is shuffled, and shows no arm, no verdict of the judge's and no holdout. It has a row for each
    reply and criterion. `judge calibrate --run` reads it back.
    """
    from evalfarm.client import runs
    from evalfarm.commands.diagnose.label_sheet import require_sheet_name, write_sheet
    from evalfarm_core.api.phrases import in_project
    from evalfarm_core.io.new_files import new_file

    require_sheet_name(output)
    with new_file(output, force=force) as draft, reach() as farm:
        found = runs.sample(farm.gate, run_id, count, skip)
        write_sheet(found.rows, draft, output.suffix)
    command = f"evalfarm judge calibrate --run {found.run} --labels {shlex.quote(str(output))}"
    command = in_project(command, farm.gate.project)

    def render(terminal: Terminal) -> None:
        terminal.line(
            f"Wrote {found.count:,} of {found.available:,} {found.split} draws to {output}, "
            f"as {len(found.rows):,} rows."
        )
        terminal.line("In the column label, put yes if the reply meets the criterion, and no if it does not.")
        terminal.line("Work from the top, skip nothing, and then: ", (terminal.completed(command), "bold"))

    summary = found.model_dump(exclude={"rows"}) | {"rows": len(found.rows), "path": str(output)}
    return Output(summary, render)


@judge.command()
@click.option("--cases", metavar="PACK", help="The pack that the recorded replies answer.")
@click.option("--run", "run_id", metavar="RUN", help="In place of --cases: the run that was sampled.")
@click.option(
    "--labels",
    type=FILE,
    required=True,
    multiple=True,
    metavar="FILE",
    help="Recorded replies with labels, or a filled sheet. Repeatable.",
)
@run_options
def calibrate(cases: str | None, run_id: str | None, labels: tuple[Path, ...], **options: Any) -> Output:
    """Compare the judge's marks with people's labels.

    With --run, FILE is a sheet from `judge sample`. It reports the judge's error on each arm, and the gain
    corrected for it, with a 95% interval. It calls no model and changes no verdict.

    With --cases, the judge grades recorded replies. It reports agreement, Cohen's kappa, and false-pass and
    false-fail rates by criterion, and the worst disagreements. Replies to holdout cases are skipped.

    \b
    FILE is then JSON Lines, one reply a line ("source" is optional):
      {"case_id": "c1", "source": "tutor-a", "response": "...", "labels": {"hint": true}}
    or CSV or xlsx with the columns case_id, response and one of yes or no for each criterion.
    """
    from evalfarm.commands.shared.follow import experiment

    if (cases is None) == (run_id is None):
        raise click.UsageError("Give either --run, for a sheet from `judge sample`, or --cases.")
    if run_id is None:
        return experiment("calibrate", partial(_recorded_replies, labels), cases=cases or "", **options)
    context = click.get_current_context()
    for option in context.command.params:
        if (
            option.name in options
            and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
        ):
            raise click.UsageError(f"--run starts no run, so it takes no {option.opts[0]}.")
    return _correct(run_id, labels)


def _recorded_replies(paths: tuple[Path, ...]) -> dict[str, Any]:
    from evalfarm.commands.diagnose.labels import read_labels
    from evalfarm.output.terminal import Terminal

    files = [read_labels(path) for path in paths]
    if names := ", ".join(dict.fromkeys(name for file in files for name in file.other_columns)):
        Terminal(sys.stderr).line((f"Left out, since they are not labels of yes or no: {names}.", "yellow"))
    return {"labels": [label for file in files for label in file.labels]}


def _correct(run_id: str, paths: tuple[Path, ...]) -> Output:
    from evalfarm.client import runs
    from evalfarm.commands.diagnose.label_sheet import read_sheets
    from evalfarm.output.runs.calibration import render_correction

    labels = read_sheets(paths)
    with reach() as farm:
        found = runs.calibrate(farm.gate, run_id, labels)
    return Output(found, partial(render_correction, found))
