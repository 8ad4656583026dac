"""Routes for packs and their holdouts. None of them returns a case."""

import tempfile
import zipfile
from datetime import datetime
from functools import partial
from pathlib import Path as FilePath
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from starlette.concurrency import run_in_threadpool

from evalfarm_core.api.base import Document, Page
from evalfarm_core.api.requests import PACK_NAME_PATTERN
from evalfarm_core.errors import BadInput, Damaged
from evalfarm_core.io.text import reading_files
from evalfarm_core.model.cases import Split
from evalfarm_core.model.images import ImageFile
from evalfarm_core.records import Digest, Record, short
from evalfarm_gate.api.paging import Paging
from evalfarm_gate.auth.access import PROJECT_PREFIX, Admin, Reader, Runner
from evalfarm_gate.project.holdouts import HoldoutStatus, holdout_status
from evalfarm_gate.project.packs import (
    Registration,
    StoredPack,
    StoredSplit,
    find_pack,
    register,
    registrations,
    store_pack,
)
from evalfarm_packs.images import Images
from evalfarm_packs.read import read_pack
from evalfarm_storage.store import Store

router = APIRouter(prefix=PROJECT_PREFIX, tags=["packs"])

_JSON_LINES = {
    "requestBody": {"required": True, "content": {"application/jsonl": {"schema": {"type": "string"}}}}
}


class SplitSize(Document):
    cases: int
    families: int


class PackDocument(Document):
    digest: str
    splits: dict[Split, SplitSize]


class UploadedPack(PackDocument):
    warnings: list[str]


class RegisteredPack(PackDocument):
    name: str
    by: str
    at: datetime


class PackChoice(Record):
    digest: Digest


@router.post("/packs", status_code=201, openapi_extra=_JSON_LINES)
async def upload_pack(access: Runner, request: Request) -> UploadedPack:
    """Store a pack, sent as JSON Lines, so that a run can name it by its digest."""
    store = access.project.store
    with tempfile.TemporaryDirectory(prefix="evalfarm-") as folder:
        path = FilePath(folder, "pack.jsonl")
        with path.open("wb") as file:
            async for piece in request.stream():
                file.write(piece)
        return await run_in_threadpool(_take_in, store, path)


@router.put("/registered-packs/{name}")
def register_pack(
    access: Admin, name: Annotated[str, Path(pattern=PACK_NAME_PATTERN)], choice: PackChoice
) -> RegisteredPack:
    """Give an uploaded pack a name, by which a token can promote on a holdout that it cannot read."""
    pack = find_pack(access.project.store, choice.digest)
    return _registered(access.project.store, register(access.project, name, pack, access.caller.name))


@router.get("/registered-packs")
def list_registered_packs(access: Reader, paging: Paging) -> Page[RegisteredPack]:
    store = access.project.store
    return paging.page(
        registrations(store), lambda entry: entry.name, lambda entry: _registered(store, entry)
    )


@router.get("/holdouts")
def show_holdouts(access: Reader, pack: Annotated[str | None, Query(max_length=200)] = None) -> HoldoutStatus:
    """What is consumed, and whether the holdout of this pack, or of each registered one, is still good."""
    return holdout_status(access.project, pack)


def _take_in(store: Store, path: FilePath) -> UploadedPack:
    # A small workbook can unpack to a great deal, so the client reads those and the gate never does.
    if zipfile.is_zipfile(path):
        raise BadInput("Send the pack as JSON Lines. `evalfarm pack convert` makes that of a workbook.")
    warnings: list[str] = []
    images = Images(folder=None, uploaded=partial(_uploaded_image, store))
    with reading_files(None, warnings.append), read_pack(path, name="the pack", images=images) as pack:
        stored = store_pack(store, pack)
    return UploadedPack(
        digest=stored.digest, splits=_sizes(store, stored), warnings=[*warnings, *stored.warnings]
    )


def _uploaded_image(store: Store, digest: Digest) -> ImageFile:
    try:
        return store.get(digest, ImageFile)
    except Damaged:
        raise BadInput(f"there is no image {short(digest)}. Send it to /images before the pack.") from None


def _registered(store: Store, entry: Registration) -> RegisteredPack:
    return RegisteredPack(**entry.model_dump(), splits=_sizes(store, find_pack(store, entry.digest)))


def _sizes(store: Store, pack: StoredPack) -> dict[Split, SplitSize]:
    splits = {name: store.get(digest, StoredSplit) for name, digest in pack.splits.items()}
    return {name: SplitSize(cases=split.cases, families=split.families) for name, split in splits.items()}
