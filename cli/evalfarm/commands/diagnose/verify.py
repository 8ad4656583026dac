"""`evalfarm verify`: checks the store, and derives every verdict again."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal


@click.command()
@farm_options
def verify() -> Output:
    """Check every stored byte, and derive every verdict and the pointer's history again from the store alone.

    Exit 1 names what is damaged. It calls no model.
    """
    from evalfarm.client.http import SLOW
    from evalfarm_core.api.phrases import count

    with reach() as farm:
        found = farm.gate.get("verification", timeout=SLOW)

    def render(terminal: Terminal) -> None:
        for damage in found["damaged"]:
            terminal.line((f"{damage['place']}: ", "bold"), damage["problem"])
        checked = ", ".join(
            count(found[f"{noun}s"], noun) for noun in ("key", "run", "verdict", "generation")
        )
        if pruned := found.get("pruned"):
            terminal.line(f"Pruned on purpose, and so checked from reports alone: {count(pruned, 'run')}.")
        if found["ok"]:
            terminal.line(("Sound. ", "bold green"), f"Checked {checked}.")
        else:
            terminal.line(
                ("Damaged. ", "bold red"), f"Checked {checked}. Restore what is named from a backup."
            )

    return Output(found, render, 0 if found["ok"] else 1)
