"""A pack's images: from the parts of a message in a file to references by digest, and back."""

from __future__ import annotations

import base64
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.io.new_files import new_file
from evalfarm_core.io.text import size
from evalfarm_core.model.cases import Case
from evalfarm_core.model.images import (
    MAX_IMAGE_BYTES,
    MAX_IMAGE_BYTES_A_CASE,
    TEXT_PART_SEPARATOR,
    Image,
    ImageFile,
    interleaved,
)
from evalfarm_core.records import Digest, canonical_bytes, digest_of, short
from evalfarm_packs.image_files import image_file

MAX_IMAGES_A_PACK = 20_000
IMAGES_FOLDER = "images"
"""Where a pack that is written keeps its images, beside its own file."""

_DATA_URL = re.compile(r"data:[^,]*;base64,(.*)", re.DOTALL | re.IGNORECASE)
_PART_SHAPES = '{"type": "text", "text": "..."} or {"type": "image", "path": "photo.png"}'


class Images:
    """The images that one pack's cases name, each kept once, on disk.

    Paths are read only under a `folder`, which the gate never gives: a path means a file where the pack
    was written. The gate gives `uploaded` instead, which finds an image that a client sent before the pack.
    """

    def __init__(
        self, folder: Path | None = None, uploaded: Callable[[Digest], ImageFile] | None = None
    ) -> None:
        self._folder, self._uploaded = folder, uploaded
        self._known: dict[Digest, tuple[Image, int]] = {}
        """Each image's reference, and its size in bytes."""
        self._by_path: dict[str, Image] = {}
        self.added: list[Digest] = []
        """Those that were read from a file or a `data:` URL, and so may not be in any store."""

    def get(self, digest: Digest) -> ImageFile:
        if self._uploaded and not self._path_of(digest).exists():
            return self._uploaded(digest)
        return ImageFile.model_validate_json(self._path_of(digest).read_bytes())

    def resolved(self, case: dict[str, Any]) -> dict[str, Any]:
        """The case's values, with each `content` that is a list of parts made into text and `images`.

        Raises `BadInput`, naming the part.
        """
        key = "messages" if "messages" in case else "input"
        messages = case.get(key)
        if not isinstance(messages, list):
            return case
        if key == "input" and all(isinstance(part, dict) and "role" not in part for part in messages):
            messages = [{"role": "user", "content": messages}]
        return case | {key: [self._message(each, f"{key}[{n}]") for n, each in enumerate(messages)]}

    def require_known(self, case: Case) -> None:
        """Raises `BadInput` unless each reference is true to an image that is at hand."""
        total = 0
        for image in case.images:
            if image.digest not in self._known and self._uploaded:
                self._note(self._uploaded(image.digest), image.digest)
            known, file_size = self._known.get(image.digest, (None, 0))
            if known != image.model_copy(update={"at": None}):
                raise BadInput(f'messages: give an image as a part of "content": {_PART_SHAPES}.')
            total += file_size
        if total > MAX_IMAGE_BYTES_A_CASE:
            limit = size(MAX_IMAGE_BYTES_A_CASE)
            raise TooLarge(
                f"messages: the images together are past a case's limit of {limit}. Scale them down."
            )

    def written(self, case: dict[str, Any], folder: Path) -> dict[str, Any]:
        """A stored case as a pack's file in `folder` spells it. Its images are saved beside that file."""

        def spelled(message: dict[str, Any]) -> dict[str, Any]:
            images = map(Image.model_validate, message["images"])
            parts = [
                {"type": "text", "text": part} if isinstance(part, str) else self._saved(part, folder)
                for part in interleaved(message["content"], images)
            ]
            return {name: value for name, value in message.items() if name != "images"} | {"content": parts}

        return case | {"messages": [spelled(each) if "images" in each else each for each in case["messages"]]}

    def _saved(self, image: Image, folder: Path) -> dict[str, str]:
        name = f"{IMAGES_FOLDER}/{short(image.digest)}.{image.media_type.removeprefix('image/')}"
        if not (folder / name).exists():
            with new_file(folder / name) as draft:
                draft.write_bytes(base64.b64decode(self.get(image.digest).data))
        return {"type": "image", "path": name}

    def _message(self, message: Any, place: str) -> Any:
        if not isinstance(message, dict) or not isinstance(message.get("content"), list):
            return message
        text, images = "", []
        for part in self._parts(message["content"], place):
            if isinstance(part, Image):
                images.append(part.model_copy(update={"at": len(text)}))
            elif part:
                text += (TEXT_PART_SEPARATOR if text else "") + part
        placed = [each.model_copy(update={"at": None}) if each.at == len(text) else each for each in images]
        return message | {"content": text, "images": placed}

    def _parts(self, content: list[Any], place: str) -> Iterator[str | Image]:
        for number, part in enumerate(content):
            try:
                yield self._part(part)
            except BadInput as error:
                raise BadInput(f"{place}.content[{number}]: {error.message}") from None

    def _part(self, part: Any) -> str | Image:
        match part:
            case str(text) | {"type": "text" | "input_text", "text": str(text)}:
                return text
            case {"type": "image", "path": str(path)}:
                return self._from_path(path)
            case {"type": "image_url" | "input_image", "image_url": str(url) | {"url": str(url)}}:
                return self._from_url(url)
            case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
                return self._from_base64(data)
        raise BadInput(f"a part is {_PART_SHAPES}.")

    def _from_path(self, path: str) -> Image:
        name = f'"{path[:200]}"'
        if self._folder is None:
            raise BadInput(
                f"{name} is a path, and this pack has no folder to read it from. "
                "Give the pack's file to `evalfarm`, which sends its images, or write a data: URL."
            )
        if path not in self._by_path:
            # A pack that was written on Windows must load elsewhere.
            file = self._folder / path.replace("\\", "/")
            try:
                if not file.is_file():
                    raise BadInput(f"there is no file {name}. A path is relative to the pack's file.")
                with file.open("rb") as stream:
                    data = stream.read(MAX_IMAGE_BYTES + 1)
            except OSError as error:
                raise BadInput(f"{name} cannot be read: {error.strerror}.") from None
            self._by_path[path] = self._add(image_file(data, name))
        return self._by_path[path]

    def _from_url(self, url: str) -> Image:
        if (found := _DATA_URL.fullmatch(url)) is None:
            raise BadInput(
                "an image is never fetched, since the pack's digest must cover its bytes. "
                'Save it beside the pack and write {"type": "image", "path": "photo.png"}.'
            )
        return self._from_base64(found[1])

    def _from_base64(self, text: str) -> Image:
        try:
            data = base64.b64decode(text)
        except ValueError:
            raise BadInput("the image's data is not base64. Encode the file again.") from None
        return self._add(image_file(data, "the image"))

    def _add(self, file: ImageFile) -> Image:
        data = canonical_bytes(file)
        digest = digest_of(data)
        if digest not in self._known:
            self._note(file, digest)
            self._path_of(digest).write_bytes(data)
            self.added.append(digest)
        return self._known[digest][0]

    def _note(self, file: ImageFile, digest: Digest) -> None:
        if len(self._known) == MAX_IMAGES_A_PACK:
            raise TooLarge(f"the pack is past its limit of {MAX_IMAGES_A_PACK:,} images. Divide it.")
        image = Image(digest=digest, media_type=file.media_type, width=file.width, height=file.height)
        self._known[digest] = image, file.size

    @cached_property
    def _spool(self) -> Path:
        folder = tempfile.mkdtemp(prefix="evalfarm-images-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def _path_of(self, digest: Digest) -> Path:
        return self._spool / digest.removeprefix("sha256:")
