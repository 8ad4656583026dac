"""runs rejudge."""

from __future__ import annotations

from typing import Any

import click

from evalfarm.commands.shared.options import run_options
from evalfarm.output.result import Output


@click.command()
@click.argument("run_id", metavar="ID")
@click.option("--cases", metavar="PACK", help="Take rubrics and references from this pack, by case id.")
@run_options
def rejudge(run_id: str, **options: Any) -> Output:
    """Grade a run's stored replies again under today's [judge], and show which marks changed.

    It is a new run. It calls no actor, leaves out any holdout, and activates nothing.
    """
    from evalfarm.commands.shared.follow import experiment

    return experiment("rejudge", dict, from_run=run_id, **options)
