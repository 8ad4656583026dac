"""`evalfarm runs list`, and its filters."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from evalfarm.commands.shared.options import label_option
from evalfarm.embedded.reach import chosen, farm_options, reach, settings_file
from evalfarm.output.result import Output, wants_json

if TYPE_CHECKING:
    from evalfarm.output.terminal import Piece
    from evalfarm_core.api.runs import RunDocument


_ON_A_TERMINAL = 100


@click.command("list")
@label_option("Only runs with this label. Repeat it to require several.")
@click.option("--status", "statuses", multiple=True, metavar="STATUS", help="Only these, such as paused.")
@click.option("--kind", "kinds", multiple=True, metavar="KIND", help="Only these, such as promote.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"Only the newest N. [default: {_ON_A_TERMINAL} on a terminal; otherwise all]",
)
@farm_options
def list_runs(
    run_labels: dict[str, str], statuses: tuple[str, ...], kinds: tuple[str, ...], limit: int | None
) -> Output:
    """List runs, newest first. Repeat --status or --kind to allow several."""
    from evalfarm.output.terminal import Terminal, styled_status

    shortened = limit is None and sys.stdout.isatty() and not wants_json()
    limit = _ON_A_TERMINAL if shortened else limit
    if chosen("url"):
        from evalfarm.client import maintenance

        with reach() as farm:
            found, damaged = maintenance.list_runs(farm.gate, run_labels, statuses, kinds, limit)
    else:
        from evalfarm.embedded import listing

        found, damaged = listing.list_runs(
            settings_file(), chosen("project"), run_labels, statuses, kinds, limit
        )
    for each in damaged:
        Terminal(sys.stderr).warning(f"Run {each.id} cannot be read. {each.message}")

    def render(terminal: Terminal) -> None:
        if not found:
            filtered = run_labels or statuses or kinds or damaged
            first = "No runs yet. `evalfarm teaching-bench --cases PACK` starts one."
            terminal.line("No run matches." if filtered else first)
            return
        header = ["Run", "Kind", "Status", "Result", "Evidence", "Labels"]
        rows: list[list[Piece]] = [
            [
                run.id,
                run.kind + " (partial)" * run.partial + " (pruned)" * bool(run.pruned_at),
                styled_status(run.status),
                _gist(run),
                f"{run.evidence}, {run.execution}",
                _labels(run),
            ]
            for run in found
        ]
        columns = len(header) if any(run.labels for run in found) else -1
        terminal.table(header[:columns], (row[:columns] for row in rows))
        if shortened and len(found) == limit:
            terminal.line((f"These are the newest {limit}. A filter or --limit shows others.", "dim"))

    return Output(found, render)


def _labels(run: RunDocument) -> str:
    return " ".join(f"{key}={value}" for key, value in run.labels.items())


def _gist(run: RunDocument) -> str:
    if run.status == "running" and run.progress:
        stage = f"{run.progress.stage or 'starting'} {run.progress.finished:,}/{run.progress.expected:,}"
        return stage + (", nothing is working on it" if run.progress.untended else "")
    if run.error or run.reasons:
        return run.error.code if run.error else ", ".join(run.reasons)
    last = next(reversed(run.splits.values()), None)
    if last and last.mean_delta is not None:
        return f"gain {last.mean_delta:+.3f}" + (", activated" if run.activated else "")
    return f"score {last.score:.3f}" if last and last.score is not None else ""
