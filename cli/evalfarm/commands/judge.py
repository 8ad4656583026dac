"""judge calibrate."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from evalfarm.commands.options import FILE, cases_option, run_options
from evalfarm.output.result import Output


@click.group()
def judge() -> None:
    """Compare the judge with people's labels."""


@judge.command()
@cases_option
@click.option("--labels", type=FILE, required=True, metavar="FILE", help="Recorded replies, with labels.")
@run_options
def calibrate(labels: Path, **options: Any) -> Output:
    """Run the judge on recorded replies, and compare its marks with people's labels.

    It reports agreement, Cohen's kappa, and false-pass and false-fail rates by criterion, with 95%
    intervals, and the worst disagreements. Replies to holdout cases are skipped.

    \b
    FILE is JSON Lines, one reply a line ("source" is optional):
      {"case_id": "c1", "source": "tutor-a", "response": "...", "labels": {"hint": true}}
    or CSV or xlsx with the columns case_id, response and one of yes or no for each criterion.
    """
    from evalfarm.commands.follow import experiment
    from evalfarm.commands.labels import read_labels
    from evalfarm.output.terminal import Terminal

    def fields() -> dict[str, Any]:
        found = read_labels(labels)
        if found.other_columns:
            names = ", ".join(found.other_columns)
            Terminal(sys.stderr).line(
                (f"Left out, since they are not labels of yes or no: {names}.", "yellow")
            )
        return {"labels": found.labels}

    return experiment("calibrate", fields, **options)
