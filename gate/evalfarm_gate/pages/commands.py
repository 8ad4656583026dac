"""Completes the commands in the gate's sentences, so that each can be copied from a page and run."""

from __future__ import annotations

import re
from collections.abc import Mapping

# A command stands in backticks, or after a colon and up to a comma or the end of its line.
_COMMAND = re.compile(r"`(evalfarm [^`\n]+)`|(?<=: )(evalfarm [a-z][^`\n,]*)(?=,|$)", re.MULTILINE)
_HAS_NO_PROJECT = re.compile(
    r"evalfarm (demo|init|pack (check|convert|import|split)|check-transcript"
    r"|up|gate|scheduler|worker|flower)\b"
)


def with_whole_commands(sentence: str, project: str | None, whole: Mapping[str, str]) -> str:
    """Each command in backticks, as `whole` spells it out, and with `--project` if it takes one.

    The default project is named too, since the reader's settings or environment may choose another.
    """

    def complete(found: re.Match[str]) -> str:
        command = (found[1] or found[2]).replace(f" --project {project}", "")
        command = whole.get(command, command)
        named = project and not _HAS_NO_PROJECT.match(command)
        return f"`{command} --project {project}`" if named else f"`{command}`"

    return _COMMAND.sub(complete, sentence)
