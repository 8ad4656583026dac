"""JSON Lines: the run, and then its episodes."""

from __future__ import annotations

import json
from collections.abc import Iterator

from evalfarm_core.api.runs import RunDocument
from evalfarm_gate.exports.episodes import open_episodes
from evalfarm_gate.runs.state import Run


def as_json_lines(run: Run, document: RunDocument, all_stages: bool) -> Iterator[str]:
    # ASCII, so that no reader takes U+2028 for the end of a line and no terminal acts on a reply.
    yield json.dumps({"record": "run", "format": "run-export/1", **document.model_dump(mode="json")}) + "\n"
    label = {
        "record": "episode",
        "run": run.id,
        **document.model_dump(include={"evidence", "execution", "partial"}),
    }
    for episode in open_episodes(run, all_stages=all_stages):
        yield json.dumps({**label, **episode.model_dump(mode="json")}) + "\n"
