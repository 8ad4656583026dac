"""What every backend promises."""

import random

import pytest

from evalfarm_core.errors import BadInput
from evalfarm_storage.probe import probe
from tests.storage.helpers import race


def test_an_unwritten_store_is_empty(backend):
    assert backend.read("a/b") is None
    assert list(backend.keys("")) == []


@pytest.mark.parametrize("size", [0, 1, 70_000, 3_000_000])
def test_bytes_come_back_as_written_and_a_second_create_changes_nothing(backend, size):
    data = random.Random(size).randbytes(size)
    assert backend.create("a/b", data)
    assert not backend.create("a/b", data + b"more")
    assert backend.read("a/b").data == data


def test_replace_needs_the_current_version(backend):
    backend.create("ref", b"one")
    first = backend.read("ref")
    assert backend.replace("ref", b"two", first.version)
    assert not backend.replace("ref", b"three", first.version)
    assert not backend.replace("ref", b"three", "")
    assert backend.read("ref").data == b"two"
    assert backend.read("ref").version != first.version


def test_replace_does_not_bring_back_a_deleted_key(backend):
    backend.create("a/ref", b"one")
    version = backend.read("a/ref").version
    backend.delete("a/ref")
    assert not backend.replace("a/ref", b"two", version)
    assert backend.read("a/ref") is None


def test_delete_can_be_repeated_and_frees_the_key(backend):
    backend.delete("a/b")
    backend.create("a/b", b"one")
    backend.delete("a/b")
    backend.delete("a/b")
    assert list(backend.keys("")) == []
    assert backend.create("a/b", b"two")


def test_keys_are_listed_by_whole_prefix_in_byte_order(backend):
    inside = ["p/a-b", "p/a.b", "p/a/b", "p/a/c/d", "p/a0", "p/sha256:0 +%20&=?#"]
    for key in ["pp/a", *reversed(inside), "o"]:
        backend.create(key, b"x")
    assert list(backend.keys("p/")) == inside
    assert list(backend.keys("")) == ["o", *inside, "pp/a"]
    assert list(backend.keys("q/")) == []
    assert all(backend.read(key) for key in inside)


def test_what_lies_above_or_below_a_key_is_absent(backend):
    backend.create("a/b", b"x")
    assert backend.read("a") is None
    assert backend.read("a/b/c") is None


def test_malformed_keys_are_absent_and_cannot_be_written(backend):
    backend.create("a/b", b"x")
    for key in [
        "",
        "/a/b",
        "a/",
        "a//b",
        "../x",
        "a/../a/b",
        "a/./b",
        ".work/x",
        "a\\b",
        "é",
        "a\0",
        "a\n",
        "x" * 256,
    ]:
        assert backend.read(key) is None
        with pytest.raises(BadInput):
            backend.create(key, b"y")
        with pytest.raises(BadInput):
            backend.replace(key, b"y", "version")
        with pytest.raises(BadInput):
            backend.delete(key)
    with pytest.raises(BadInput):
        list(backend.keys("../"))
    assert list(backend.keys("")) == ["a/b"]


def test_one_of_32_racing_creates_wins(backend):
    won = race(32, lambda number: backend.create("a/claim", b"%d" % number))
    assert won.count(True) == 1
    assert backend.read("a/claim").data == b"%d" % won.index(True)


def test_one_of_32_racing_replaces_wins(backend):
    backend.create("ref", b"start")
    version = backend.read("ref").version
    won = race(32, lambda number: backend.replace("ref", b"%d" % number, version))
    assert won.count(True) == 1
    assert backend.read("ref").data == b"%d" % won.index(True)


def test_a_reader_never_sees_part_of_a_write(backend):
    values = [bytes([number]) * 200_000 for number in range(10)]
    backend.create("ref", values[0])

    def write_or_read(number):
        if number == 0:
            return all(backend.replace("ref", value, backend.read("ref").version) for value in values[1:])
        return all(backend.read("ref").data in values for _ in range(30))

    assert race(3, write_or_read) == [True] * 3


def test_the_probe_passes_and_leaves_nothing(backend):
    probe(backend, "the store")
    assert list(backend.keys("")) == []


def test_keys_after_one_and_sizes_and_versions_need_no_read(backend):
    for name in ("a", "b", "c"):
        backend.create(f"runs/{name}", name.encode() * 10)
    assert list(backend.keys("runs/", "runs/a")) == ["runs/b", "runs/c"]
    assert list(backend.keys("runs/", "runs/c")) == []
    assert (backend.size("runs/"), backend.size("none/")) == (30, 0)
    assert (backend.version("runs/a"), backend.version("runs/d")) == (backend.read("runs/a").version, None)
