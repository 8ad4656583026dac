"""One project's view of a backend: objects that never change, and refs that move by compare-and-swap."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from evalfarm_core.errors import BadInput, Damaged, Unreachable
from evalfarm_core.records import Digest, Stored, canonical_bytes, canonical_json, canonical_value, digest_of
from evalfarm_storage.backend import Backend

T = TypeVar("T", bound=Stored)

FARM = "_farm"
"""The project name under which the farm keeps what belongs to no project."""

PROJECT_NAME = r"[a-z0-9][a-z0-9_-]{0,62}"

# A ref is canonical JSON, whose sorted keys put these two before `value` and `writers`.
_REF_HEAD = b'{"checksum":"%s","format":"ref/1",'
_REF_HEAD_BYTES = len(_REF_HEAD % digest_of(b"").encode())
# A ref lists its last writers, so one whose reply was lost can tell that it won, even after later moves.
_WRITERS_KEPT = 32
_RESTORE = "Run `evalfarm verify`, and restore what it names from a backup."


@dataclass(frozen=True)
class Held(Generic[T]):
    """A ref's value, with what is needed to swap exactly that value."""

    value: T
    version: str
    writers: tuple[str, ...]


class Store:
    def __init__(self, backend: Backend, project: str) -> None:
        if project != FARM and not re.fullmatch(PROJECT_NAME, project):
            raise BadInput(
                f'"{project[:80]}" is not a project name. Use up to 63 lower-case letters, digits, - and _.'
            )
        self.backend = backend
        self.project = project

    def put(self, record: Stored, under: str | None = None) -> Digest:
        """Durable on return. Racing writers of equal records all succeed."""
        return self.put_bytes(canonical_bytes(record), under)

    def put_bytes(self, data: bytes, under: str | None = None) -> Digest:
        """`data` must be the canonical bytes of a stored record. `under` keeps it where it can be listed."""
        digest = digest_of(data)
        self.backend.create(self._object_key(digest, under), data)
        return digest

    def get(self, digest: Digest, kind: type[T], under: str | None = None) -> T:
        """Raises `Damaged` if the object is absent, altered, or not of that kind."""
        data = self.get_bytes(digest, under)
        return _parse(self._object_key(digest, under), data, kind)

    def get_bytes(self, digest: Digest, under: str | None = None) -> bytes:
        if (data := self.find_bytes(digest, under)) is None:
            raise Damaged(f"{self._object_key(digest, under)} is missing from the store. {_RESTORE}")
        return data

    def digests(self, under: str) -> Iterator[Digest]:
        """The objects that were put under that name."""
        for key in self.backend.keys(f"{self.project}/{under}/"):
            yield "sha256:" + key.rpartition("/")[2]

    def find_bytes(self, digest: Digest, under: str | None = None) -> bytes | None:
        """For an object that may have been deleted. Raises `Damaged` if it is there and altered."""
        key = self._object_key(digest, under)
        blob = self.backend.read(key)
        if blob and digest_of(blob.data) != digest:
            raise Damaged(f"{key} no longer matches its digest. {_RESTORE}")
        return blob.data if blob else None

    def delete(self, digest: Digest, under: str | None = None) -> None:
        """The caller must know that no other record names the object, now or later."""
        self.backend.delete(self._object_key(digest, under))

    def read_ref(self, name: str, kind: type[T]) -> Held[T] | None:
        key = self._ref_key(name)
        blob = self.backend.read(key)
        if blob is None:
            return None
        value, writers = open_ref(key, blob.data)
        return Held(_parse(key, value, kind), blob.version, writers)

    def swap_ref(self, name: str, held: Held[Any] | None, value: Stored) -> bool:
        """Move the ref from what was read (None: from absent). False means that another writer won.

        `Unreachable` leaves it unknown whether the ref moved; read it again to find out.
        """
        key, writer = self._ref_key(name), secrets.token_hex(8)
        writers = (*(held.writers if held else ()), writer)[-_WRITERS_KEPT:]
        data = _seal_ref(key, canonical_json({"value": canonical_value(value), "writers": writers}))
        try:
            moved = self.backend.replace(key, data, held.version) if held else self.backend.create(key, data)
        except Unreachable:
            if self._was_written_by(key, writer):
                return True
            raise
        return moved or self._was_written_by(key, writer)

    def update_ref(self, name: str, kind: type[T], change: Callable[[T | None], T]) -> T:
        """Apply `change` to the latest value, again after each lost race, and return what now stands."""
        while True:
            held = self.read_ref(name, kind)
            value = change(held.value if held else None)
            if (held and value == held.value) or self.swap_ref(name, held, value):
                return value

    def ref_version(self, name: str) -> str | None:
        """The ref's version without its bytes, for checking cheaply whether it has changed."""
        return self.backend.version(self._ref_key(name))

    def ref_names(self, folder: str, after: str = "") -> Iterator[str]:
        """The names of the refs in that folder, without it, in sorted order."""
        prefix = self._ref_key(folder) + "/"
        for key in self.backend.keys(prefix, prefix + after) if after else self.backend.keys(prefix):
            yield key.removeprefix(prefix)

    def delete_ref(self, name: str) -> None:
        self.backend.delete(self._ref_key(name))

    def _was_written_by(self, key: str, writer: str) -> bool:
        blob = self.backend.read(key)
        return blob is not None and writer in open_ref(key, blob.data)[1]

    def _object_key(self, digest: Digest, under: str | None) -> str:
        name = digest.removeprefix("sha256:")
        return f"{self.project}/{under or f'objects/{name[:2]}'}/{name}"

    def _ref_key(self, name: str) -> str:
        return f"{self.project}/refs/{name}"


def _seal_ref(key: str, body: bytes) -> bytes:
    # The checksum covers the key, so a ref copied over another one is noticed.
    return _REF_HEAD % digest_of(key.encode() + body).encode() + body.removeprefix(b"{")


def open_ref(key: str, data: bytes) -> tuple[bytes, tuple[str, ...]]:
    """A ref's value, as JSON, and its writers. Raises `Damaged` unless every byte is as it was written."""
    body = b"{" + data[_REF_HEAD_BYTES:]
    if _seal_ref(key, body) == data:
        value, _, writers = body.removeprefix(b'{"value":').rpartition(b',"writers":')
        with suppress(ValueError, TypeError, RecursionError):
            return value, tuple(json.loads(writers.removesuffix(b"}")))
    raise Damaged(f"{key} fails its checksum. {_RESTORE}")


def _parse(key: str, data: bytes, kind: type[T]) -> T:
    try:
        return kind.model_validate_json(data)
    except ValidationError:
        # The validation error quotes the stored text, which may be sealed.
        raise Damaged(
            f"{key} is not a {kind.__name__} that this release can read. "
            "If a later release of evalfarm wrote it, upgrade.",
            code="unreadable_format",
        ) from None
