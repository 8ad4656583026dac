"""Reads `[judge] guidance_file`. A run freezes the text, so only the gate needs the file."""

from __future__ import annotations

from pathlib import Path

from evalfarm_core.errors import BadInput
from evalfarm_core.io.text import read_text

MAX_GUIDANCE_BYTES = 64 * 1024


def read_guidance(folder: Path, name: str) -> str:
    try:
        text = read_text(folder / name, limit=MAX_GUIDANCE_BYTES).strip()
    except BadInput as error:
        raise BadInput(f"[judge] guidance_file: {error.message}", code="bad_settings") from None
    if not text:
        raise BadInput(
            f"[judge] guidance_file: {name} is empty. Write how to grade in it, or remove the setting.",
            code="bad_settings",
        )
    return text
