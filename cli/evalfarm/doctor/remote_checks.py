"""`doctor` for a gate that runs elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from evalfarm.client.http import Connection
from evalfarm.doctor.findings import Diagnosis, DoctorCheck, examine, fleet_findings
from evalfarm_core.errors import EvalfarmError, Forbidden, Unreachable

_NAMES = ("gate", "store", "token", "scheduler", "workers")


def remote_findings(url: str, token: str | None, project: str) -> list[Diagnosis]:
    found = examine([DoctorCheck("gate", partial(_gate, url))])
    if found[0].status == "ok":
        checks = [
            DoctorCheck("store", partial(_store, url)),
            DoctorCheck("token", partial(_token, url, token, project)),
        ]
        found += examine([*checks, DoctorCheck("scheduler", partial(_fleet, url, token))])
    tried = {finding.name for finding in found}
    why = "It cannot be tried until the above is put right."
    return found + [Diagnosis(name, "skipped", why) for name in _NAMES if name not in tried]


def _gate(url: str) -> Iterator[Diagnosis]:
    with closing(Connection(url, None, patience=0)) as gate:
        if gate.get("/healthz", timeout=5) != {"status": "ok"}:
            raise Unreachable(f"{gate.url} answers, but not as a gate does. Check --url or EVALFARM_URL.")
        yield Diagnosis("gate", "ok", f"{gate.url} answers.")


def _store(url: str) -> Iterator[Diagnosis]:
    with closing(Connection(url, None, patience=0)) as gate:
        try:
            gate.get("/readyz", timeout=20)
        except Unreachable:
            raise Unreachable(
                "The gate cannot reach it. Run `evalfarm doctor` where the gate runs."
            ) from None
    yield Diagnosis("store", "ok", "The gate reaches it.")


def _token(url: str, token: str | None, project: str) -> Iterator[Diagnosis]:
    with closing(Connection(url, token, project, patience=0)) as gate:
        gate.get("runs", limit=1, timeout=20)
    yield Diagnosis("token", "ok", f'It may read the project "{project}".')


def _fleet(url: str, token: str | None) -> Iterator[Diagnosis]:
    try:
        with closing(Connection(url, token, patience=0)) as gate, gate.download("/metrics") as pieces:
            text = b"".join(pieces).decode()
    except (Forbidden, Unreachable):
        return  # The checks of token and store say why.
    values = {each.name: each.value for kind in text_string_to_metric_families(text) for each in kind.samples}
    if "evalfarm_scheduler_up" not in values:
        raise EvalfarmError("The gate's metrics do not describe the fleet. Check what stands in front of it.")
    yield from fleet_findings(int(values["evalfarm_workers"]) if values["evalfarm_scheduler_up"] else None)
