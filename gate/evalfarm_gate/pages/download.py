"""Sends an export as it is written, so that the gate holds no more of it than one piece."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from starlette.responses import StreamingResponse

from evalfarm_core.api.runs import RunDocument
from evalfarm_gate.exports.episodes import open_draws
from evalfarm_gate.exports.json_lines import as_json_lines
from evalfarm_gate.exports.spreadsheet import as_csv
from evalfarm_gate.pages.rendering import templates
from evalfarm_gate.pages.side_by_side import side_by_side
from evalfarm_gate.pages.verdicts import verdict_of
from evalfarm_gate.runs.retention import require_kept
from evalfarm_gate.runs.state import Run
from evalfarm_gate.runs.view import run_document

Format = Literal["html", "jsonl", "csv"]

MEDIA_TYPES: dict[Format, str] = {"html": "text/html", "jsonl": "application/jsonl", "csv": "text/csv"}
_PIECE_CHARACTERS = 128 * 1024


def download(run: Run, form: Format) -> StreamingResponse:
    """A failure part-way breaks the connection, so no client takes the part for the whole."""
    require_kept(run)
    write = {"html": _as_html, "jsonl": as_json_lines, "csv": as_csv}[form]
    headers = {
        "content-disposition": f'attachment; filename="evalfarm-{run.id}.{form}"',
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
    }
    return StreamingResponse(_pieces(write(run, run_document(run))), 200, headers, MEDIA_TYPES[form])


def _as_html(run: Run, document: RunDocument) -> Iterator[str]:
    draws = ((split, map(side_by_side, found)) for split, found in open_draws(run))
    return templates().get_template("export.html").generate(verdict_of(run, document), open_draws=draws)


def _pieces(texts: Iterable[str]) -> Iterator[bytes]:
    """Each piece costs a trip to a thread, so small texts go together."""
    waiting: list[str] = []
    characters = 0
    for text in texts:
        waiting.append(text)
        characters += len(text)
        if characters >= _PIECE_CHARACTERS:
            yield "".join(waiting).encode()
            waiting, characters = [], 0
    yield "".join(waiting).encode()
