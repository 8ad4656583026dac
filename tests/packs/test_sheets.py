import datetime

import openpyxl
import pytest

from tests.packs.helpers import case, digest, json_lines, read, refusal, said

RUBRIC = [
    {"id": "keep", "description": "Withholds it.", "critical": True},
    {"id": "hint", "description": "Hints."},
]
CASES = [
    case("1", family="f", messages=said("Why, José?"), rubric=RUBRIC),
    case("2", family="g", split="holdout", messages=said("How?"), rubric=RUBRIC[1:]),
]
HEADER = "id,family,split,input,criterion_id,description,critical\n"
FIRST = '1,f,train,"Why, José?",keep,Withholds it.,yes\n'
SECOND = '1,f,train,"Why, José?",hint,Hints.,no\n'
OTHER = "2,g,holdout,How?,hint,Hints.,\n"


@pytest.mark.parametrize(
    "content",
    [
        HEADER + FIRST + SECOND + OTHER,
        "id,family,split,input,rubric.id,rubric.description,rubric.critical\n" + FIRST + SECOND + OTHER,
        "Case,Family,Split,Student message,Criterion name,Criteria,Must pass\n" + FIRST + SECOND + OTHER,
        "id,family,split,Question,criterion_id,criterion_text,is_critical\n" + FIRST + SECOND + OTHER,
        HEADER + FIRST + ",,,,hint,Hints.,\n" + OTHER + ",,,,,,FALSE\n" * 300,
        HEADER + "1,,,,hint,Hints.,\n" + OTHER + FIRST,
        HEADER + (FIRST + ",,,,hint,Hints.,\n" + OTHER).replace("1,", "1.0,").replace("2,", "2.0,"),
        (
            "Rubric for year 6;;\r\n\r\nCase ID;Family;SPLIT;Input;Criterion;Description;Critical?\r\n"
            "1;f;Train;Why, José?;keep;Withholds it.;X\r\n;;;;;;\r\n1;f;TRAIN;;hint;Hints.;\r\n"
            "2;g;Hold out;How?;hint;Hints.;FALSE\r\n"
        ).encode("cp1252"),
    ],
)
def test_a_sheet_as_people_fill_it_in_is_the_same_pack_as_json(file, content):
    assert digest(file("p.csv", content)) == digest(file("p.jsonl", json_lines(*CASES)))


def test_criteria_without_ids_are_numbered_and_notes_become_metadata(file):
    text = "id,family,split,input,criterion,metadata.Author\n"
    text += "1.0,f,train,Hi,Hints.,Ana\n,,,,Asks.\n1.1,f,train,Yo,A.\n"
    rubric = [{"id": "c1", "description": "Hints."}, {"id": "c2", "description": "Asks."}]
    assert read(file("p.csv", text))[0] == case(
        "1.0", family="f", messages=said("Hi"), rubric=rubric, metadata={"Author": "Ana"}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            HEADER + FIRST + ",,,A new question,hint,Hints.,\n",
            "line 3: input: differs from the same case's line 2",
        ),
        (HEADER + FIRST + ",,,,hint,Hints.,maybe\n", "line 3: critical: must be true or false"),
        (HEADER + FIRST + ",,,,,Hints.,\n", "line 3: criterion_id: is missing"),
        ("question," + HEADER + "Why?," + FIRST, "input: two columns give it"),
        (HEADER + FIRST + FIRST, 'criterion id "keep" is used twice'),
        (HEADER + FIRST[1:], "line 2: id: is missing"),
        (
            HEADER.replace("critical", "critcal") + FIRST + SECOND,
            'critcal: is not a known column. Did you mean "critical"',
        ),
        (HEADER.replace("input", "messages") + FIRST, 'plain text goes in a column "input"'),
    ],
)
def test_a_slip_in_a_sheet_is_one_problem_at_its_own_row(file, text, message):
    problem = refusal(file("p.csv", text))
    assert message in problem
    assert "\n" not in problem


def test_a_fraction_that_the_spreadsheet_made_a_date_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "family", "split", "input", "description", "reference"])
    book.active.append([1, "f", "train", "Half?", "Hints.", datetime.date(2025, 1, 2)])
    book.save(tmp_path / "p.xlsx")
    assert "row 2: reference: the spreadsheet holds a date" in refusal(tmp_path / "p.xlsx")


def test_extra_columns_become_metadata_with_one_warning(file):
    text = HEADER.replace("\n", ",Author,Checked by\n") + FIRST[:-1] + ",Ana,Cy\n" + SECOND[:-1] + ",Ana,Bo\n"
    with pytest.warns(UserWarning, match='Kept as metadata.*"Author", "Checked by"') as warnings:
        (one,) = read(file("p.csv", text))
    assert (one["metadata"], len(warnings)) == ({"Author": "Ana", "Checked by": ["Bo", "Cy"]}, 1)


def test_a_rubric_cell_of_several_lines_gets_a_warning_unless_it_was_converted(cli, file):
    file("p.csv", HEADER + FIRST.replace("Withholds it.", '"Hints.\nAsks.\nIs kind."'))
    assert (
        "p.csv, line 2: a cell of several lines is one criterion"
        in cli("pack", "convert", "p.csv", "q.csv")[1]["warnings"][0]
    )
    assert "several lines" not in str(cli("pack", "check", "q.csv")[1])
