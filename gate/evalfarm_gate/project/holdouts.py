"""Which holdouts are spent, and which are left."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from evalfarm_core.api.base import Document
from evalfarm_gate.project import ledger
from evalfarm_gate.project.packs import StoredPack, StoredSplit, find_pack, registrations
from evalfarm_storage.store import Store


class ConsumedHoldout(Document):
    run: str
    pack: str
    cases: int
    families: int
    by: str
    at: datetime
    unsealed_by: str | None
    unsealed_at: datetime | None


class PackHoldout(Document):
    name: str | None
    pack: str
    cases: int
    families: int
    available: bool
    """It has cases, and none of them repeats anything that the project has run."""
    colliding_ids: list[str]


class HoldoutStatus(Document):
    packs: list[PackHoldout]
    consumed: list[ConsumedHoldout]
    """Newest first."""


def holdout_status(store: Store, pack: str | None = None) -> HoldoutStatus:
    """Of that pack, or else of every registered one."""
    known = ledger.entries(store)
    names = [pack] if pack else [entry.name for entry in registrations(store)]
    unsealed = {entry.run: entry for entry in known if entry.use == "unsealed"}
    return HoldoutStatus(
        packs=[_left(store, name, find_pack(store, name), known) for name in names],
        consumed=[
            _consumed(store, entry, unsealed.get(entry.run))
            for entry in reversed(known)
            if entry.use == "holdout"
        ],
    )


def _left(store: Store, name: str, pack: StoredPack, known: Sequence[ledger.Entry]) -> PackHoldout:
    digest = pack.splits.get("holdout")
    split = store.get(digest, StoredSplit) if digest else None
    colliding = [found.case_id for found in ledger.overlap(store, digest, known)] if digest else []
    return PackHoldout(
        name=None if name == pack.digest else name,
        pack=pack.digest,
        cases=split.cases if split else 0,
        families=split.families if split else 0,
        available=split is not None and not colliding,
        colliding_ids=colliding,
    )


def _consumed(store: Store, entry: ledger.Entry, unsealing: ledger.Entry | None) -> ConsumedHoldout:
    split = store.get(entry.split, StoredSplit)
    return ConsumedHoldout(
        run=entry.run,
        pack=entry.pack,
        cases=split.cases,
        families=split.families,
        by=entry.by,
        at=entry.at,
        unsealed_by=unsealing.by if unsealing else None,
        unsealed_at=unsealing.at if unsealing else None,
    )
