"""The start-up check that a store honours conditional writes, on which every invariant rests."""

from __future__ import annotations

import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from evalfarm_core.errors import BadInput, EvalfarmError
from evalfarm_storage.backend import Backend
from evalfarm_storage.store import FARM

PROBE_PREFIX = f"{FARM}/probe/"
# Several races of two, not one of many: SeaweedFS makes each further loser of a key wait another 2 s.
_RACES = 3
_RIVALS = (b"one", b"other")
_ABANDONED_AFTER_SECONDS = 86_400


def probe(backend: Backend, location: str) -> None:
    """Raises `BadInput` with the code `store_unsafe` if the store ignores a condition.

    Passing the races does not prove that a store is safe, but failing one proves that it is not.
    """
    now = int(time.time())
    # Listing first also finds a mistyped bucket, which some servers would create on a write.
    leftovers = _leftovers(backend, now)
    name = f"{PROBE_PREFIX}{now}-{secrets.token_hex(8)}"
    in_turn, *raced = keys = [f"{name}-{number}" for number in range(1 + _RACES)]
    try:
        fault = _fault_in_turn(backend, in_turn) or _fault_in_races(backend, raced)
    finally:
        with suppress(EvalfarmError):
            for key in keys + leftovers:
                backend.delete(key)
    if fault:
        raise BadInput(
            f"The store {location} is not safe to use: {fault}. Two promotions could both win on it. "
            "Use a local folder, or a server with conditional writes, such as AWS S3, SeaweedFS 4.18 or "
            "later, or MinIO. Garage and the S3 interface of Google Cloud Storage have none.",
            code="store_unsafe",
        )


def write_problem(backend: Backend) -> str | None:
    """Why the store takes no writes at this moment, as when its disk is full. None if it takes them."""
    key = f"{PROBE_PREFIX}{int(time.time())}-{secrets.token_hex(8)}"
    try:
        backend.create(key, b"probe")
        backend.delete(key)
    except EvalfarmError as error:
        return error.message
    return None


# A write that took effect can report False, when its reply was lost. So these checks go by what is read back.


def _fault_in_turn(backend: Backend, key: str) -> str | None:
    backend.create(key, b"first")
    first = backend.read(key)
    if first is None or first.data != b"first":
        return "what was just written could not be read back"
    if backend.create(key, b"second") or not _holds(backend, key, b"first"):
        return "it ignored If-None-Match, and let a second create overwrite the first"
    backend.replace(key, b"third", first.version)
    if not _holds(backend, key, b"third"):
        return "it refused a write whose If-Match named the current version"
    if backend.replace(key, b"fourth", first.version) or not _holds(backend, key, b"third"):
        return "it ignored If-Match, and took a write that named a stale version"
    return None


def _fault_in_races(backend: Backend, keys: list[str]) -> str | None:
    start = threading.Barrier(len(keys) * len(_RIVALS))

    def race(key: str, data: bytes) -> bool:
        start.wait(timeout=60)
        return backend.create(key, data)

    with ThreadPoolExecutor(start.parties, thread_name_prefix="probe") as pool:
        won = {(key, data): pool.submit(race, key, data) for key in keys for data in _RIVALS}
    for key in keys:
        winners = [data for data in _RIVALS if won[key, data].result()]
        if len(winners) > 1 or not _holds(backend, key, *(winners or _RIVALS)):
            return "it ignored If-None-Match in a race, and let two creates of one key take effect"
    return None


def _leftovers(backend: Backend, now: int) -> list[str]:
    """The keys of probes that were killed midway."""
    ages = ((key, key.removeprefix(PROBE_PREFIX).partition("-")[0]) for key in backend.keys(PROBE_PREFIX))
    return [key for key, began in ages if began.isdecimal() and now - int(began) > _ABANDONED_AFTER_SECONDS]


def _holds(backend: Backend, key: str, *any_of: bytes) -> bool:
    blob = backend.read(key)
    return blob is not None and blob.data in any_of
