"""The operations that a storage backend must offer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol


class Blob(NamedTuple):
    data: bytes
    version: str
    """Opaque. It differs whenever the bytes differ."""


class Backend(Protocol):
    """Safe across threads and processes. Keys are ASCII paths with `/` between their parts.

    A write is durable when it returns, and never visible in part. Any operation may raise
    `Unreachable`; a write that does so may or may not have happened. A key that `keys.is_key` refuses
    reads as absent, and writing it is `BadInput`. No key may also be the folder of another.
    """

    poll_seconds: float
    """How often it is reasonable to ask whether a key has changed."""

    def read(self, key: str) -> Blob | None:
        """The bytes under the key, or None if there are none."""

    def create(self, key: str, data: bytes) -> bool:
        """Write if the key is absent. Of racing writers exactly one takes effect.

        False can also mean that this very write happened, its reply was lost and it was sent again.
        """

    def replace(self, key: str, data: bytes, version: str) -> bool:
        """Write if the key still has that version. False is as ambiguous as it is for `create`."""

    def version(self, key: str) -> str | None:
        """The version that `read` would give, without transferring the bytes."""

    def keys(self, prefix: str, after: str = "") -> Iterator[str]:
        """Every key under the prefix, which is empty or ends with `/`, in sorted order.

        With `after`, only the keys that sort after that one, at a cost that does not grow with the rest.
        """

    def size(self, prefix: str) -> int:
        """The bytes held under the prefix."""

    def delete(self, key: str) -> None:
        """Remove the key if it is there."""
