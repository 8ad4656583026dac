"""`evalfarm demo`. The experiments themselves are in `demonstration`."""

from __future__ import annotations

from pathlib import Path

import click

from evalfarm.commands.shared.options import FILE
from evalfarm.output.result import Output, json_option


@click.command()
@click.option(
    "--keep", type=FILE, metavar="FOLDER", help="Run in this new folder and keep it, to look around."
)
@json_option
def demo(keep: Path | None) -> Output:
    """Run a whole experiment on a bundled pack and a simulated provider.

    A harmless edit passes as no worse, one candidate is rejected, one is promoted, and auto-improve adds a
    skill. The scheduler, worker, store and gate are the real ones. It needs no key, Redis or network.
    """
    from evalfarm.commands.start.demonstration import demonstrate

    return demonstrate(keep)
