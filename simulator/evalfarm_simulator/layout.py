"""Reads back the tags in which `evalfarm_core.prompts.tags` lays a request out."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_NOTE = re.compile(r'Only tags whose names end in "-(\w+)"')
# Not compiled for each request's suffix, which would cost more than the rest of the call.
_TAG = re.compile(r"\n<(/?)([a-z-]+)-(\w+)( [^\n]*)?>(?=\n|\Z)")
_ATTRIBUTE = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')


@dataclass(slots=True)
class Node:
    name: str
    attributes: dict[str, str] = field(default_factory=dict)
    text: str = ""
    children: list[Node] = field(default_factory=list)

    def find(self, name: str) -> Iterator[Node]:
        """Every tag of this name within, at any depth, in order."""
        for child in self.children:
            if child.name == name:
                yield child
            yield from child.find(name)


def read_layout(text: str) -> Node:
    """The root of the request's tags. It has none if the text is in some other form."""
    root = Node("")
    note = _NOTE.search(text)
    if note is None:
        return root
    opened = [(root, 0)]
    for tag in _TAG.finditer(text):
        closing, name, suffix, attributes = tag.groups("")
        if suffix != note[1]:
            continue
        if not closing:
            node = Node(name, {key: json.loads(value) for key, value in _ATTRIBUTE.findall(attributes)})
            opened[-1][0].children.append(node)
            opened.append((node, tag.end() + 1))
        elif len(opened) > 1:
            node, start = opened.pop()
            node.text = "" if node.children else text[start : tag.start()]
    return root
