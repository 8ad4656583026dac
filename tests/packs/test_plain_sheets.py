"""Any sheet of questions, as `try` and `pack import` read it."""

import json

import openpyxl
import pytest

from evalfarm_core.errors import BadInput
from evalfarm_packs.importers.columns import chosen_columns
from evalfarm_packs.importers.rubric import rubric_lines
from evalfarm_packs.trying import rows_to_try
from tests.packs.helpers import case, imported, json_lines, said

CLEAN = 'Question,Answer,Topic,Remarks\n"Halve 8, José.",4,halves,easy\nDouble 3.,6,doubles,\n'
RECORDS = [
    {"Question": "Halve 8, José.", "Answer": 4, "Topic": "halves", "Remarks": "easy"},
    {"Question": "Double 3.", "Answer": 6, "Topic": "doubles"},
]


def tried(rows, rubric=(), instructions="", **columns):
    found = rows_to_try(rows, chosen_columns(columns.items()), rubric, [instructions])
    with found.pack as pack:
        return [json.loads(line) for line in pack.lines_as_given()], found


def test_a_plain_sheet_needs_no_ids_families_or_splits(file):
    (first, second), found = tried(file("q.csv", CLEAN))
    assert first.pop("family") != second["family"]
    assert first == {
        "id": "q0001",
        "split": "train",
        "domain": "halves",
        "messages": said("Halve 8, José."),
        "reference": "4",
        "metadata": {"Remarks": "easy"},
        "rubric": [{"id": "answer", "description": "Gives an answer that agrees with the reference."}],
    }
    assert (found.columns["input"], found.unused) == (["Question"], ["Remarks"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "q.csv",
            "Questions\r\nYear 6, spring\r\n\r\nQuestion;Answer;Topic;Remarks\r\n"
            ";;;\r\nHalve 8, José.;4;halves;easy\r\n\r\nDouble 3.;6;doubles;",
        ),
        (
            "q.txt",
            "ANSWER\t question \tTopic\tRemarks\t\n4\tHalve 8, José.\thalves\teasy\t\n"
            "6\tDouble 3.\tdoubles\n".encode("utf-16"),
        ),
        (
            "q.md",
            "| Question | Answer | Topic | Remarks | Remarks |\n|---|--:|:---|---|---|\n"
            "| Halve 8, José. | 4 | halves | easy | |\n| Double 3. | 6 | doubles | | |\n",
        ),
        ("q.jsonl", json_lines(*RECORDS)),
        ("q.json", json.dumps({"questions": RECORDS})),
    ],
)
def test_however_it_is_saved_it_gives_the_same_cases(file, name, content):
    assert tried(file(name, content))[0] == tried(file("clean.csv", CLEAN))[0]


def test_a_workbook_and_a_data_frames_records_give_them_too(file, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Questions"], [], list(RECORDS[0]), *(list(each.values()) for each in RECORDS)):
        book.active.append(row)
    book.save(tmp_path / "q.xlsx")
    records = [{"Remarks": None} | each for each in RECORDS]
    assert tried(tmp_path / "q.xlsx")[0] == tried(records)[0] == tried(file("clean.csv", CLEAN))[0]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("Item,Key\nWhy?,So.\n", {}, 'It has "Item", "Key". Say which with --column input=NAME'),
        ("Item,Answer\nWhy?,So.\n", {}, 'It has "Item", "Answer". Say which'),
        ("Prompt,Question,Answer\na,b,c\n", {}, 'the input may be in "Prompt" or "Question". Say which'),
        ("Question,Answer,Expected\na,b,c\n", {}, "--column reference=NAME"),
        (CLEAN, {"input": "Item"}, 'has no column "Item". It has "Question"'),
        (CLEAN, {"reference": "Key"}, 'has no column "Key"'),
        (CLEAN, {"refrence": "Answer"}, 'Did you mean "reference"'),
        (CLEAN, {"reference": ""}, "line 2: has nothing to be judged by. Add --rubric FILE"),
        ("Question,Answer\n", {}, "has no rows"),
        ("Question,Answer\n,4\n", {}, 'the column "Question" is empty'),
        ("Question,Answer,Question\na,b,c\n", {}, '"Question" is there twice'),
        ("Question,Answer,Split\na,b,Holdout\n", {}, "Every row is marked holdout"),
        ("Question,Answer,Split\na,b,holdout\na,b,train\n", {}, "line 3: split: the same task"),
    ],
)
def test_what_is_in_doubt_is_asked_for(file, text, columns, message):
    with pytest.raises(BadInput, match=message):
        tried(file("q.csv", text), **columns)


