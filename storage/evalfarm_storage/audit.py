"""Checks every stored byte of a project against its digest or checksum."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from evalfarm_core.errors import Damaged
from evalfarm_core.records import digest_of
from evalfarm_storage.backend import Backend
from evalfarm_storage.keys import is_key
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.probe import PROBE_PREFIX
from evalfarm_storage.store import open_ref


def checked_keys(backend: Backend, project: str) -> Iterator[tuple[str, str | None]]:
    """Every key in order, with its problem or None. Only a few objects are in memory at once.

    A key that is gone altogether is not seen here: only following the records that name it finds that.
    """
    keys = (key for key in backend.keys(f"{project}/") if not key.startswith(PROBE_PREFIX))
    return prefetched(partial(_check, backend, project), keys, ahead=8)


def _check(backend: Backend, project: str, key: str) -> tuple[str, str | None]:
    if not is_key(key):
        return key.encode("unicode_escape").decode(), "has a name that evalfarm never writes"
    blob = backend.read(key)
    if key.startswith(f"{project}/refs/"):
        # A live farm may delete a ref between the listing and the read.
        return key, _ref_problem(key, blob.data) if blob else None
    if blob is None:
        # Pruning, or the run index, may have deleted it since.
        still_listed = key in backend.keys(key.rpartition("/")[0] + "/")
        return key, "is listed but cannot be read" if still_listed else None
    intact = digest_of(blob.data) == "sha256:" + key.rpartition("/")[2]
    return key, None if intact else "no longer matches its digest"


def _ref_problem(key: str, data: bytes) -> str | None:
    try:
        open_ref(key, data)
    except Damaged:
        return "fails its checksum"
    return None
