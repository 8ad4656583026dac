"""holdout status and unseal."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output, moment

if TYPE_CHECKING:
    from evalfarm.output.terminal import Piece, Terminal

_IDS_SHOWN = 20


@click.group()
def holdout() -> None:
    """See which holdouts are left; unseal a consumed one."""


@holdout.command()
@click.option("--cases", metavar="PACK", help="Ask about this pack. [default: every registered one]")
@encoding_option
@farm_options
def status(cases: str | None) -> Output:
    """Show which holdouts are consumed, and whether a pack's can still be used. It consumes nothing."""
    from evalfarm.client.http import SLOW
    from evalfarm.client.runs import pack_name
    from evalfarm_core.records import short

    with reach(writing=cases is not None) as farm:
        found = farm.gate.get("holdouts", pack=cases and pack_name(farm.gate, cases), timeout=SLOW)

    def render(terminal: Terminal) -> None:
        for pack in found["packs"]:
            terminal.single_line(
                (f"{pack['name'] or cases}: ", "bold"), *_availability(pack, found.get("holdout_families"))
            )
        if not found["packs"]:
            terminal.line("No pack is registered. Ask about a file with --cases, or see `evalfarm pack add`.")
        terminal.line()
        if not found["consumed"]:
            terminal.line("No holdout has been consumed.")
            return
        rows = (
            [
                each["run"],
                short(each["pack"]),
                f"{each['families']:,}",
                f"{each['cases']:,}",
                moment(each["at"]),
                each["by"],
                f"unsealed by {each['unsealed_by']}" if each["unsealed_by"] else "sealed",
            ]
            for each in found["consumed"]
        )
        terminal.table(["Consumed by run", "Pack", "Families", "Cases", "When (UTC)", "By", ""], rows)

    return Output(found, render)


@holdout.command()
@click.argument("run_id", metavar="RUN")
@farm_options
def unseal(run_id: str) -> Output:
    """Let reports show the holdout that RUN consumed. For admins; it is recorded and cannot be undone."""
    from evalfarm.client import runs
    from evalfarm.commands.shared import follow

    with reach(writing=True) as farm:
        return follow.report(runs.control(farm.gate, run_id, "unseal"), exit_code=0)


def _availability(pack: dict[str, Any], portion: int | None) -> list[Piece]:
    from evalfarm_core.api.phrases import count

    colliding = pack["colliding_ids"]
    if not pack["cases"]:
        return ["it has no holdout."]
    if portion and not colliding:
        left = count(pack["promotions_left"], "promotion")
        return [
            (f"{left} left", "green" if pack["available"] else "red"),
            f". {pack['families_left']:,} of its {pack['families']:,} families are unspent, and each "
            f"promotion draws {portion:,}.",
        ]
    if pack["available"]:
        return [("available", "green"), f", with {pack['cases']:,} cases in {pack['families']:,} families."]
    ids = ", ".join(colliding[:_IDS_SHOWN]) + (
        ", ... (--json lists all)" if len(colliding) > _IDS_SHOWN else ""
    )
    return [
        ("used", "red"),
        f". {len(colliding):,} of its {pack['cases']:,} cases repeat what has been run: {ids}",
    ]
