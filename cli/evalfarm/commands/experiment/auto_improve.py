"""`evalfarm auto-improve`: proposes skills from training failures, and tests one candidate."""

from __future__ import annotations

from typing import Any

import click

from evalfarm.commands.shared.options import run_options, search_options
from evalfarm.output.result import Output
from evalfarm_core.errors import BadInput


@click.command("auto-improve", options_metavar="--cases PACK [OPTIONS]")
@click.argument("topic", nargs=-1, metavar="")
@click.option("--cases", metavar="PACK", help="A pack's file, or the name of a registered pack.")
@search_options
@click.option("--force", is_flag=True, help="Lift the cooldown. It lifts nothing else.")
@run_options
def auto_improve(topic: tuple[str, ...], **options: Any) -> Output:
    """Bench the active revision, learn from its failures, propose a skill, and test it as `promote` does.

    With --rounds or --proposals it searches: skills race on the training cases, and only the best
    candidate is tested. Try --rounds 6 --proposals 4.
    """
    from evalfarm.commands.shared.follow import experiment

    def require_a_pack() -> dict[str, Any]:
        if topic or not options["cases"]:
            opening = f'A topic such as "{" ".join(topic)[:60]}" is not an experiment. ' if topic else ""
            raise BadInput(
                f"{opening}auto-improve needs a pack with training, validation and holdout cases: "
                "give it --cases PACK. `evalfarm init` writes an example."
            )
        return {}

    return experiment("auto-improve", require_a_pack, **options)
