"""pack add and pack list."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.commands.shared.options import FILE
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output, moment
from evalfarm_core.errors import BadInput

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal


@click.command()
@click.argument("file", type=FILE)
@click.option(
    "--name", metavar="NAME", help="What --cases will call it. [default: the file's, less its ending]"
)
@encoding_option
@farm_options
def add(file: Path, name: str | None) -> Output:
    """Register a pack under a name, so that CI can use a holdout that it cannot read. For admins.

    A name that is taken moves to this pack.
    """
    from evalfarm.client.runs import upload_pack
    from evalfarm_core.api.requests import PACK_NAME_PATTERN

    name = name or file.stem
    if not re.fullmatch(PACK_NAME_PATTERN, name):
        raise BadInput(
            f'"{name[:80]}" cannot name a pack. Give --name up to 63 letters, digits, ".", "-" and "_".'
        )
    with reach(writing=True) as farm:
        uploaded = upload_pack(farm.gate, file)
        registered = farm.gate.send("PUT", f"registered-packs/{name}", {"digest": uploaded["digest"]})

    def render(terminal: Terminal) -> None:
        for warning in uploaded["warnings"]:
            terminal.warning(warning)
        terminal.line(f"Registered {registered['digest']}. Use it with --cases {name}")

    return Output({**registered, "warnings": uploaded["warnings"]}, render)


@click.command("list")
@farm_options
def list_packs() -> Output:
    """List the registered packs."""
    from evalfarm_core.records import short

    with reach() as farm:
        packs = farm.gate.items("registered-packs")

    def render(terminal: Terminal) -> None:
        if not packs:
            terminal.line("No pack is registered. An admin registers one with `evalfarm pack add FILE`.")
            return
        rows = (
            [
                pack["name"],
                short(pack["digest"]),
                ", ".join(f"{size['cases']:,} {split}" for split, size in pack["splits"].items()),
                moment(pack["at"]),
                pack["by"],
            ]
            for pack in packs
        )
        terminal.table(["Name", "Digest", "Cases", "When (UTC)", "By"], rows)

    return Output(packs, render)
