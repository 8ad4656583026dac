"""Turns a user's file into text, however their editor or spreadsheet saved it."""

from __future__ import annotations

import codecs
import io
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from evalfarm_core.errors import BadInput, TooLarge

MIB = 1 << 20
MAX_TEXT_BYTES = 16 * MIB

_SAVE_AS_UTF8 = "Save it as UTF-8 and try again."
# The UTF-32 marks come first, since one of them begins with a UTF-16 mark.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or an Office document",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office document",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text (RTF)",
    b"PAR1": "a Parquet file",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}
# Not every UTF-8 sequence: German "ß“" and French "é »" in Windows-1252 happen to be valid ones.
_UTF8_CHARACTER = re.compile(
    rb"[\xc2-\xc5\xce-\xd1\xd7-\xd9][\x80-\xbf]|[\xe2\xef\xf0][\x80-\xbf]{2}|(?:[\xe0-\xed][\x80-\xbf]{2}){2}"
)
# Nearly any bytes decode as Windows-1252. These are what other code pages look like when they do.
_NOT_WESTERN = re.compile(
    "\ufffd"
    "|[À-ÖØ-öø-ÿ]{4}"  # Cyrillic, Greek, Hebrew, Arabic
    "|(?:[\u0080-ÿŒœŠšŽžŸƒˆ˜‚„†‡‰](?<![\xa0·×÷°±²³¼½¾«»])){5}"  # Chinese, Japanese, Korean
    "|[a-z][ÐÑÒÓÕŽŠŸ]|(?<![A-Za-z])Ò[A-Za-z]"  # Mac Roman's dashes, quotes and accents
    "|[A-Za-z][‚ƒ„†‡ˆ‰‹¤¢£¥³¹¿¡]{1,3}[a-z]"  # DOS and Central European letters
)


def read_text(path: Path, *, limit: int = MAX_TEXT_BYTES) -> str:
    """The file's text, as `decode_text` gives it. `limit` is in bytes."""
    with open_bytes(path, str(path), limit) as source:
        return decode_text(source.read(), str(path))


def decode_text(data: bytes, name: str) -> str:
    """The text, without a byte-order mark and with LF line ends. Raises BadInput rather than guess."""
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
    head = source.read(4096)
    mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
    start = len(mark)
    while mark and head.startswith(mark, start):
        start += len(mark)
    encoding = _MARKS[mark] if mark else _unmarked_encoding(head, name)
    source.seek(start)
    if line := _first_bad_line(source, encoding, name):
        if mark or encoding != "utf-8":
            raise BadInput(f"{name}, line {line}: this is not valid {encoding.upper()}. {_SAVE_AS_UTF8}")
        _require_windows_1252(source, name, line)
        encoding = "cp1252"
    source.seek(start)
    return io.TextIOWrapper(source, encoding, newline=None)


def _unmarked_encoding(head: bytes, name: str) -> str:
    for signature, what in _SIGNATURES.items():
        if head.startswith(signature):
            raise BadInput(f"{name} is {what}, not plain text. Save or unpack it as UTF-8 text.")
    # Spaces, digits and line ends put a zero in every other byte of UTF-16, in any language.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(4 * min(even, odd), len(head) // 20):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _first_bad_line(source: IO[bytes], encoding: str, name: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    while True:
        chunk = source.read(MIB)
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].count(b"\n")
        if "\0" in text:
            raise _binary(name, line + text.count("\n", 0, text.index("\0")))
        if not chunk:
            return None
        line += text.count("\n")


def _require_windows_1252(source: IO[bytes], name: str, bad_line: int) -> None:
    source.seek(0)
    line = 1
    while chunk := source.read(MIB) + source.readline(MIB):
        if b"\0" in chunk:
            raise _binary(name, line + chunk.count(b"\n", 0, chunk.index(0)))
        text = chunk.decode("cp1252", "replace")
        if found := _NOT_WESTERN.search(text) or _UTF8_CHARACTER.search(chunk):
            line += chunk.count(b"\n", 0, found.start())
            raise BadInput(
                f"{name}: its encoding is unclear. Line {bad_line} is not UTF-8, "
                f"and line {line} does not read as Windows-1252. {_SAVE_AS_UTF8}"
            )
        line += chunk.count(b"\n")


def _binary(name: str, line: int) -> BadInput:
    return BadInput(f"{name}, line {line}: a NUL byte, so this is not a text file. {_SAVE_AS_UTF8}")
