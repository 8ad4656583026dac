"""A backend that lives and dies with the process, for tests and simulations."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator

from evalfarm_storage.backend import Blob
from evalfarm_storage.keys import check_key, check_prefix


class MemoryBackend:
    poll_seconds = 0.01

    def __init__(self) -> None:
        self._blobs: dict[str, Blob] = {}
        self._versions = itertools.count()
        self._lock = threading.Lock()

    def read(self, key: str) -> Blob | None:
        return self._blobs.get(key)

    def create(self, key: str, data: bytes) -> bool:
        return self._write_if(key, data, None)

    def replace(self, key: str, data: bytes, version: str) -> bool:
        return self._write_if(key, data, version)

    def version(self, key: str) -> str | None:
        blob = self.read(key)
        return blob.version if blob else None

    def keys(self, prefix: str, after: str = "") -> Iterator[str]:
        check_prefix(prefix)
        with self._lock:
            return iter(sorted(key for key in self._blobs if key.startswith(prefix) and key > after))

    def size(self, prefix: str) -> int:
        return sum(len(blob.data) for blob in map(self.read, self.keys(prefix)) if blob)

    def delete(self, key: str) -> None:
        check_key(key)
        with self._lock:
            self._blobs.pop(key, None)

    def _write_if(self, key: str, data: bytes, version: str | None) -> bool:
        check_key(key)
        with self._lock:
            blob = self._blobs.get(key)
            if (blob.version if blob else None) != version:
                return False
            self._blobs[key] = Blob(data, str(next(self._versions)))
            return True
