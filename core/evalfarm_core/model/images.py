"""Images in cases. A message holds a reference, and the bytes are stored once, under their digest."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, Protocol, TypeVar

from pydantic import Field

from evalfarm_core.records import Digest, Record, Stored

MediaType = Literal["image/png", "image/jpeg", "image/webp", "image/gif"]

MAX_IMAGE_BYTES = 5 * 2**20
MAX_IMAGE_SIDE = 8_000
MAX_IMAGES_A_CASE = 20
MAX_IMAGE_BYTES_A_CASE = 20 * 2**20
"""In base64 this still fits the smallest request that a large provider takes, 32 MB."""

MOST_TOKENS_AN_IMAGE = 50_000
"""What a cost cap reserves. Tokens follow the model and not the bytes, and small models charge the most."""
USUAL_TOKENS_AN_IMAGE = 1_000
"""What plans and pacing assume."""

TEXT_PART_SEPARATOR = "\n"
"""Joins the text parts of a message into its `content`."""


class Image(Record):
    digest: Digest
    """Of its `ImageFile`."""
    media_type: MediaType
    width: int
    height: int
    at: Annotated[int, Field(ge=0)] | None = None
    """How many characters of the message's text come before it. None: all of them."""


class ImageFile(Stored):
    format: Literal["image/1"] = "image/1"
    media_type: MediaType
    width: int
    height: int
    data: str = Field(repr=False)
    """The file's bytes, unchanged, in base64."""

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"

    @property
    def size(self) -> int:
        """Of the file, in bytes."""
        return len(self.data) * 3 // 4 - self.data[-2:].count("=")


class _Placed(Protocol):
    @property
    def at(self) -> int | None: ...


P = TypeVar("P", bound=_Placed)


def interleaved(text: str, images: Iterable[P]) -> Iterator[str | P]:
    """A message's text and images in their order. No piece of text is empty."""
    start = 0
    for image in images:
        end = len(text) if image.at is None else max(start, image.at)
        if end > start:
            yield text[start:end]
            start = end + len(TEXT_PART_SEPARATOR) * text.startswith(TEXT_PART_SEPARATOR, end)
        yield image
    if rest := text[start:]:
        yield rest
