"""Opens a session or a learning check once, under an id that nobody can guess."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, StringConstraints

from evalfarm_core.errors import BadInput
from evalfarm_core.records import Digest, Record, Stored, canonical_json, canonical_value, digest_of
from evalfarm_gate.project.context import Project
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import Held, Store
from evalfarm_tutoring.learning.columns import as_text

T = TypeVar("T", bound=Stored)

Learner = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), BeforeValidator(as_text)
]

_ID = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{27}")


class StartRequest(Record):
    learner: Learner | None = None
    """Your own name for the learner. It is stored as given, so prefer a pseudonym."""
    key: Annotated[str, StringConstraints(min_length=1, max_length=500)] | None = None
    """Sending the same request again, with the same token and key, returns what the first one started."""


class _Claim(Stored):
    format: Literal["learner-key/1"] = "learner-key/1"
    request: Digest
    id: str


def open_once(
    project: Project, folder: str, kind: type[T], request: StartRequest, by: str, make: Callable[[str], T]
) -> T:
    """`make` builds the record from its id. Of racing requests with one key, all get the same record."""
    # An app token may read whatever it can name, so 96 bits of an id are random.
    record_id = project.farm.new_id() + secrets.token_hex(9)
    if request.key is None:
        record = make(record_id)
        project.store.swap_ref(f"{folder}/{record_id}", None, record)
        return record
    # Idempotency keys are scoped to the token, so that guessing one does not reveal another token's ids.
    name = f"{folder}-keys/{digest_of(canonical_json([by, request.key])).removeprefix('sha256:')}"
    mine = _Claim(request=digest_of(canonical_json(canonical_value(request))), id=record_id)

    def claimed(first: _Claim | None) -> _Claim:
        if first is None:
            make(record_id)  # A request that is refused must leave its key free.
        return first or mine

    claim = project.store.update_ref(name, _Claim, claimed)
    if claim.request != mine.request:
        raise BadInput("That key was used for another request. Use a new one.", code="key_reused")
    return project.store.update_ref(f"{folder}/{claim.id}", kind, lambda first: first or make(claim.id))


def find(project: Project, folder: str, kind: type[T], record_id: str) -> Held[T] | None:
    return project.store.read_ref(f"{folder}/{record_id}", kind) if _ID.fullmatch(record_id) else None


def release_keys(store: Store, folder: str, record_ids: Collection[str]) -> None:
    """Deletes the idempotency keys that opened these records. Each holds a digest of the learner's name."""
    names = [f"{folder}-keys/{name}" for name in store.ref_names(f"{folder}-keys")] if record_ids else []
    for name, held in zip(names, prefetched(partial(store.read_ref, kind=_Claim), names), strict=True):
        if held and held.value.id in record_ids:
            store.delete_ref(name)
