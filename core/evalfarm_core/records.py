"""The base of every model, and the one way that a value becomes bytes and a digest."""

from __future__ import annotations

import hashlib
import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints

Digest = Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")]
_CANONICAL = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False, check_circular=False
)


class Record(BaseModel):
    """Immutable, and strict about unknown fields."""

    # A command uses few of the models that it imports, and building their schemas is most of its start-up.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Stored(Record):
    """A record that is written to the store.

    Each subclass narrows `format` to a literal such as "revision/1". Once released, a format only
    gains optional fields; any other change takes a new number and a reader for the old one.
    """

    format: str


def canonical_json(value: Any) -> bytes:
    """UTF-8 JSON with sorted keys and no spacing, so that equal values give equal bytes."""
    return _CANONICAL.encode(value).encode()


def canonical_value(record: Record) -> dict[str, Any]:
    """The record as JSON values. Defaults are left out, so a new optional field changes no digest."""
    value = record.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if isinstance(record, Stored):
        value["format"] = record.format
    return value


def canonical_bytes(record: Record) -> bytes:
    return canonical_json(canonical_value(record))


def digest_of(data: bytes) -> Digest:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def short(digest: str) -> str:
    """Enough of a digest for a person to tell it from others, and to name it in a command."""
    return digest.removeprefix("sha256:")[:12]
