"""Requests that start, follow and read a run, for the command line and the Python client alike."""

from __future__ import annotations

import base64
import json
import os
import re
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from evalfarm.client.http import SLOW, Connection, segment
from evalfarm.client.values import plain
from evalfarm_core.api.labelling import CorrectionDocument, SampleDocument
from evalfarm_core.api.requests import PACK_NAME_PATTERN, RunRequest
from evalfarm_core.api.runs import RunDocument
from evalfarm_core.errors import BadInput, EvalfarmError, Unreachable
from evalfarm_core.io.text import reading_files
from evalfarm_packs.pack import Pack
from evalfarm_packs.read import read_pack

Cases = str | os.PathLike[str]
Source = Cases | Callable[[Connection], str]
"""A pack, or a function that uploads one and returns its digest."""

RESTART_SECONDS = 300.0
"""How long a client that is waiting for a run keeps trying a gate or store that does not answer."""
_BLIP_SECONDS = 2.0
_NAME_OR_DIGEST = PACK_NAME_PATTERN + "|sha256:[0-9a-f]{64}"


def upload_pack(gate: Connection, path: Path) -> dict[str, Any]:
    """The file is read here, so that its problems are reported by line. The gate checks it again."""
    with read_pack(path) as pack:
        return send_pack(gate, pack)


def send_pack(gate: Connection, pack: Pack) -> dict[str, Any]:
    """Its images go first, since its cases name them by digest."""
    for digest in pack.images.added:
        gate.upload_bytes("images", base64.b64decode(pack.images.get(digest).data))
    uploaded: dict[str, Any] = gate.upload("packs", pack.lines)
    return uploaded


def pack_name(gate: Connection, cases: Cases) -> str:
    """What the gate calls the pack: a file is uploaded, and any other name is taken for one that it has."""
    if isinstance(cases, str) and not os.path.isfile(cases) and re.fullmatch(_NAME_OR_DIGEST, cases):
        return cases
    return str(upload_pack(gate, Path(cases))["digest"])


def submit(
    gate: Connection,
    kind: str,
    cases: Source | None,
    *,
    key: str | None = None,
    encoding: str | None = None,
    **fields: Any,
) -> RunDocument:
    """Every submission has a key, so one whose answer is lost can be sent again without a second run."""
    if cases is None and fields.get("from_run") is None:
        raise BadInput(f"{kind} needs cases: a pack's path or registered name.")
    with reading_files(encoding):
        cases = fetch(gate, fields["from_run"]).pack if cases is None else cases
        pack = cases(gate) if callable(cases) else pack_name(gate, cases)
    request = {"kind": kind, "pack": pack, "key": key or secrets.token_hex(16), **without_defaults(fields)}
    return RunDocument.received(gate.send("POST", "runs", request, timeout=SLOW))


def without_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    """An older gate refuses a field that it does not know, so only what was asked for is sent."""
    defaults = {name: field.default for name, field in RunRequest.model_fields.items()}
    return {
        name: value
        for name, value in fields.items()
        if name not in defaults or (tuple(value) if isinstance(value, list) else value) != defaults[name]
    }


def fetch(gate: Connection, run: str, patience: float | None = None, *, by: str | None = None) -> RunDocument:
    """`by` adds slices, for which the gate reads every episode."""
    slicing: dict[str, Any] = {"by": by, "timeout": SLOW} if by else {}
    return RunDocument.received(gate.get(f"runs/{segment(run)}", patience=patience, **slicing))


def control(gate: Connection, run: str, action: str, body: Any = None) -> RunDocument:
    return RunDocument.received(gate.send("POST", f"runs/{segment(run)}/{action}", body))


def wait(
    gate: Connection,
    run: str,
    *,
    timeout: float | None = None,
    on_poll: Callable[[RunDocument], None] | None = None,
    on_outage: Callable[[Unreachable], None] | None = None,
) -> RunDocument:
    """Until the run has ended or paused. `on_outage` is called when the gate or its store stops answering."""
    started = time.monotonic()
    while True:
        waited = time.monotonic() - started
        patience = RESTART_SECONDS if timeout is None else min(RESTART_SECONDS, timeout - waited)
        try:
            document = fetch(gate, run, _BLIP_SECONDS if on_outage else patience)
        except Unreachable as error:
            if on_outage is None:
                raise
            on_outage(error)
            document = fetch(gate, run, patience)
        if document.status != "running":
            return document
        if on_poll:
            on_poll(document)
        if timeout is not None and waited >= timeout:
            raise EvalfarmError(f"Run {run} is still going after {timeout:g} s. Wait again.", code="timeout")
        # A run is asked about twice a second, and sooner when it is new or its stage is about to end.
        left = document.progress.seconds_left if document.progress else None
        time.sleep(min(0.5, 0.05 + waited / 25, 0.05 + (0.5 if left is None else left / 4)))


def sample(gate: Connection, run: str, count: int, skip: int) -> SampleDocument:
    return SampleDocument.received(
        gate.get(f"runs/{segment(run)}/sample", timeout=SLOW, count=count, skip=skip)
    )


def calibrate(gate: Connection, run: str, labels: Mapping[str, bool | None]) -> CorrectionDocument:
    body = {"labels": plain(dict(labels))}
    answer = gate.send("POST", f"runs/{segment(run)}/calibration", body, timeout=SLOW)
    return CorrectionDocument.received(answer)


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
