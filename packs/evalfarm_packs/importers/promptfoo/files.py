"""The local files that a configuration names. Scripts are never run, and nothing is fetched."""

from __future__ import annotations

import base64
import glob
import os
import re
from pathlib import Path
from typing import Any

from evalfarm_core.io.text import MIB, open_bytes, read_text
from evalfarm_core.io.validation_errors import label
from evalfarm_packs.formats.json_rows import parse_json
from evalfarm_packs.formats.yaml_rows import parse_yaml
from evalfarm_packs.importers.losses import Unusable

PREFIX = "file://"
STRUCTURED = (".json", ".yaml", ".yml")

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_SCRIPT = re.compile(r"(?i)\.(?:[cm]?[jt]s|py|rb|sh|bash|pl|go|ps1|bat|cmd|exe)(?::[\w.]+)?\Z")
_OTHER_MEDIA = re.compile(
    r"(?i)\.(?:pdf|docx?|xlsx?|svg|bmp|tiff?|hei[cf]|avif|mp[34]|m4a|wav|ogg|flac|mov|webm)\Z"
)
_MAX_BYTES = 32 * MIB


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(PREFIX)


def matching(reference: str, folder: Path) -> list[Path]:
    """The files that a path, a glob or a folder stands for, in order of name."""
    pattern = reference.removeprefix(PREFIX)
    if _SCRIPT.search(pattern) or pattern.startswith(("exec:", "package:")):
        raise Unusable("it comes from a script, which is not run.")
    if "://" in pattern or "\0" in pattern:
        raise Unusable("it would have to be fetched.")
    if os.path.isfile(folder / pattern):
        return [folder / pattern]
    if os.path.isdir(folder / pattern):
        pattern = os.path.join(glob.escape(pattern), "*")
    found = [folder / name for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]
    if not (files := [path for path in found if path.is_file()]):
        raise Unusable(f'there is no file "{label(pattern)}".')
    return files


def content_of(path: Path) -> Any:
    """The value in JSON or YAML, an image as a `data:` URL, or any other file's text."""
    suffix = path.suffix.lower()
    if _SCRIPT.search(path.name) or _OTHER_MEDIA.search(path.name):
        raise Unusable(f"it needs a {suffix} file, which is not read.")
    if suffix in _IMAGES:
        with open_bytes(path, str(path), _MAX_BYTES) as file:
            return f"data:image/{_IMAGES[suffix]};base64,{base64.b64encode(file.read()).decode()}"
    text = read_text(path, limit=_MAX_BYTES)
    try:
        return (
            parse_json(text)
            if suffix == ".json"
            else parse_yaml(text)
            if suffix in STRUCTURED
            else text.strip()
        )
    except ValueError as error:
        raise Unusable(f"{path.name} {error}") from None


def resolved(value: Any, folder: Path) -> Any:
    """What a reference's file holds, or a list of that for several files. Any other value as it is."""
    if not is_reference(value):
        return value
    contents = [content_of(path) for path in matching(value, folder)]
    return contents[0] if len(contents) == 1 else contents
