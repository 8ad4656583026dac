"""Writes docs/commands.md from the commands themselves: `python -m tests.manual.command_reference`."""

import inspect
from pathlib import Path

import click

from evalfarm.main import root

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
MARK = "## Each command\n"
SHARED = {"--json", "--config", "--url", "--project"}
RUN_OPTIONS = {"--max-calls", "--max-cost", "--key", "--detach", "--encoding", "--junit", "--markdown"}
RUN_OPTIONS |= {"--batch", "--label"}


def commands(group=root, words=()):
    """Each command that can be run, with the words that name it."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if not isinstance(command, click.Group) or command.invoke_without_command:
            yield (*words, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))


def row(words, command):
    context = click.Context(command)
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    starts_a_run = {each.opts[0] for each in options} >= RUN_OPTIONS
    usage = [piece for each in command.params for piece in each.get_usage_pieces(context) if piece]
    for option in options:
        if option.opts[0] not in SHARED | (RUN_OPTIONS if starts_a_run else set()):
            text = option.opts[0] + ("" if option.is_flag else f" {option.make_metavar(context)}")
            usage.append(text if option.required else f"[{text}]")
    line = " ".join([*words, *usage, *(["[run options]"] if starts_a_run else [])])
    summary = " ".join(inspect.cleandoc(command.help).partition("\n\n")[0].split())
    return "| `{}` | {} |\n".format(line.replace("|", "\\|"), summary)


def page():
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return f"{introduction}{MARK}\n| Command | Does |\n|---|---|\n" + "".join(
        row(*each) for each in commands()
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
