"""teaching-bench, compare and promote."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from evalfarm.commands.shared.options import (
    FILE,
    cases_option,
    cases_unless_from,
    drop_skills_option,
    from_option,
    goal_option,
    model_option,
    partial_options,
    run_options,
)
from evalfarm.output.result import Output

candidate_option = click.option("--candidate", type=FILE, metavar="FILE", help="The new base instructions.")


@click.command("teaching-bench")
@cases_option
@click.option("--revision", type=FILE, metavar="FILE", help="Base instructions in place of the active ones.")
@model_option
@drop_skills_option
@partial_options
@run_options
def teaching_bench(revision: Path | None, **options: Any) -> Output:
    """Run the training cases, fresh, and score them. Never activates anything."""
    return run_with_instructions("teaching-bench", revision, options)


@click.command()
@cases_unless_from
@candidate_option
@from_option
@goal_option
@model_option
@drop_skills_option
@partial_options
@run_options
def compare(candidate: Path | None, **options: Any) -> Output:
    """Test a candidate against the active revision on the validation cases.

    It never touches the holdout or the pointer, so it suits a pull-request check.
    """
    _require_a_candidate(candidate, options)
    return run_with_instructions("compare", candidate, options)


@click.command()
@cases_unless_from
@candidate_option
@from_option
@goal_option
@model_option
@drop_skills_option
@run_options
def promote(candidate: Path | None, **options: Any) -> Output:
    """Test a candidate on validation; if it passes, on the holdout; if that passes, activate it.

    A holdout that runs is consumed, whatever its result.
    """
    _require_a_candidate(candidate, options)
    return run_with_instructions("promote", candidate, options)


def _require_a_candidate(file: Path | None, options: dict[str, Any]) -> None:
    if options["from_run"]:
        return
    if options["cases"] is None:
        raise click.UsageError("Missing option '--cases'.")
    if file is None and options["model"] is None:
        raise click.UsageError("Give --candidate FILE, --model NAME, or both; or --from RUN.")


def run_with_instructions(kind: str, file: Path | None, options: dict[str, Any]) -> Output:
    from evalfarm.commands.shared.follow import experiment
    from evalfarm_core.io.text import read_text

    return experiment(kind, lambda: {"instructions": read_text(file) if file else None}, **options)
