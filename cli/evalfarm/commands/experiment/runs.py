"""`evalfarm runs`: show, watch, pause, resume, cancel and rejudge a run."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from evalfarm.commands.experiment.run_export import export
from evalfarm.commands.experiment.run_list import list_runs
from evalfarm.commands.shared.options import cap_options, report_options, run_options
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output
from evalfarm_core.errors import BadInput

run_argument = click.argument("run_id", metavar="ID")


@click.group()
def runs() -> None:
    """List, show, watch, pause, resume, cancel, rejudge and export runs."""


runs.add_command(export)
runs.add_command(list_runs)


@runs.command()
@run_argument
@click.option("--by", metavar="FIELD", help="Break the scores down by id, family, domain or metadata.KEY.")
@report_options
@farm_options
def show(run_id: str, by: str | None, junit: Path | None, markdown: Path | None) -> Output:
    """Show a run as it stands. It exits 0 whatever the verdict; `watch` exits as the run did."""
    from evalfarm.client.runs import fetch
    from evalfarm.commands.shared import follow
    from evalfarm.output.ci.files import ReportFiles

    files = ReportFiles(junit, markdown)
    with files.covering("run"), reach() as farm:
        run = fetch(farm.gate, run_id, by=by)
    return follow.report(run, files, exit_code=0)


@runs.command()
@run_argument
@report_options
@farm_options
def watch(run_id: str, junit: Path | None, markdown: Path | None) -> Output:
    """Follow a run until it ends or pauses, and exit as its own command would. It spends nothing."""
    from evalfarm.client.runs import fetch
    from evalfarm.commands.shared import follow
    from evalfarm.output.ci.files import ReportFiles

    files = ReportFiles(junit, markdown)
    with files.covering("run"), reach() as farm:
        run = follow.watch(farm, fetch(farm.gate, run_id), needs_a_driver=farm.embedded)
    return follow.report(run, files)


@runs.command()
@run_argument
@cap_options
@click.option("--detach", is_flag=True, help="Return as soon as the run is under way again.")
@report_options
@farm_options
def resume(
    run_id: str, detach: bool, junit: Path | None, markdown: Path | None, **caps: float | None
) -> Output:
    """Go on with a paused or interrupted run, or run only what an invalid one is missing.

    It waits for the end, as the first command would. A cap that is given replaces the run's own, and
    counts what the run has already spent. A holdout that has a verdict is never run again.
    """
    from evalfarm.client.runs import control
    from evalfarm.commands.shared import batches, follow
    from evalfarm.output.ci.files import ReportFiles

    files = ReportFiles(junit, markdown)
    with files.covering("run"), reach(writing=True) as farm:
        run = control(farm.gate, run_id, "resume", caps)
        run = batches.hand_over(farm, run) if detach else follow.follow(farm, run)
    return follow.report(run, files, exit_code=0 if run.status == "running" and detach else None)


@runs.command()
@run_argument
@farm_options
def pause(run_id: str) -> Output:
    """Stop sending a run's jobs. Calls in flight finish and are kept."""
    return _stop(run_id, "pause", "paused")


@runs.command()
@run_argument
@farm_options
def cancel(run_id: str) -> Output:
    """End a run for good. A holdout that it has consumed stays consumed."""
    return _stop(run_id, "cancel", "cancelled")


@runs.command()
@run_argument
@click.option("--cases", metavar="PACK", help="Take rubrics and references from this pack, by case id.")
@run_options
def rejudge(run_id: str, **options: Any) -> Output:
    """Grade a run's stored replies again under today's [judge], and show which marks changed.

    It is a new run. It calls no actor, leaves out any holdout, and activates nothing.
    """
    from evalfarm.commands.shared.follow import experiment

    return experiment("rejudge", dict, from_run=run_id, **options)


def _stop(run_id: str, action: str, wanted: str) -> Output:
    from evalfarm.client.runs import control
    from evalfarm.commands.shared import batches, follow

    with reach(writing=True) as farm:
        run = control(farm.gate, run_id, action)
        run = batches.cancel_batches(farm, run) if run.status == "cancelled" else run
    if run.status != wanted:
        state = "already has its verdict" if run.status == "running" else f"has ended as {run.status}"
        raise BadInput(f"Run {run.id} {state}, so there is nothing to {action}.", code="already_ended")
    return follow.report(run, exit_code=0)
