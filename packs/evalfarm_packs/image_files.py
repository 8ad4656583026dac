"""Decodes image files: to check them before any spend, to compare them, and to show them."""

from __future__ import annotations

import base64
import io
import struct
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING

from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.io.text import size
from evalfarm_core.model.images import MAX_IMAGE_BYTES, MAX_IMAGE_SIDE, ImageFile, MediaType

if TYPE_CHECKING:
    from PIL.Image import Image

# Phones write MPO, which is a JPEG with further pictures after it.
_MEDIA_TYPES: dict[str | None, MediaType] = {
    "PNG": "image/png",
    "JPEG": "image/jpeg",
    "MPO": "image/jpeg",
    "WEBP": "image/webp",
    "GIF": "image/gif",
}
_PREVIEW_BYTES = 150_000
_PREVIEW_SIDE = 1200


def image_file(data: bytes, name: str) -> ImageFile:
    """Raises `BadInput`, about `name`, unless the bytes are an image that every provider takes."""
    # Pillow is slow to import, and most packs have no image.
    from PIL import Image, UnidentifiedImageError

    if len(data) > MAX_IMAGE_BYTES:
        raise TooLarge(f"{name} is larger than the limit of {size(MAX_IMAGE_BYTES)}. Scale it down.")
    too_wide = TooLarge(f"{name} is over the limit of {MAX_IMAGE_SIDE:,} pixels a side. Scale it down.")
    try:
        with warnings.catch_warnings(action="ignore"), _opened(data) as image:
            media_type, (width, height) = _MEDIA_TYPES[image.format], image.size
            if max(width, height) > MAX_IMAGE_SIDE:
                raise too_wide
            if media_type != "image/jpeg" and getattr(image, "is_animated", False):
                raise BadInput(f"{name} is animated. Save one frame of it.")
            image.draft(None, (1, 1))  # Reads a whole JPEG, but decodes it at an eighth of its size.
            image.load()
    except Image.DecompressionBombError:
        raise too_wide from None
    except UnidentifiedImageError:
        raise BadInput(f"{name} is not a PNG, JPEG, WebP or GIF image. Save it as one of those.") from None
    except (OSError, SyntaxError, ValueError, EOFError):
        raise BadInput(f"{name} is damaged or cut short. Save it again.") from None
    return ImageFile(media_type=media_type, width=width, height=height, data=base64.b64encode(data).decode())


def as_seen(file: ImageFile, side: int) -> Image:
    """The picture as a viewer shows it: upright, on white, and scaled down to at most `side` pixels."""
    from PIL import Image

    picture = _decoded(file, side, "RGBA", upright=True)
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def as_stored(file: ImageFile, side: int) -> Image:
    """The picture as a program that ignores orientation and transparency would save it again."""
    return _decoded(file, side, "RGB", upright=False)


def _decoded(file: ImageFile, side: int, mode: str, *, upright: bool) -> Image:
    from PIL import ImageOps

    with warnings.catch_warnings(action="ignore"), _opened(base64.b64decode(file.data)) as opened:
        opened.draft(None, (side, side))
        image = opened
        # Cameras write broken EXIF data, which viewers pass over.
        with suppress(SyntaxError, ValueError, TypeError, struct.error):
            image = ImageOps.exif_transpose(opened) if upright else opened
        if image.mode.startswith("I"):
            # Converting 16-bit grey would clip nearly all of it to white.
            image = image.convert("I").point(lambda value: value / 256).convert("L")
        picture = image.convert(mode)
    picture.thumbnail((side, side))
    return picture


def preview_url(file: ImageFile) -> str:
    """A `data:` URL for a page: the file itself, or a smaller copy of a large one."""
    if file.size <= _PREVIEW_BYTES:
        return file.url
    buffer = io.BytesIO()
    as_seen(file, _PREVIEW_SIDE).save(buffer, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _opened(data: bytes) -> Image:
    from PIL import Image

    return Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP", "GIF"))
