"""knowledge list and show."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output
from evalfarm_core.errors import NotFound, did_you_mean

if TYPE_CHECKING:
    from evalfarm.client.http import Connection

_FEWEST_DIGITS = 8


@click.group()
def knowledge() -> None:
    """Read what auto-improve has learned from training failures, and what it has proposed."""


@knowledge.command("list")
@farm_options
def list_knowledge() -> Output:
    """List the known patterns of failure, the snapshots of them, and every past proposal."""
    from evalfarm.output.runs.knowledge import render_index

    with reach() as farm:
        found = _everything(farm.gate)
    return Output(found, partial(render_index, found))


@knowledge.command()
@click.argument("name", metavar="[ID]", required=False)
@farm_options
def show(name: str | None) -> Output:
    """Print patterns and proposals in full; by default all of them.

    ID is a pattern's or a proposed skill's id, a snapshot's digest (8 digits will do), or a run's id.
    """
    from evalfarm.output.runs.knowledge import render_details

    with reach() as farm:
        known = _everything(farm.gate)
        snapshots = known.pop("snapshots")
        found = {"snapshot": snapshots[0] if snapshots else None, **known}
        if name is not None:
            found |= _by_id(known, name) or _by_snapshot(farm.gate, known, snapshots, name)
    return Output(found, partial(render_details, found))


def _everything(gate: Connection) -> dict[str, list[Any]]:
    return {part: gate.items(f"knowledge/{part}") for part in ("patterns", "snapshots", "proposals")}


def _by_id(known: dict[str, list[Any]], name: str) -> dict[str, Any] | None:
    patterns = [each for each in known["patterns"] if each["id"] == name]
    proposals = [each for each in known["proposals"] if each["skill"] and each["skill"]["id"] == name]
    return {"patterns": patterns, "proposals": proposals} if patterns or proposals else None


def _by_snapshot(
    gate: Connection, known: dict[str, list[Any]], snapshots: list[Any], name: str
) -> dict[str, Any]:
    digits = name.lower().removeprefix("sha256:")
    for snapshot in snapshots:
        named = len(digits) >= _FEWEST_DIGITS and snapshot["digest"].startswith(f"sha256:{digits}")
        if named or snapshot["run"] == name:
            return {
                "snapshot": snapshot,
                "patterns": gate.items("knowledge/patterns", snapshot=snapshot["digest"]),
                "proposals": [each for each in known["proposals"] if each["run"] == snapshot["run"]],
            }
    skills = (each["skill"] for each in known["proposals"] if each["skill"])
    hint = did_you_mean(name, (each["id"] for each in (*known["patterns"], *skills)))
    raise NotFound(
        f'No pattern, proposal or snapshot is called "{name[:100]}".{hint} See `evalfarm knowledge list`.'
    )
