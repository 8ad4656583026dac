"""Writes --junit and --markdown, whatever the outcome."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click

from evalfarm.output.ci.junit import junit_of_error, junit_of_run
from evalfarm.output.ci.markdown import markdown_of_error, markdown_of_run
from evalfarm.output.terminal import Terminal
from evalfarm_core.api.runs import RunDocument
from evalfarm_core.errors import BadInput, EvalfarmError

_UNFINISHED = EvalfarmError("The command was stopped before the run ended.", code="interrupted")


@dataclass(frozen=True)
class ReportFiles:
    junit: Path | None
    markdown: Path | None

    @contextmanager
    def covering(self, kind: str) -> Iterator[None]:
        """The files say "interrupted" from the start.

        So a path that cannot be written is found before anything is spent, and a job that is killed
        leaves a true report, not none or an old one.
        """
        for path in filter(None, (self.junit, self.markdown)):
            _require_not_an_input(path)
        self._write_error(kind, _UNFINISHED)
        try:
            yield
        except EvalfarmError as error:
            with suppress(BadInput):
                self._write_error(kind, error)
            raise

    def write(self, run: RunDocument) -> None:
        """The pointer may have moved by now, so a file that cannot be written does not hide the verdict."""
        for path, text_of in ((self.junit, junit_of_run), (self.markdown, markdown_of_run)):
            try:
                if path:
                    _write(path, text_of(run))
            except BadInput as error:
                Terminal(sys.stderr).warning(error.message)

    def _write_error(self, kind: str, error: EvalfarmError) -> None:
        if self.junit:
            _write(self.junit, junit_of_error(kind, error))
        if self.markdown:
            _write(self.markdown, markdown_of_error(kind, error))


def _require_not_an_input(report: Path) -> None:
    for name, given in click.get_current_context().params.items():
        for value in given if isinstance(given, tuple) else [given]:
            if name not in ("junit", "markdown", "key") and isinstance(value, str | Path):
                with suppress(OSError):
                    if os.path.samefile(value, report):
                        raise BadInput(
                            f"The report would replace {value}, which this command reads. "
                            "Choose another path."
                        )


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInput(
            f"The report cannot be written to {path}: {error.strerror}. Choose another path."
        ) from None
