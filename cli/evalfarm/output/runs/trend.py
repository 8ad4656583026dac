"""A trend, for the terminal."""

from __future__ import annotations

from evalfarm.output.terminal import Piece, Terminal
from evalfarm_core.api.phrases import latency, money
from evalfarm_core.api.trend import TrendDocument, TrendPoint
from evalfarm_core.records import short

_BAR_WIDTH = 20


def render_trend(trend: TrendDocument, terminal: Terminal) -> None:
    if not trend.points:
        terminal.line("This pack has no benches yet. `evalfarm teaching-bench --cases PACK` runs one.")
        return
    terminal.table(["Run", "Revision", "Score", "", "Cost", "Latency", "Notes"], map(_row, trend.points))
    terminal.line()
    terminal.line((trend.summary, "bold red" if trend.drift else "bold"))
    if trend.drift and (test := trend.test):
        terminal.line()
        families = ([each.family, f"{each.before:.3f}", f"{each.now:.3f}"] for each in test.families)
        terminal.table(["Family", "Before", "Now"], families)
        terminal.line()
        criteria = (
            [each.id, f"{each.before:.0%}", f"{each.now:.0%}", each.description] for each in test.criteria
        )
        terminal.table(["Criterion", "Met before", "Now", ""], criteria)
    sources = " and ".join(sorted({point.execution for point in trend.points}))
    terminal.line((f"Synthetic evidence ({sources}). Human learning is unmeasured.", "dim"))


def _row(point: TrendPoint) -> list[Piece]:
    return [
        point.run,
        short(point.revision),
        "" if point.score is None else f"{point.score:.3f}",
        ("#" * round((point.score or 0) * _BAR_WIDTH), "dim"),
        "" if point.cost is None else money(point.cost),
        "" if point.latency is None else latency(point.latency),
        ("; ".join(point.notes()), "yellow"),
    ]
