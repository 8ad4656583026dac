"""Writes a user's file whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalfarm_core.errors import BadInput


def require_writable(path: Path, *, force: bool) -> None:
    """Lets a command refuse before it does its work."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise BadInput(f"{path} is a folder or a device. Name a file to write.")
    if os.path.lexists(path) and not force:
        raise BadInput(f"{path} already exists. Choose another name, or add --force to replace it.")


@contextmanager
def new_file(path: Path, *, force: bool = False) -> Iterator[Path]:
    """A temporary path to fill, which takes the place of `path` if the block ends well."""
    require_writable(path, force=force)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".evalfarm-{secrets.token_hex(6)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if not force:
            # A link fails if the name was taken meanwhile. Some file systems have no links.
            with suppress(OSError):
                os.link(draft, target)
                return
            require_writable(path, force=False)
        draft.replace(target)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}. Check its folder.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
