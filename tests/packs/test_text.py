import os
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_core.io.text import MIB, decode_text, read_text, reading_files

TEXT = "José said “½ × 4” – isn’t it 2?\n„Spaß“, «\xa0café\xa0», ¿qué?\n"


def decoded(data, encoding=None):
    warnings = []
    with reading_files(encoding, warnings.append):
        return decode_text(data, "notes.md"), warnings


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_every_usual_way_of_saving_gives_the_same_text(encoding, line_end):
    text, warnings = decoded(TEXT.replace("\n", line_end).encode(encoding))
    assert text == TEXT
    assert len(warnings) == (encoding == "cp1252")


@pytest.mark.parametrize(
    "text", ["é", "id,input\n1,café", "Où est l'élève ?\n", "x\n" * MIB + "5 €\n"], ids=len
)
def test_a_few_accents_are_read_rightly_wherever_they_stand(text):
    assert decoded(text.encode()) == (text, [])
    assert decoded(text.encode("cp1252"))[0] == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Привет, мир", "cp1251"),
        ("こんにちは、世界", "shift_jis"),
        ("你好，世界和平", "gbk"),
        ("It isn’t the café", "mac_roman"),
        ("Öğrenciye doğru cevabı söyleme", "cp1254"),
    ],
)
def test_another_code_page_is_never_misread_silently_and_can_be_named(text, encoding):
    try:
        (said,) = decoded(text.encode(encoding))[1]
    except BadInput as error:
        said = error.message
    assert re.search(r"notes\.md.*1252.*--encoding", said)
    assert decoded(text.encode(encoding), encoding) == (text, [])


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
def test_naming_an_encoding_leaves_the_commands_unicode_files_alone(saved_as):
    assert decoded(TEXT.encode(saved_as), "cp1254") == (TEXT, [])


@pytest.mark.parametrize("name", ["klingon", "base64", "a\0"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(BadInput, match="There is no encoding"):
        decoded(b"text", name)


def test_outside_a_command_the_warning_is_a_python_warning():
    with pytest.warns(UserWarning, match="Windows-1252"):
        decode_text(TEXT.encode("cp1252"), "f")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3", "application/pdf"),
        (b"PK\x03\x04\x14\x00", "application/zip"),
        (b"{\\rtf1 Be kind}", "RTF"),
        (b"some words first\nand then\x00 more words", "line 2: a NUL"),
        (b"one\ntwo\n\xe9 three", "line 3: this is not valid utf-8"),
    ],
)
def test_what_is_not_text_is_named(data, cause):
    with pytest.raises(BadInput, match=cause):
        decoded(data, "utf-8")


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
