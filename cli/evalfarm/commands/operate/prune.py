"""`evalfarm prune`: deletes the episodes of old runs."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import click

from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal

_WHY_KEPT = {
    "pointer": "behind the pointer's history",
    "repairable": "with a holdout that can still be repaired",
    "open_batch": "with a batch still open at a provider",
    "in_use": "whose episodes a kept run uses",
    "damaged": "that cannot be read (see `evalfarm verify`)",
}


@click.command()
@click.option(
    "--older-than",
    type=click.FloatRange(0, 36_500),
    required=True,
    metavar="DAYS",
    help="Only runs that ended at least this long ago.",
)
@click.option("--dry-run", is_flag=True, help="List the runs and their bytes, and delete nothing.")
@farm_options
def prune(older_than: float, dry_run: bool) -> Output:
    """Delete the replies and judgments of old runs, for good. For admins.

    Each run keeps its verdict and figures. Runs that the pointer's history rests on stay whole, as do those
    with a holdout that can be repaired, and those that a kept run reuses or judged again.
    """
    from evalfarm.client import maintenance
    from evalfarm_core.api.phrases import count

    with reach(writing=not dry_run) as farm:
        done = maintenance.prune(farm.gate, older_than, dry_run=dry_run)

    def render(terminal: Terminal) -> None:
        if dry_run and done.runs:
            terminal.table(["Run", "Bytes"], ([run.id, f"{run.bytes:,}"] for run in done.runs))
        verb = "Would prune" if dry_run else "Pruned"
        terminal.line((f"{verb} {count(len(done.runs), 'run')}", "bold"), f": {done.bytes:,} bytes.")
        for reason, number in Counter(run.reason for run in done.kept).items():
            terminal.line(f"Kept {count(number, 'run')} {_WHY_KEPT.get(reason, f'({reason})')}.")

    return Output(done, render)
