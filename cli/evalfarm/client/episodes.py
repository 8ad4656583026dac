"""A run's episodes as plain dicts."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from evalfarm.client.http import Connection, segment


def episodes(gate: Connection, run: str) -> Iterator[dict[str, Any]]:
    """The export is fetched at once, to disk: errors come from this call, and the rows outlive the client."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 - the iterator closes it
    try:
        with gate.download(f"runs/{segment(run)}/export", format="jsonl") as pieces:
            file.writelines(pieces)
    except BaseException:
        file.close()
        raise
    return _rows(file)


def _rows(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    with file:
        file.seek(0)
        yield from (row for row in map(json.loads, file) if row["record"] == "episode")
