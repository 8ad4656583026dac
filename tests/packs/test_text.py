import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.io.text import decode_text, read_text

TEXT = "José said “½ × 4” – isn’t it 2?\n„Spaß“, «\xa0café\xa0», ¿qué?\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_usual_way_of_saving_gives_the_same_text(encoding, line_end):
    assert decode_text(TEXT.replace("\n", line_end).encode(encoding), "f") == TEXT


@pytest.mark.parametrize(
    "data",
    [
        "Привет, мир".encode("cp1251"),
        "こんにちは、世界".encode("shift_jis"),
        "你好，世界和平".encode("gbk"),
        "It isn’t the café".encode("mac_roman"),
        "Błąd ucznia".encode("cp1250"),
        "café\n".encode() + "café\n".encode("cp1252"),
    ],
)
def test_an_encoding_that_would_be_misread_is_refused(data):
    with pytest.raises(BadInput, match=r"notes\.md: its encoding is unclear.*UTF-8"):
        decode_text(data, "notes.md")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"%PDF-1.7", "PDF"),
        (b"PK\x03\x04", "Office"),
        (b"{\\rtf1 Be kind}", "RTF"),
        (b"some words first\nand then\x00 more words", "line 2: a NUL"),
        ("abc".encode("utf-16")[:-1], "UTF-16"),
    ],
)
def test_what_is_not_text_is_named(data, cause):
    with pytest.raises(BadInput, match=cause):
        decode_text(data, "f")


def test_a_missing_file_a_folder_and_a_large_file_are_named(tmp_path, file):
    with pytest.raises(BadInput, match=r"gone\.md: there is no such file"):
        read_text(tmp_path / "gone.md")
    with pytest.raises(BadInput, match="is a folder"):
        read_text(tmp_path)
    with pytest.raises(TooLarge, match=r"big\.md is larger than the limit of 3 bytes"):
        read_text(file("big.md", "four"), limit=3)


def test_a_pipe_is_read_like_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[TEXT.encode("utf-16")], daemon=True).start()
    assert read_text(pipe) == TEXT


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")), st.sampled_from(["utf-8", "utf-16"]))
def test_any_text_comes_back_intact(text, encoding):
    assert decode_text(f"> {text}".encode(encoding), "f") == f"> {text}"
