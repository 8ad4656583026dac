"""What `doctor` finds, and how its checks run: in parallel, under one timeout."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from evalfarm_core.errors import EvalfarmError

Status = Literal["ok", "note", "failed", "skipped"]
TIMEOUT_SECONDS = 45


@dataclass(frozen=True)
class Diagnosis:
    name: str
    status: Status
    message: str


class DoctorCheck(NamedTuple):
    name: str
    run: Callable[[], Iterator[Diagnosis]]


def examine(checks: Sequence[DoctorCheck], seconds: float = TIMEOUT_SECONDS) -> list[Diagnosis]:
    found: list[list[Diagnosis]] = [[] for _ in checks]
    threads = [
        threading.Thread(target=_run, args=pair, daemon=True) for pair in zip(checks, found, strict=True)
    ]
    for thread in threads:
        thread.start()
    deadline, findings = time.monotonic() + seconds, []
    for check, thread, own in zip(checks, threads, found, strict=True):
        thread.join(max(0, deadline - time.monotonic()))
        late = thread.is_alive()
        findings += own
        if late:
            message = f"No answer came within {seconds:g} s. Check its address and the network."
            findings.append(Diagnosis(check.name, "failed", message))
    return findings


def _run(check: DoctorCheck, found: list[Diagnosis]) -> None:
    try:
        for finding in check.run():
            found.append(finding)
    except EvalfarmError as error:
        found.append(Diagnosis(check.name, "failed", error.message))
    except Exception as error:
        # Its message may hold a secret.
        found.append(Diagnosis(check.name, "failed", f"The check itself failed ({type(error).__name__})."))


def fleet_findings(workers: int | None) -> Iterator[Diagnosis]:
    """`workers` is None while no scheduler leads."""
    if workers is None:
        advice = "Start `evalfarm scheduler` on the same store and broker, or all with `evalfarm up`."
        yield Diagnosis("scheduler", "failed", f"None is leading. {advice}")
        yield Diagnosis("workers", "skipped", "Only a scheduler can count them.")
        return
    yield Diagnosis("scheduler", "ok", "One is leading.")
    if workers:
        yield Diagnosis("workers", "ok", f"{workers} reporting.")
    else:
        yield Diagnosis("workers", "failed", "None is reporting. Start `evalfarm worker` on the same broker.")
