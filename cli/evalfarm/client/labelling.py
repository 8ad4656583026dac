"""Sampling a run's replies and sending people's labels back, for the command line and the client alike."""

from __future__ import annotations

from collections.abc import Mapping

from evalfarm.client.http import SLOW, Connection, segment
from evalfarm_core.api.labelling import CorrectionDocument, SampleDocument


def sample(gate: Connection, run: str, count: int, skip: int) -> SampleDocument:
    return SampleDocument.received(
        gate.get(f"runs/{segment(run)}/sample", timeout=SLOW, count=count, skip=skip)
    )


def calibrate(gate: Connection, run: str, labels: Mapping[str, bool | None]) -> CorrectionDocument:
    answer = gate.send("POST", f"runs/{segment(run)}/calibration", {"labels": dict(labels)}, timeout=SLOW)
    return CorrectionDocument.received(answer)
