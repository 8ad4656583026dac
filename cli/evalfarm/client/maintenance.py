"""Finding runs, trends, pruning and erasure, for the command line and the Python client alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from evalfarm.client.http import SLOW, Connection
from evalfarm.client.runs import Cases, pack_name
from evalfarm_core.api.maintenance import ErasedDocument, PruneDocument
from evalfarm_core.api.runs import DamagedRun, RunDocument, RunPage
from evalfarm_core.api.trend import TrendDocument

_PAGE = 200


def list_runs(
    gate: Connection,
    labels: Mapping[str, str],
    statuses: Iterable[str],
    kinds: Iterable[str],
    limit: int | None,
) -> tuple[list[RunDocument], list[DamagedRun]]:
    """The runs that match, newest first, and any among them that the gate cannot read."""
    pairs = [f"{key}={value}" for key, value in labels.items()]
    query: dict[str, Any] = {"label": pairs, "status": list(statuses), "kind": list(kinds)}
    runs, damaged, cursor = list[RunDocument](), list[DamagedRun](), None
    while limit is None or len(runs) < limit:
        size = _PAGE if limit is None else min(_PAGE, limit - len(runs))
        # The first list after an upgrade reads every run once, to build the index.
        page = RunPage.received(gate.get("runs", timeout=SLOW, cursor=cursor, limit=size, **query))
        runs += page.items
        damaged += page.damaged
        if (cursor := page.next) is None:
            break
    return runs, damaged


def trend(gate: Connection, cases: Cases, limit: int | None) -> TrendDocument:
    return TrendDocument.received(gate.get("trend", timeout=SLOW, pack=pack_name(gate, cases), limit=limit))


def prune(gate: Connection, older_than: float, *, dry_run: bool) -> PruneDocument:
    body = {"older_than": older_than, "dry_run": dry_run}
    return PruneDocument.received(gate.send("POST", "prune", body, timeout=SLOW))


def forget_learner(gate: Connection, name: str) -> ErasedDocument:
    # Sent twice, the second answer would say that nothing had been stored.
    answer = gate.send("POST", "erasures", {"learner": name}, repeatable=False, timeout=SLOW)
    return ErasedDocument.received(answer)
