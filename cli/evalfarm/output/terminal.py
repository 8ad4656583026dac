"""Text for people. Nothing that passes through here is read as markup or as a terminal command."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import IO, TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from evalfarm_core.io.escape import one_line, printable

Piece = str | tuple[str, str]
"""Text, or text with a rich style such as "bold red"."""

# In a pipe or a CI log nothing should be wrapped to the width of a terminal that is not there.
_PIPE_WIDTH = 200
_COMMAND_ABOUT_A_RUN = re.compile(r"\bevalfarm (?:[a-z-]+ ){1,3}[0-9]{8}-[0-9]{6}-[0-9a-f]+")
_STYLES = {"accepted": "green", "completed": "green", "rejected": "red", "refused": "red", "running": "cyan"}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit 1, which here means a rejection. The command goes on without its output."""
        discard(self.file)


def discard(stream: IO[str]) -> None:
    """Drop whatever is still written to a stream whose reader, such as `head`, has gone."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class Terminal:
    def __init__(self, stream: TextIO, farm: Mapping[str, str] | None = None) -> None:
        """`farm` holds the flags, such as --url, with which this command was told where its farm is."""
        self._farm = farm or {}
        width = None if stream.isatty() else _PIPE_WIDTH
        self.console = _Console(file=stream, width=width, markup=False, highlight=False, emoji=False)

    def line(self, *pieces: Piece) -> None:
        self.console.print(Text.assemble(*map(_text, pieces)), soft_wrap=True)

    def single_line(self, *pieces: Piece) -> None:
        """For a line of a report that holds someone's name or words: it stays one line."""
        self.console.print(Text.assemble(*map(_cell, pieces)), soft_wrap=True)

    def warning(self, text: str) -> None:
        self.single_line(("Warning: ", "yellow"), text)

    def completed(self, advice: str) -> str:
        """Each command in it that names a run gains those flags, or it would not find the run."""
        words = [word for flag, value in self._farm.items() if flag not in advice for word in (flag, value)]
        return _COMMAND_ABOUT_A_RUN.sub(lambda found: " ".join([found[0], *map(shlex.quote, words)]), advice)

    def verbatim(self, text: str) -> None:
        """Into a file or a pipe, exactly as it is; on a terminal, still only as text."""
        stream = self.console.file
        with suppress(BrokenPipeError):
            print(printable(text) if stream.isatty() else text, file=stream)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Piece]]) -> None:
        """Aligned columns. A header of empty strings is left out."""
        table = Table(box=None, show_header=any(header), header_style="dim", padding=(0, 0, 0, 2))
        for title in header:
            table.add_column(_cell(title), overflow="fold")
        for row in rows:
            table.add_row(*map(_cell, row))
        self.console.print(table)


def styled_status(status: str) -> tuple[str, str]:
    return status, _STYLES.get(status, "yellow")


def _text(piece: Piece, escape: Callable[[str], str] = printable) -> Text:
    text, style = (piece, "") if isinstance(piece, str) else piece
    return Text(escape(text), style)


def _cell(piece: Piece) -> Text:
    return _text(piece, one_line)
