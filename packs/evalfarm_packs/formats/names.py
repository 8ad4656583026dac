"""The formats that a pack can be written in, and the tools that one can be imported from."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, get_args

from evalfarm_core.errors import BadInput

Format = Literal["jsonl", "json", "yaml", "csv", "tsv", "xlsx"]
FORMATS: tuple[Format, ...] = get_args(Format)
Tool = Literal["healthbench", "promptfoo", "inspect", "openai-evals", "sheet"]
TOOLS: tuple[Tool, ...] = get_args(Tool)

_BY_SUFFIX: dict[str, Format] = {f".{name}": name for name in FORMATS} | {".yml": "yaml", ".ndjson": "jsonl"}


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in _BY_SUFFIX:
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise BadInput(f"{path}: its name does not say which format to write. End it with one of {endings}.")
    return _BY_SUFFIX[path.suffix.lower()]
