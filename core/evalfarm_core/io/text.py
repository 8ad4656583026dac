"""Turns a user's file into text."""

from __future__ import annotations

import io
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import IO

from evalfarm_core.errors import BadInput, TooLarge

MIB = 1 << 20
MAX_TEXT_BYTES = 16 * MIB

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_ADVICE = "Save it as UTF-8 text, or name its encoding with --encoding."

# One command reads files at many depths (a pack, the files that it names, a prompt), all in the same way.
_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)
_on_warning: ContextVar[Callable[[str], None]] = ContextVar("on_warning", default=warnings.warn)


@contextmanager
def reading_files(encoding: str | None, on_warning: Callable[[str], None] | None = None) -> Iterator[None]:
    """Within the block, a file that is not Unicode is read as `encoding`, and warnings go to `on_warning`.

    Outside any block, such a file is read as Windows-1252, and warnings go to Python's `warnings`.
    """
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise BadInput(f'There is no encoding "{encoding}". Give one such as cp1254 or shift_jis.') from None
    with ExitStack() as stack:
        stack.callback(_encoding.reset, _encoding.set(encoding or _encoding.get()))
        stack.callback(_on_warning.reset, _on_warning.set(on_warning or _on_warning.get()))
        yield


def warn(message: str) -> None:
    """Warn that a file was read, but perhaps not as its author meant."""
    _on_warning.get()(message)


def read_text(path: Path, *, limit: int = MAX_TEXT_BYTES) -> str:
    """The file's text, as `decode_text` gives it. `limit` is in bytes."""
    with open_bytes(path, str(path), limit) as source:
        return decode_text(source.read(), str(path))


def decode_text(data: bytes, name: str) -> str:
    """The text, without a byte-order mark and with LF line ends."""
    return text_stream(io.BytesIO(data), name).read()


@contextmanager
def open_bytes(path: Path, name: str, limit: int) -> Iterator[IO[bytes]]:
    """The file, seekable even if it is a pipe, and no larger than `limit` bytes."""
    with ExitStack() as stack:
        try:
            source: IO[bytes] = stack.enter_context(path.open("rb"))
            if not path.is_file():
                pipe, source = source, stack.enter_context(tempfile.TemporaryFile())
                while source.tell() <= limit and (chunk := pipe.read(MIB)):
                    source.write(chunk)
        except FileNotFoundError:
            raise BadInput(f"{name}: there is no such file. Check the path.") from None
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            what = "is a folder. Name a file in it" if os.path.isdir(path) else f"cannot be read: {reason}"
            raise BadInput(f"{name} {what}.") from None
        if source.seek(0, io.SEEK_END) > limit:
            raise TooLarge(f"{name} is larger than the limit of {size(limit)}. Is it the right file?")
        source.seek(0)
        yield source


def size(count: int) -> str:
    return f"{count // MIB:,} MiB" if count % MIB == 0 else f"{count:,} bytes"


def text_stream(source: IO[bytes], name: str) -> IO[str]:
    """Like `decode_text`, in constant memory. Reading the result cannot fail on a bad byte."""
    import chardet

    # ASCII reads the same in every candidate, so the sample is the first block that has anything else.
    # An empty sample also spares chardet from loading its language models, a sixth of a command's start-up.
    blocks = iter(partial(source.read, MIB), b"")
    sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    found = chardet.detect(sample, include_encodings=[*_UNICODE, "cp1252"], max_bytes=MIB, compat_names=False)
    encoding = found["encoding"] if found["encoding"] in _UNICODE else _encoding.get() or found["encoding"]
    stream = io.TextIOWrapper(source, encoding or "utf-8", newline=None)
    _require_text(stream, name, found["mime_type"])
    if encoding == "cp1252" and not _encoding.get():
        warn(f"{name} is not Unicode, so it was read as Windows-1252. If that is wrong, add --encoding.")
    return stream


def _require_text(stream: io.TextIOWrapper, name: str, mime_type: str | None) -> None:
    """Reads the stream through once, so that a bad byte is reported before any of the file is used."""
    kind = (
        ""
        if mime_type in (None, "text/plain", "application/octet-stream")
        else f" (it looks like {mime_type})"
    )
    stream.seek(0)
    line = 1
    try:
        while text := stream.read(MIB):
            if line == 1 and text.startswith("{\\rtf"):  # As TextEdit and WordPad save by default.
                raise BadInput(f"{name} is rich text (RTF). Save it as plain text.")
            before, nul, _ = text.partition("\0")
            line += before.count("\n")
            if nul:
                raise BadInput(f"{name}, line {line}: a NUL byte, so this is not text{kind}. {_ADVICE}")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise BadInput(f"{name}, line {line}: this is not valid {stream.encoding}{kind}. {_ADVICE}") from None
    stream.seek(0)
