"""`evalfarm learner forget`: erases a learner."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal


@click.group()
def learner() -> None:
    """Erase what is stored about a learner. For admins."""


@learner.command()
@click.argument("name")
@farm_options
def forget(name: str) -> Output:
    """Erase a learner's sessions, learning checks, imported records and name from this project, for good.

    The store records only that an erasure happened, when, and by whom. If it is interrupted, run it again.
    """
    from evalfarm.client import maintenance
    from evalfarm_core.api.phrases import count

    with reach(writing=True) as farm:
        erased, project = maintenance.forget_learner(farm.gate, name), farm.gate.project

    def render(terminal: Terminal) -> None:
        if erased.id is None:
            terminal.line(f'The project "{project}" holds nothing under that name. It must match exactly.')
            return
        terminal.line(
            f"Erased {count(erased.sessions, 'session')}, {count(erased.learning_checks, 'learning check')} "
            f'and {count(erased.imported_records, "imported record")} from the project "{project}".'
        )
        terminal.line(
            "Backups, old versions in a versioned bucket, and the files that you imported still hold them. "
            "Importing such a file again, or restoring a backup, brings them back."
        )

    return Output(erased, render)
