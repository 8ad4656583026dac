"""Sends an export as it is written, so that the gate holds no more of it than one piece."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal

from starlette.responses import StreamingResponse

from evalfarm_core.api.runs import RunDocument
from evalfarm_gate.exports.episodes import describe_draw, open_readers
from evalfarm_gate.exports.json_lines import as_json_lines
from evalfarm_gate.exports.reader import read_split
from evalfarm_gate.exports.spreadsheet import as_csv
from evalfarm_gate.pages.links import Links
from evalfarm_gate.pages.rendering import templates
from evalfarm_gate.pages.side_by_side import side_by_side
from evalfarm_gate.pages.verdicts import verdict_of, whole_commands
from evalfarm_gate.runs.retention import require_kept
from evalfarm_gate.runs.state import Run
from evalfarm_gate.runs.view import run_document

Format = Literal["html", "jsonl", "csv"]

MEDIA_TYPES: dict[Format, str] = {"html": "text/html", "jsonl": "application/jsonl", "csv": "text/csv"}
_PIECE_CHARACTERS = 128 * 1024


def download(run: Run, form: Format, all_stages: bool) -> StreamingResponse:
    """A failure part-way breaks the connection, so no client takes the part for the whole."""
    require_kept(run)
    write = {"html": _as_html, "jsonl": as_json_lines, "csv": as_csv}[form]
    headers = {
        "content-disposition": f'attachment; filename="evalfarm-{run.id}.{form}"',
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
    }
    return StreamingResponse(
        _pieces(write(run, run_document(run), all_stages)), 200, headers, MEDIA_TYPES[form]
    )


def _as_html(run: Run, document: RunDocument, all_stages: bool) -> Iterator[str]:
    readers = list(open_readers(run, all_stages=all_stages))
    for name, split in document.splits.items():
        if split.confirmation_episodes and not (split.sealed or all_stages):
            readers.append(read_split(run, name, confirmation=True))
    sections = (
        (number, reader, map(side_by_side, map(partial(describe_draw, reader), reader.draws())))
        for number, reader in enumerate(readers)
    )
    links = Links(run.project.name, document, offline=True, whole_commands=whole_commands(run, document))
    values = verdict_of(run, document) | {"at": links}
    return templates().get_template("export.html").generate(values, sections=sections, all_stages=all_stages)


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
