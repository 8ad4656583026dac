"""Routes for the images of cases. One is given back only through a split that is not sealed."""

import base64
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from starlette.concurrency import run_in_threadpool

from evalfarm_core.api.base import Document
from evalfarm_core.model.cases import Split
from evalfarm_gate.auth.access import PROJECT_PREFIX, Reader, Runner
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.state import load_run
from evalfarm_packs.image_files import image_file

router = APIRouter(prefix=PROJECT_PREFIX, tags=["images"])

_BYTES = {"schema": {"type": "string", "format": "binary"}}


class ImageDocument(Document):
    """An item of a message's `images`, in a pack that is uploaded after the image."""

    digest: str
    media_type: str
    width: int
    height: int


@router.post(
    "/images",
    status_code=201,
    openapi_extra={"requestBody": {"required": True, "content": {"application/octet-stream": _BYTES}}},
)
async def upload_image(access: Runner, request: Request) -> ImageDocument:
    """Store a PNG, JPEG, WebP or GIF file. Sending the same bytes again stores nothing more."""
    file = await run_in_threadpool(image_file, await request.body(), "The image")
    return ImageDocument.of(file, digest=await run_in_threadpool(access.project.store.put, file))


@router.get(
    "/runs/{run}/splits/{split}/images/{image}",
    response_class=Response,
    responses={200: {"content": {"image/*": _BYTES}}},
)
def show_image(
    access: Reader, run: str, split: Split, image: Annotated[str, Path(pattern=r"^(sha256:)?[0-9a-f]{64}$")]
) -> Response:
    """The file of an image that one of the split's episodes names by its digest."""
    file = sealing.image_of(load_run(access.project, run), split, f"sha256:{image.removeprefix('sha256:')}")
    headers = {"x-content-type-options": "nosniff"}
    return Response(base64.b64decode(file.data), media_type=file.media_type, headers=headers)
