"""--encoding, and the warnings that come up while a command reads the user's files."""

from __future__ import annotations

import sys

import click

from evalfarm_core.io.text import reading_files


def _start_reading(ctx: click.Context, option: click.Parameter, encoding: str | None) -> None:
    ctx.meta["encoding"] = encoding
    shown: list[str] = ctx.meta.setdefault("file_warnings", [])

    def show(warning: str) -> None:
        from evalfarm.output.terminal import Terminal

        if warning not in shown:
            shown.append(warning)
            Terminal(sys.stderr).warning(warning)

    # The root context is closed even if a later option is refused.
    ctx.find_root().with_resource(reading_files(encoding, show))


encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    expose_value=False,
    callback=_start_reading,
    help="The encoding of files that are not Unicode. [default: cp1252]",
)
"""For every command that reads a user's text file. Warnings about its files then go to stderr."""


def file_warnings() -> list[str]:
    """The warnings that the running command has shown so far, for its --json document."""
    return list(click.get_current_context().meta.get("file_warnings", ()))
