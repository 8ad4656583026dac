import contextlib
import datetime

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfarm_core.errors import BadInput
from evalfarm_packs.formats import json_rows, read_bool, read_rows
from tests.packs.helpers import put

ROWS = [{"learner_id": "7", "answer": "a, b"}, {"learner_id": "8"}]


def rows(path):
    return list(read_rows(path, required=["learner_id"], known=["learner_id", "answer"], name=path.name))


def values(path):
    return [row.values for row in rows(path)]


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for cells in sheets:
        sheet = book.create_sheet()
        for row in cells:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    "text",
    [
        'learner_id,answer\n7,"a, b"\n8,\n',
        "Learner ID;ANSWER\r\n7;a, b\r\n;\r\n\r\n8",
        "learnerId\tanswer\t\n7\ta, b\t\n8\t\t\n",
        'sep=;\n"Quiz of 3" pupils, answer\n\nanswer ; learner-id\n a, b ; 7\n;8\n',
        'learner_id, answer\n7, "a, b"\nlearner_id,answer\n8\n',
        ',learner_id,answer\n0,7,"a, b"\n1,8,\n',
        '{"learner_id": "7", "answer": "a, b"}\n\n{"learner_id": "8"}',
        '[\n {"learner_id": "7",\n  "answer": "a, b"},\n {"learner_id": "8"}\n]',
        "# Quiz\n- learner_id: '7'\n  answer: a, b\n- {learner_id: '8'}\n",
    ],
)
def test_a_file_with_no_suffix_is_read_by_its_content(file, text):
    assert values(file("quiz", text)) == ROWS


def test_a_sheet_of_one_column_keeps_its_commas(file):
    assert values(file("q.csv", 'learner_id\na, b; c\n"d, e"\n')) == [
        {"learner_id": "a, b; c"},
        {"learner_id": "d, e"},
    ]


def test_a_title_that_is_a_columns_name_is_not_the_header(file):
    assert values(file("q.csv", "Answer\nlearner_id,note\n7,a\n")) == [{"learner_id": "7", "note": "a"}]


def test_a_place_is_the_line_where_the_row_starts(file):
    path = file("quiz.csv", 'Title\nlearner_id,answer\n7,"two\nlines"\n\n8,\n')
    assert [row.place for row in rows(path)] == ["quiz.csv, line 3", "quiz.csv, line 6"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learner_id,answer\n7,a, b\n", "line 2: column 3 has a value but no header"),
        ('learner_id,answer\n7,"open\n8,b\n', "line 2: a cell opens with a quote"),
        ("learner,answer\n7,a\n", 'no column "learner_id". Rename "learner"'),
        ("learner_id,answer,Answer\n", '"answer" is there twice'),
        ("7,a\n", "has no header"),
        ("```csv\nlearner_id\n7\n```\n", "code fence"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(file, text, message):
    with pytest.raises(BadInput, match=message):
        rows(file("quiz.csv", text))


def test_a_workbook_is_read_from_every_sheet_that_has_the_header(tmp_path):
    path = tmp_path / "quiz.xlsx"
    header = [None, "Learner ID", "Answer"]
    book = workbook(
        path, [["Answer"], ["Notes"]], [["Quiz"], [], header, [None, 7.0, "a, b"]], *[[header, [None, 8]]] * 2
    )
    book.worksheets[3].sheet_state = "hidden"
    book.save(path)
    assert values(path) == ROWS
    assert rows(path)[0].place == 'quiz.xlsx, sheet "Sheet1", row 4'


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (1 / 8, "0.0", "0.125"),
        (0.07, "0%", "7%"),
        (True, "General", "true"),
        (datetime.date(2025, 3, 4), "yyyy-mm-dd", "2025-03-04"),
        ("a_x000D_\nb", "@", "a\nb"),
    ],
)
def test_a_workbooks_cell_is_the_text_that_its_author_saw(tmp_path, value, number_format, text):
    book = workbook(path := tmp_path / "quiz.xlsx", [["learner_id"], [value]])
    book.worksheets[0]["A2"].number_format = number_format
    book.save(path)
    assert values(path) == [{"learner_id": text}]


def test_a_merged_cell_applies_to_each_of_its_rows(tmp_path):
    book = workbook(path := tmp_path / "quiz.xlsx", [["learner_id", "answer"], [1, "x"], [2], [3]])
    book.worksheets[0].merge_cells("B2:B3")
    book.save(path)
    assert [row.get("answer") for row in values(path)] == ["x", "x", None]


@pytest.mark.parametrize(("cell", "message"), [("=1+1", "formula with no saved result"), ("#NAME?", "error")])
def test_a_cell_with_no_usable_value_is_not_taken_for_blank(tmp_path, cell, message):
    workbook(path := tmp_path / "quiz.xlsx", [["learner_id", "answer"], [7, cell]])
    with pytest.raises(BadInput, match=f"row 2: .*{message}"):
        rows(path)


def test_a_workbook_that_was_cut_short_is_called_damaged(tmp_path):
    workbook(path := tmp_path / "quiz.xlsx", [["learner_id"], [7]])
    with pytest.raises(BadInput, match="damaged workbook"):
        rows(put(path, path.read_bytes()[:2000]))


def test_yaml_alters_no_text(file):
    words = ["no", "on", "1.10", "007", "12:30", "2025-03-04", "1_000", ".nan", "a \u2028 b", "a\x85b"]
    assert values(file("q.yaml", "".join(f"- answer: {word}\n" for word in words))) == [
        {"answer": word} for word in words
    ]


@pytest.mark.parametrize("chunk", range(1, 12))
def test_json_reads_alike_wherever_its_chunks_end(file, monkeypatch, chunk):
    monkeypatch.setattr(json_rows, "_CHUNK", chunk)
    row = '{"a": [-1.5e3, true, null], "b": "\\ud83d\\ude00 and a long enough tail"}'
    found = rows(file("q.json", f"[{row},\n\n{row}]\n{row}"))
    assert [each.values for each in found] == [
        {"a": [-1500, True, None], "b": "😀 and a long enough tail"}
    ] * 3
    assert [each.place[-1] for each in found] == ["1", "3", "4"]


def test_yes_and_no_are_read_and_nothing_else():
    assert all(map(read_bool, ["yes", "TRUE", " x ", "1", 1, True, "WAHR", "✔️"]))
    assert not any(map(read_bool, ["No", "false", "0", 0, "", None, False]))
    with pytest.raises(ValueError, match="yes or no"):
        read_bool("maybe")


PIECES = [*'{}[]":,;\t\n -&*!|>#?\\\0', "learner_id", "answer", "<<", "---", "1e999", "&a ", "*a", "\\ud800"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["csv", "json", "yaml", "txt"]))
def test_any_file_gives_objects_or_bad_input(tmp_path_factory, text, suffix):
    with contextlib.suppress(BadInput):
        found = values(put(tmp_path_factory.getbasetemp() / f"any.{suffix}", text))
        assert all(isinstance(row, dict) for row in found)