def test_column_settles_it_and_reaches_into_nested_objects(file):
    (one,), _ = tried(file("q.csv", "Prompt,Question,Key\na,b,c\n"), input="question", reference="Key")
    assert (one["messages"], one["reference"], one["metadata"]) == (said("b"), "c", {"Prompt": "a"})
    (one,), _ = tried(file("q.jsonl", json_lines({"turn": {"text": "b"}})), ["Is kind."], input="turn.text")
    assert one["messages"] == said("b")


def test_an_answer_makes_a_criterion_only_where_there_is_no_other(file):
    text = "Question,Answer,Criterion 1,Criterion 2,Description\na,1,Hints.,Asks.,x\n,,Waits.,,\nb,2,,,\n"
    own, _ = tried(file("q.csv", text))
    shared, _ = tried(file("q.csv", text), rubric_lines("# Rubric\n\n- Is kind.\n2) Is brief.\n", "r.md"))
    assert [[row["id"] for row in each["rubric"]] for each in own] == [["c1", "c2", "c3"], ["answer"]]
    assert [row["description"] for row in shared[0]["rubric"]] == [
        "Is kind.",
        "Is brief.",
        "Hints.",
        "Asks.",
        "Waits.",
    ]
    assert ([row["id"] for row in shared[1]["rubric"]], shared[1]["reference"]) == (["c1", "c2"], "2")


def test_a_row_with_no_question_is_left_out_with_a_warning(file):
    with pytest.warns(UserWarning, match="line 4: has no question"):
        assert len(tried(file("q.csv", CLEAN + ",10,,Total\n"))[0]) == 2


def test_a_variable_with_no_column_is_named_unless_it_is_meant_as_text(file):
    with pytest.raises(BadInput, match=r'use {{name}}, and there is no column "name"'):
        tried(file("q.csv", CLEAN), instructions="Greet {{name}}.")
    assert (
        "vars" not in tried(file("q.csv", CLEAN), instructions="Write {{name}}.", **{"vars.name": ""})[0][0]
    )


def test_a_column_fills_the_variable_of_its_name(file):
    (one,), _ = tried(
        file("q.csv", "Question,Answer,First name\na,b,Ada\n"), instructions="Greet {{ first_name }}."
    )
    assert one["vars"] == {"first_name": "Ada"}
    (one,), _ = tried(file("q.csv", "Question,Answer\na,b\n"), **{"vars.q": "Question"})
    assert (one["vars"], one["messages"]) == ({"q": "a"}, said("a"))


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_whole_pack_is_tried_without_its_holdout(cli, file, tmp_path, kind):
    rubric = [
        {"id": "a", "description": "Hints.", "critical": True},
        {"id": "b", "description": "Asks.", "weight": 2},
    ]
    cases = [
        case(
            split,
            split=split,
            messages=said(f"About {split}?"),
            rubric=rubric,
            script=[{"say": "So?"}],
            metadata={"a": 1},
        )
        for split in ("train", "validation", "holdout")
    ]
    cli("pack", "convert", file("source.jsonl", json_lines(*cases)), f"p.{kind}")
    found, rows = tried(tmp_path / f"p.{kind}")
    assert (found, rows.held_out) == ([each | {"split": "train"} for each in cases[:2]], 1)


def test_an_import_keeps_the_splits_that_rows_name_and_lists_unused_columns(file):
    text = "Item,Answer,Split,Author\nHalve 8.,4,Hold-out,Bo\nName a prime.,7,dev,\n"
    (first, second), losses, result = imported(file("q.csv", text), input="Item")
    assert (result.tool, first["split"], second["metadata"]) == ("sheet", "holdout", {"split": "dev"})
    assert losses == 'The column "Author" is only in metadata, which no model sees.'


def test_a_rubrics_title_is_skipped_and_a_wrapped_item_is_one_criterion():
    text = "**Rubric:**\n\n1. Is polite\n   and warm.\n  - Gives a hint.\nIs brief.\n  Asks a question.\n"
    assert rubric_lines(text, "r.md") == [
        "Is polite and warm.",
        "Gives a hint.",
        "Is brief.",
        "Asks a question.",
    ]


def test_a_list_that_depends_on_its_lead_in_is_refused():
    with pytest.raises(BadInput, match=r"r\.md, line 3: this list continues the line above"):
        rubric_lines("The reply must not:\n\n- reveal the answer\n", "r.md")


def test_a_promptfoo_configuration_is_sent_to_the_importer(file):
    with pytest.raises(BadInput, match="--from promptfoo"):
        tried(file("promptfooconfig.yaml", "prompts: [Say hello]\ntests:\n  - vars: {name: Ada}\n"))
