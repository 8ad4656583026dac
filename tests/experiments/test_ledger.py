"""The ledger's bundles of fingerprints."""

from evalfarm_core.model.cases import Case
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project import ledger
from evalfarm_gate.project.context import Farm
from evalfarm_gate.project.packs import store_pack
from evalfarm_packs.pack import pack_of
from evalfarm_storage.memory import MemoryBackend
from tests.support.packs import make_cases


def run_packs(project, seeds):
    for seed in seeds:
        pack = store_pack(project.store, pack_of(map(Case.model_validate, make_cases("train", 2, seed=seed))))
        for run in (f"first-{seed}", f"again-{seed}"):
            fields = {"split": pack.splits["train"], "pack": pack.digest, "at": project.farm.now()}
            ledger.record(project.store, ledger.LedgerEntry(use="train", run=run, by="test", **fields))


def read_one_by_one(store):
    return list(ledger.prints_used_by(store, ledger.entries(store)))


def test_the_bundles_hold_every_split_once_in_few_objects(monkeypatch):
    project = Farm(MemoryBackend(), Settings).project("default")
    run_packs(project, range(39))
    expected, reads, read = read_one_by_one(project.store), [], MemoryBackend.read
    monkeypatch.setattr(MemoryBackend, "read", lambda backend, key: reads.append(key) or read(backend, key))

    assert list(ledger.used(project.store)) == expected
    assert (len(expected), len(reads)) == (39, 1 + (39).bit_count())


def test_a_ledger_from_before_the_bundles_is_read_whole_and_bundled_by_its_next_entry(monkeypatch):
    project = Farm(MemoryBackend(), Settings).project("default")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(ledger, "_bundled", lambda *_: ())
        run_packs(project, range(3))
    assert len(list(ledger.used(project.store))) == 3

    monkeypatch.setattr(ledger, "_BUNDLE_CASES", 5)
    run_packs(project, [3, 4])

    assert list(ledger.used(project.store)) == read_one_by_one(project.store)
    assert [link.cases for link in ledger._head(project.store).bundles] == [4, 4, 2]
