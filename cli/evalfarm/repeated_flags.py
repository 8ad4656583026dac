"""Refuses a flag that is given twice, where click would keep the last value and drop the others."""

from __future__ import annotations

import click


def refuse_repeats(ctx: click.Context, arguments: list[str], seen: frozenset[str] = frozenset()) -> None:
    """Checks the command and then its subcommand, since some flags may stand before or after its name."""
    command = ctx.command
    try:
        _, rest, given = command.make_parser(ctx).parse_args(list(arguments))
    except click.UsageError:
        return  # The real parse reports it.
    for option in filter(_takes_one_value, given):
        if option.opts[0] in seen:
            raise click.UsageError(f"{option.opts[0]} takes one value, and is given more than once.", ctx)
        seen |= {option.opts[0]}
    if isinstance(command, click.Group) and rest and rest[0] in command.list_commands(ctx):
        subcommand = command.get_command(ctx, rest[0]) or command
        refuse_repeats(click.Context(subcommand, ctx, rest[0], **subcommand.context_settings), rest[1:], seen)


def _takes_one_value(option: click.Parameter) -> bool:
    if not isinstance(option, click.Option) or option.multiple or option.is_flag or option.count:
        return False
    # `plan` accepts some flags of the run that it describes, and does nothing with them.
    return option.expose_value or option.callback is not None
