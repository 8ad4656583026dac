"""A backend on a POSIX folder: one file for each key.

A write goes to a temporary file, is synced, and gets its name in one step. Temporary files and locks live in
`.work/<random name>/`. That name is also how a process tells its store from whatever else stands at the path
later, such as an empty mount point. Each operation opens the folder once and works relative to it, so a
folder that moves meanwhile cannot make a key look absent.
"""

from __future__ import annotations

import errno
import hashlib
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from evalfarm_core.errors import Unreachable
from evalfarm_storage import files
from evalfarm_storage.backend import Blob
from evalfarm_storage.keys import check_key, check_prefix, is_key

_WORK = ".work"
_LOCK_STRIPES = 16
_FOLDERS_REMEMBERED = 4096
_NO_HARD_LINKS = {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS}

_GONE = "Put the folder back, or mount it again. To start an empty store there, restart evalfarm."
_ADVICE = {
    errno.ENOENT: _GONE,
    errno.ENOSPC: "Free some space on its disk.",
    errno.EDQUOT: "Free some space, or raise the quota.",
    errno.EACCES: "Let this user read and write the folder.",
    errno.EROFS: "Mount it for writing, or choose another folder.",
    errno.EMFILE: "Raise the limit on open files (`ulimit -n`).",
    errno.ENOLCK: "Its file system must support locks. Use a local disk, or S3.",
    errno.EWOULDBLOCK: "A stopped process holds one of its locks. Resume or end that process.",
}


class FolderBackend:
    poll_seconds = 0.05

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).absolute()
        self._has_existed = False
        self._work: str | None = None
        self._swept = False
        self._durable_folders: set[str] = set()
        # Learn which store this is now, while it is most likely to be there.
        with suppress(Unreachable), self._reading():
            pass

    def read(self, key: str) -> Blob | None:
        if not is_key(key):
            return None
        with self._reading() as root:
            data = None if root is None else files.read(root, key)
        return None if data is None else Blob(data, _version(data))

    def create(self, key: str, data: bytes) -> bool:
        check_key(key)
        folder = _parent(key)
        with self._writing() as (root, work):
            created = False
            if not files.exists(root, key):
                self._make_durable_folder(root, folder)
                with files.staged(root, work, data) as temporary:
                    created = _name_if_free(root, work, temporary, key)
            # A loser syncs too: its caller relies on the key, and the winner may not have got this far.
            files.sync_folder(root, folder)
        return created

    def replace(self, key: str, data: bytes, version: str) -> bool:
        check_key(key)
        with self._writing() as (root, work):
            # The slow syncs stay outside the lock.
            with files.staged(root, work, data) as temporary, _lock(root, work, key):
                current = files.read(root, key)
                if current is None or _version(current) != version:
                    return False
                os.rename(temporary, key, src_dir_fd=root, dst_dir_fd=root)
            files.sync_folder(root, _parent(key))
        return True

    def version(self, key: str) -> str | None:
        blob = self.read(key)
        return blob.version if blob else None

    def keys(self, prefix: str, after: str = "") -> Iterator[str]:
        check_prefix(prefix)
        with self._reading() as root:
            if root is not None:
                yield from (key for key in files.walk(root, prefix) if key > after)

    def size(self, prefix: str) -> int:
        total = 0
        with self._reading() as root:
            for key in self.keys(prefix):
                with suppress(FileNotFoundError):
                    total += os.stat(key, dir_fd=root).st_size
        return total

    def delete(self, key: str) -> None:
        check_key(key)
        with self._reading() as found:
            if found is None or not files.exists(found, key):
                return
        with self._writing() as (root, work):
            with _lock(root, work, key), suppress(FileNotFoundError):
                os.unlink(key, dir_fd=root)
            files.sync_folder(root, _parent(key))

    @contextmanager
    def _reading(self) -> Iterator[int | None]:
        """The open folder, or None if there has never been one."""
        try:
            if not self._has_existed and files.is_absent(self.path):
                yield None
            else:
                with self._opened() as root:
                    yield root
        except OSError as error:
            raise self._unreachable("read", error) from error

    @contextmanager
    def _writing(self) -> Iterator[tuple[int, str]]:
        """The open folder, made if there has never been one, and the work folder within it."""
        try:
            if not self._has_existed:
                files.make_root(self.path)
            with self._opened() as root:
                work = self._work = self._work or _make_work_folder(root)
                if not self._swept:
                    self._swept = True
                    files.sweep_abandoned(root, work)
                yield root, work
        except OSError as error:
            self._durable_folders.clear()
            raise self._unreachable("written", error) from error

    @contextmanager
    def _opened(self) -> Iterator[int]:
        root = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self._has_existed = True
            if self._work is None and (work := _find_work_folder(root)):
                self._work = work
            if self._work and not files.exists(root, self._work):
                raise Unreachable(f"The folder {self.path} no longer holds the store that was there. {_GONE}")
            yield root
        finally:
            os.close(root)

    def _make_durable_folder(self, root: int, folder: str) -> None:
        if folder == "." or (folder in self._durable_folders and files.exists(root, folder)):
            return
        self._make_durable_folder(root, _parent(folder))
        with suppress(FileExistsError):
            os.mkdir(folder, dir_fd=root)
        files.sync_folder(root, _parent(folder))
        if len(self._durable_folders) >= _FOLDERS_REMEMBERED:
            self._durable_folders.clear()
        self._durable_folders.add(folder)

    def _unreachable(self, verb: str, error: OSError) -> Unreachable:
        advice = _ADVICE.get(error.errno or 0, "Check the folder and its disk.")
        return Unreachable(f"The store {self.path} cannot be {verb}: {error.strerror or error}. {advice}")


def _parent(key: str) -> str:
    return key.rpartition("/")[0] or "."


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _lock(root: int, work: str, key: str) -> AbstractContextManager[None]:
    return files.locked(root, f"{work}/{zlib.crc32(key.encode()) % _LOCK_STRIPES:x}.lock")


def _name_if_free(root: int, work: str, temporary: str, key: str) -> bool:
    # A link needs no lock, so a process that freezes here holds nobody up.
    try:
        os.link(temporary, key, src_dir_fd=root, dst_dir_fd=root)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        with _lock(root, work, key):
            if files.exists(root, key):
                return False
            os.rename(temporary, key, src_dir_fd=root, dst_dir_fd=root)
    return True


def _find_work_folder(root: int) -> str | None:
    folders = (name for name in files.listing(root, _WORK) if name.endswith("/"))
    return next((f"{_WORK}/{name[:-1]}" for name in folders), None)


def _make_work_folder(root: int) -> str:
    with suppress(FileExistsError):
        os.mkdir(_WORK, dir_fd=root)
    with files.locked(root, f"{_WORK}/first.lock"):
        work = _find_work_folder(root)
        if work is None:
            work = f"{_WORK}/{secrets.token_hex(8)}"
            os.mkdir(work, dir_fd=root)
    return work
