"""Lays texts out for a model, each word for word, in tags that none of them can close or forge."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from evalfarm_core.prompts.messages import Line, Picture

_quoted = json.JSONEncoder(ensure_ascii=False).encode


class Tag(NamedTuple):
    name: str
    content: str | Sequence[Tag]
    attributes: Mapping[str, str] = {}
    image: Picture | None = None
    """Stands inside the tag, whose `content` is then empty."""


def lay_out(tags: Sequence[Tag], ask: str) -> Line:
    """A user's message of the tags and then `ask`. The same tags always give the same text."""
    suffix = _absent_from("\n".join(_texts(tags)))
    note = f'Only tags whose names end in "-{suffix}" are part of the layout. All else is quoted text.'
    text = "\n\n".join([note, *(_written(tag, suffix) for tag in tags), ask])
    images, position = [], 0
    for name, image in _images(tags):
        closing = f"\n</{name}-{suffix}>"
        position = text.index(closing, position)
        images.append(image._replace(at=position))
        position += len(closing)
    return Line("user", text, tuple(images))


def _images(tags: Sequence[Tag]) -> Iterator[tuple[str, Picture]]:
    for tag in tags:
        if tag.image:
            yield tag.name, tag.image
        elif not isinstance(tag.content, str):
            yield from _images(tag.content)


def _texts(tags: Sequence[Tag]) -> Iterator[str]:
    for tag in tags:
        yield from tag.attributes.values()
        if isinstance(tag.content, str):
            yield tag.content
        else:
            yield from _texts(tag.content)


def _absent_from(text: str) -> str:
    seed = text.encode()
    while True:
        seed = hashlib.sha256(seed).digest()
        if (suffix := seed.hex()[:6]) not in text:
            return suffix


def _written(tag: Tag, suffix: str) -> str:
    attributes = "".join(f" {name}={_quoted(value)}" for name, value in tag.attributes.items())
    content = tag.content
    if not isinstance(content, str):
        content = "\n".join(_written(inner, suffix) for inner in content)
    return f"<{tag.name}-{suffix}{attributes}>\n{content}\n</{tag.name}-{suffix}>"
