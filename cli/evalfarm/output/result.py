"""What a command hands back, and how that reaches a program (--json) or a person."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from evalfarm_core.errors import EvalfarmError

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal


def _note_json(ctx: click.Context, option: click.Parameter, given: bool) -> None:
    ctx.meta["json"] = given or ctx.meta.get("json", False)


json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=_note_json,
    help="Print one JSON document, also on failure.",
)


def wants_json() -> bool:
    """For a command that has something to say before it returns: with --json, that belongs on stderr."""
    return bool(click.get_current_context().meta.get("json"))


def farm_flags() -> dict[str, str]:
    """Those that were typed. A setting from the environment also reaches the next command."""
    context = click.get_current_context(silent=True)
    typed = context.meta if context else {}
    return {f"--{name}": typed[name] for name in ("url", "config", "project") if typed.get(name)}


@dataclass(frozen=True)
class Output:
    document: Any
    """For --json: JSON values and pydantic models, nested freely."""
    render: Callable[[Terminal], None]
    exit_code: int = 0
    farm: dict[str, str] = field(default_factory=farm_flags)


def moment(timestamp: str) -> str:
    """A timestamp from the API, which is in UTC, to the minute."""
    return timestamp[:16].replace("T", " ")


def show(output: Output, as_json: bool) -> int:
    if as_json:
        _print_json(output.document)
    else:
        from evalfarm.output.terminal import Terminal

        output.render(Terminal(sys.stdout, output.farm))
    return output.exit_code


def show_error(error: EvalfarmError, as_json: bool) -> int:
    if as_json:
        _print_json({"error": {"code": error.code, "message": error.message}})
    else:
        from evalfarm.output.terminal import Terminal

        Terminal(sys.stderr).line(("Error: ", "bold red"), error.message)
    return error.exit_code


def _print_json(document: Any) -> None:
    # ASCII only: control characters in users' text stay escaped even when this lands on a terminal.
    text = json.dumps(document, indent=2, default=lambda model: model.model_dump(mode="json", by_alias=True))
    with suppress(BrokenPipeError):  # The exit code must still be the command's.
        print(text)
