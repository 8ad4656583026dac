"""Which holdouts are spent, and which are left."""

from datetime import datetime

from evalfarm_core.api.base import Document
from evalfarm_gate.project import ledger
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack, StoredSplit, find_pack, registrations
from evalfarm_gate.project.portions import supply_of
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
    """A promotion could use it now."""
    promotions_left: int
    families_left: int
    colliding_ids: list[str]
    """Cases that repeat what the project has run, apart from those of portions already drawn."""


class HoldoutStatus(Document):
    holdout_families: int | None
    """How many families a promotion draws. Null if it takes the whole holdout."""
    packs: list[PackHoldout]
    consumed: list[ConsumedHoldout]
    """Newest first."""


def holdout_status(project: Project, pack: str | None = None) -> HoldoutStatus:
    """Of that pack, or else of every registered one."""
    store, portion = project.store, project.farm.settings().gate.holdout_families
    known = ledger.entries(store)
    names = [pack] if pack else [entry.name for entry in registrations(store)]
    unsealed = {entry.run: entry for entry in known if entry.use == "unsealed"}
    return HoldoutStatus(
        holdout_families=portion,
        packs=[_left(store, name, find_pack(store, name), portion) for name in names],
        consumed=[
            _consumed(store, entry, unsealed.get(entry.run))
            for entry in reversed(known)
            if entry.use == "holdout"
        ],
    )


def _left(store: Store, name: str, pack: StoredPack, portion: int | None) -> PackHoldout:
    digest = pack.splits.get("holdout")
    split = store.get(digest, StoredSplit) if digest else None
    supply = supply_of(store, digest, portion, ledger.used(store)) if digest else None
    promotions = supply.promotions_left if supply else 0
    return PackHoldout(
        name=None if name == pack.digest else name,
        pack=pack.digest,
        cases=split.cases if split else 0,
        families=split.families if split else 0,
        available=promotions > 0,
        promotions_left=promotions,
        families_left=len(supply.unspent) if supply and not supply.collisions else 0,
        colliding_ids=[each.case_id for each in supply.collisions] if supply else [],
    )


def _consumed(
    store: Store, entry: ledger.LedgerEntry, unsealing: ledger.LedgerEntry | None
) -> ConsumedHoldout:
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
