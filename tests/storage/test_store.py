from typing import Literal

import pytest

from evalfarm_core.errors import BadInput, Damaged, Unreachable
from evalfarm_core.records import Stored, canonical_json, canonical_value, digest_of
from evalfarm_storage.audit import checked_keys
from evalfarm_storage.memory import MemoryBackend
from evalfarm_storage.store import Store
from tests.storage.helpers import Note, race


class Other(Stored):
    format: Literal["other/1"] = "other/1"


class LosesOneReply(MemoryBackend):
    """The next write takes effect, `meanwhile` runs, and the writer is told that it failed."""

    meanwhile = None

    def __init__(self, outcome):
        super().__init__()
        self.outcome = outcome

    def _write_if(self, *arguments):
        written = super()._write_if(*arguments)
        meanwhile, self.meanwhile = self.meanwhile, None
        if meanwhile is None:
            return written
        meanwhile()
        if self.outcome == "timed out":
            raise Unreachable("No reply.")
        return False


def add_one(note):
    return Note(count=(note.count if note else 0) + 1)


def overwrite(backend, key, data):
    assert backend.replace(key, data, backend.read(key).version)


def test_equal_records_are_one_object_and_projects_share_nothing(backend):
    store = Store(backend, "maths")
    (digest,) = set(race(4, lambda _: store.put(Note(text="é"), under="runs/1")))
    assert store.get(digest, Note, under="runs/1") == Note(text="é")
    assert list(store.digests("runs/1")) == [digest]
    assert list(Store(backend, "math").digests("runs/1")) == []


def test_racing_updates_are_each_applied_once(backend):
    store = Store(backend, "p")
    race(8, lambda _: store.update_ref("runs/count", Note, add_one))
    assert store.read_ref("runs/count", Note).value.count == 8
    assert list(store.ref_names("runs")) == ["count"]


def test_a_swap_from_before_the_value_changed_and_changed_back_loses(backend):
    store = Store(backend, "p")
    store.swap_ref("pointer", None, Note(text="a"))
    stale = store.read_ref("pointer", Note)
    for text in "ba":
        assert store.swap_ref("pointer", store.read_ref("pointer", Note), Note(text=text))
    assert not store.swap_ref("pointer", stale, Note(text="c"))


@pytest.mark.parametrize("outcome", ["sent again and refused", "timed out"])
@pytest.mark.parametrize("later_writers", [0, 1, 31])
@pytest.mark.parametrize("earlier_writers", [0, 40])
def test_a_write_whose_reply_was_lost_is_recognised(outcome, earlier_writers, later_writers):
    store = Store(LosesOneReply(outcome), "p")

    def others_write(times):
        for _ in range(times):
            store.update_ref("count", Note, add_one)

    others_write(earlier_writers)
    store.backend.meanwhile = lambda: others_write(later_writers)
    store.update_ref("count", Note, add_one)
    assert store.read_ref("count", Note).value.count == earlier_writers + 1 + later_writers


def test_a_rivals_equal_value_is_not_taken_for_ones_own_write():
    store = Store(MemoryBackend(), "p")
    assert store.swap_ref("claim", None, Note(text="same"))
    assert not store.swap_ref("claim", None, Note(text="same"))


def test_a_write_that_never_arrived_stays_an_outage():
    store = Store(LosesOneReply("timed out"), "p")
    store.swap_ref("claim", None, Note(text="rival"))
    store.backend.meanwhile = lambda: None
    with pytest.raises(Unreachable):
        store.swap_ref("claim", None, Note(text="mine"))


def test_any_altered_or_lost_byte_is_found_by_a_read_and_by_the_audit():
    backend = MemoryBackend()
    store = Store(backend, "p")
    digest = store.put(Note(text="object"))
    store.swap_ref("pointer", None, Note(text="ref"))
    reads = [lambda: store.get(digest, Note), lambda: store.read_ref("pointer", Note)]
    for key, read in zip(backend.keys("p/"), reads, strict=True):
        good = backend.read(key).data
        flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(len(good))]
        for bad in [*flipped, b"", good[:-1], good + b"\n", b"[]", b"\xff", b"[" * 100_000]:
            overwrite(backend, key, bad)
            with pytest.raises(Damaged, match=key):
                read()
            assert [found for found, _ in damaged_keys(backend, "p")] == [key]
        overwrite(backend, key, good)
    assert list(damaged_keys(backend, "p")) == []


def damaged_keys(backend, project):
    return [(key, problem) for key, problem in checked_keys(backend, project) if problem]


class Book(Stored):
    format: Literal["book/1"] = "book/1"
    title: str
    writers: tuple[str, ...]


def test_a_ref_is_canonical_json_even_if_its_value_looks_like_a_ref():
    backend, book = MemoryBackend(), Book(title='é"},"writers":["x"]}', writers=("a", "b"))
    store = Store(backend, "p")
    assert store.swap_ref("book", None, book)
    held = store.read_ref("book", Book)
    assert held.value == book
    body = {"value": canonical_value(book), "writers": held.writers}
    checksum = digest_of(b"p/refs/book" + canonical_json(body))
    assert backend.read("p/refs/book").data == canonical_json(
        {"format": "ref/1", "checksum": checksum, **body}
    )


def test_the_audit_covers_one_whole_project(backend):
    store = Store(backend, "p")
    for count in range(20):
        store.put(Note(count=count), under="runs/1" if count % 2 else None)
    store.swap_ref("a", None, Note())
    backend.create("p/refs/copied", backend.read("p/refs/a").data)
    backend.create("p/runs/1/stray", b"x")
    backend.create("p2/stray", b"x")
    assert len(list(checked_keys(backend, "p"))) == 23
    assert dict(damaged_keys(backend, "p")) == {
        "p/refs/copied": "fails its checksum",
        "p/runs/1/stray": "no longer matches its digest",
    }


def test_a_missing_object_is_damage():
    with pytest.raises(Damaged, match="is missing"):
        Store(MemoryBackend(), "p").get("sha256:" + "0" * 64, Note)


def test_an_object_of_another_format_is_refused_without_quoting_it():
    store = Store(MemoryBackend(), "p")
    with pytest.raises(Damaged) as caught:
        store.get(store.put(Note(text="sealed")), Other)
    assert caught.value.code == "unreadable_format"
    assert "sealed" not in caught.value.message


@pytest.mark.parametrize("name", ["", "..", "a/b", "Maths", "_other", "a\n", "a" * 64])
def test_a_project_name_cannot_reach_another_project(name):
    with pytest.raises(BadInput, match="not a project name"):
        Store(MemoryBackend(), name)
