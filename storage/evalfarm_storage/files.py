"""The folder backend's system calls. `root` is an open folder, and every name is relative to it."""

from __future__ import annotations

import errno
import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK_WAIT_SECONDS = 10.0
_ABANDONED_AFTER_SECONDS = 3600


def is_absent(path: Path) -> bool:
    """A symbolic link whose target is missing, as on an unmounted disk, still counts as present."""
    try:
        os.lstat(path)
    except FileNotFoundError:
        return True
    return False


def exists(root: int, name: str) -> bool:
    try:
        os.stat(name, dir_fd=root)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def read(root: int, name: str) -> bytes | None:
    try:
        with open(name, "rb", buffering=0, opener=lambda at, flags: os.open(at, flags, dir_fd=root)) as file:
            return file.readall()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def listing(root: int, folder: str) -> list[str]:
    """Names that do not start with a dot. Folders end with a slash, so they sort as the keys within do."""
    try:
        handle = os.open(folder or ".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=root)
    except (FileNotFoundError, NotADirectoryError):
        return []
    try:
        with os.scandir(handle) as entries:
            visible = (entry for entry in entries if not entry.name.startswith("."))
            return sorted(entry.name + "/" if entry.is_dir() else entry.name for entry in visible)
    finally:
        os.close(handle)


def walk(root: int, prefix: str) -> Iterator[str]:
    for name in listing(root, prefix):
        if name.endswith("/"):
            yield from walk(root, prefix + name)
        else:
            yield prefix + name


def make_root(path: Path) -> None:
    if is_absent(path):
        make_root(path.parent)
        path.mkdir(exist_ok=True)
        sync_folder(None, str(path.parent))


def sync_folder(root: int | None, folder: str) -> None:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY, dir_fd=root)
    try:
        os.fsync(handle)
    except OSError as error:
        # Some network and virtual-machine file systems cannot sync a folder at all.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(handle)


@contextmanager
def staged(root: int, folder: str, data: bytes) -> Iterator[str]:
    """The name of a synced temporary file that holds the data."""
    name = f"{folder}/{secrets.token_hex(12)}.tmp"
    handle = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=root)
    try:
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(handle, rest) :]
            os.fsync(handle)
        finally:
            os.close(handle)
        yield name
    finally:
        with suppress(OSError):
            os.unlink(name, dir_fd=root)


def sweep_abandoned(root: int, folder: str) -> None:
    """Remove the temporary files of writers that died."""
    for name in listing(root, folder):
        with suppress(OSError):
            age = time.time() - os.stat(f"{folder}/{name}", dir_fd=root).st_mtime
            if name.endswith(".tmp") and age > _ABANDONED_AFTER_SECONDS:
                os.unlink(f"{folder}/{name}", dir_fd=root)


@contextmanager
def locked(root: int, name: str) -> Iterator[None]:
    """Exclusive among threads and processes, and released when its holder dies."""
    handle = os.open(name, os.O_RDWR | os.O_CREAT, 0o666, dir_fd=root)
    try:
        _acquire(handle)
        try:
            yield
        finally:
            # Closing is not enough: a child forked meanwhile would keep the lock.
            fcntl.flock(handle, fcntl.LOCK_UN)
    finally:
        os.close(handle)


def _acquire(handle: int) -> None:
    # flock has no timeout of its own, and a frozen holder must not hang everyone else.
    waited, pause = 0.0, 0.0002
    while True:
        try:
            return fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if waited >= LOCK_WAIT_SECONDS:
                raise
        time.sleep(pause)
        waited, pause = waited + pause, min(pause * 2, 0.02)
