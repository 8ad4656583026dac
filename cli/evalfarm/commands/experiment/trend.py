"""`evalfarm trend`: a pack's benches over time, and the test for drift."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.commands.shared.options import FILE, cases_option
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output
from evalfarm_core.errors import BadInput


@click.command()
@cases_option
@click.option("--fail-on-drift", is_flag=True, help="Exit 1 if the newest bench is worse beyond noise.")
@click.option("--limit", type=click.IntRange(1, 100_000), metavar="N", help="The newest N. [default: 365]")
@click.option("--plot", type=FILE, metavar="FILE", help="Write the plot as an SVG image.")
@encoding_option
@farm_options
def trend(cases: str, fail_on_drift: bool, limit: int | None, plot: Path | None) -> Output:
    """Show the score, cost and latency of a pack's benches over time, and test for drift.

    The test compares the active revision's newest full bench with its earlier ones, family by family.
    It calls no model: `teaching-bench` adds a point.
    """
    from evalfarm.client import maintenance
    from evalfarm.output.runs.trend import render_trend

    # An earlier plot is replaced, so the name must not be that of an input.
    if plot and plot.suffix.lower() != ".svg":
        raise BadInput(f"--plot {plot}: the plot is an SVG image, so end its name with .svg.")
    with reach() as farm:
        found = maintenance.trend(farm.gate, cases, limit)
    if plot:
        from evalfarm_core.io.new_files import new_file
        from evalfarm_gate.trend.plot import trend_svg

        with new_file(plot, force=True) as draft:
            draft.write_text(trend_svg(found.points), encoding="utf-8")
    return Output(found, partial(render_trend, found), int(fail_on_drift and found.drift))
