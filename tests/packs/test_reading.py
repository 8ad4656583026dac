import hashlib
import json
import unicodedata

import pytest

from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Case
from evalfarm_packs.pack import pack_of
from evalfarm_packs.read import read_pack
from tests.packs.helpers import case, digest, json_lines, read, refusal, said

TWO = [{"id": "b", "description": "Is kind.", "critical": True}, {"id": "a", "description": "Hints."}]
CASES = [case("1", messages=said("José\u2028asks"), rubric=TWO), case("2", split="holdout")]
CLEAN = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in CASES)


def test_the_digest_follows_its_recipe():
    line = (
        '{"family":"family-1","id":"1","messages":[{"content":"José\u2028asks","role":"user"}],"rubric":'
        '[{"description":"Hints.","id":"a"},{"critical":true,"description":"Is kind.","id":"b"}],'
        '"split":"train"}'
    )
    by_hand = hashlib.sha256(b"pack/1\n" + hashlib.sha256(line.encode()).digest()).hexdigest()
    with pack_of([Case(**CASES[0])]) as pack:
        assert pack.digest == f"sha256:{by_hand}"
    with pack_of(Case(**each) for each in CASES) as pack:
        assert pack.digest == "sha256:2d2a0fac71574205ef2783ea18be61924ee45f0eda8d5bd056155702f485b0d4"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n"),
        unicodedata.normalize("NFD", CLEAN),
        json_lines(*(dict(reversed(each.items())) for each in reversed(CASES))),
        json.dumps(CASES, indent=2),
        json.dumps({"name": "Fractions", "version": 2, "cases": CASES}),
        "\n".join(json.dumps(each, indent=1) for each in CASES),
        json_lines(
            CASES[0] | {"id": 1, "family": " family-1 ", "metadata": None}, CASES[1] | {"split": "Hold-out"}
        ),
        CLEAN.replace("true", '"x"').replace('"user"', '"User"'),
    ],
)
def test_marks_line_ends_blank_lines_and_order_leave_the_digest_alone(file, content):
    assert digest(file("other.jsonl", content)) == digest(file("clean.jsonl", CLEAN))


def test_a_line_separator_inside_a_string_stays_in_its_case(file):
    assert read(file("p.jsonl", CLEAN)) == CASES


@pytest.mark.parametrize(
    "change", [{"id": "z"}, {"family": "z"}, {"split": "holdout"}, {"reference": ""}, {"metadata": {"a": 1}}]
)
def test_any_change_of_content_changes_the_digest(file, change):
    assert digest(file("a.jsonl", json_lines(case()))) != digest(file("b.jsonl", json_lines(case() | change)))


def test_cases_come_out_by_split_then_id_and_upload_as_the_same_pack(file):
    cases = [case("a", split="holdout"), case("c", family="f"), case("b", family="f")]
    with read_pack(file("p.jsonl", json_lines(*cases))) as pack:
        assert [each.id for each in pack.cases()] == ["b", "c", "a"]
        assert (pack.count(), pack.count("train"), pack.families(), pack.families("validation")) == (
            3,
            2,
            2,
            0,
        )
        for name in ("mine.csv", "mine.xlsx", "mine.yaml"):
            with read_pack(file("upload", b"\n".join(pack.lines())), name=name) as again:
                assert list(again.lines()) == list(pack.lines())


def test_input_stands_in_for_messages_and_numbers_keep_their_spelling(file):
    text = '{"id": 1.10, "family": 3, "split": "train", "input": "Hi", "reference": 0.50, "rubric": %s}'
    assert read(file("p.jsonl", text % json.dumps(TWO))) == [
        case("1.10", family="3", messages=said("Hi"), reference="0.50", rubric=TWO)
    ]


def test_yaml_shares_a_rubric_through_anchors(file):
    text = """
shared:
  base: &base {split: Train, rubric: [{id: hint, description: Gives a hint., critical: no}]}
cases:
  - {<<: *base, id: 1.10, family: no, input: 2025-03-04}
  - {<<: *base, id: 2, family: 2, split: holdout, input: 42, reference: true}
"""
    assert read(file("p.yaml", text)) == [
        case("1.10", family="no", messages=said("2025-03-04")),
        case("2", family="2", split="holdout", messages=said("42"), reference="true"),
    ]


def test_all_problems_come_at_once_with_line_and_field(file):
    text = json_lines(case(), case(), case("b", family="family-a", split="holdout"), case("c", rubric=[]))
    text += '{"id": "cut\n' + json_lines(case("d", refrence="x"), 7, case("e", input="Both"))
    assert [line.split(". ")[0] for line in refusal(file("p.jsonl", text)).split("\n  ")] == [
        "7 problems:",
        'p.jsonl, line 2: id: "a" is already used (line 1)',
        'p.jsonl, line 3: split: family "family-a" is in holdout here and in train (line 1)',
        "p.jsonl, line 4: rubric: is empty",
        "p.jsonl, line 5: is not valid JSON: a quote is left open, "
        "or a line break or tab in it needs writing as \\n or \\t (column 12).",
        "p.jsonl, line 6: refrence: is not a known field",
        "p.jsonl, line 7: must be an object with named fields.",
        'p.jsonl, line 8: input: stands in for "messages"',
    ]


def test_only_the_first_fifty_problems_are_listed(file):
    lines = refusal(file("p.jsonl", json_lines(*(case(**{f"x{n}": 1}) for n in range(80))))).splitlines()
    assert (lines[0], len(lines)) == ("The first 50 problems:", 51)


@pytest.mark.parametrize(("rows", "more"), [(80, "69 more"), (5000, "at least 989 more")])
def test_a_missing_column_is_one_problem(file, rows, more):
    sheet = "id,split,input,description\n" + "".join(f"{n},train,Why?,Hints.\n" for n in range(rows))
    problem = refusal(file("p.csv", sheet))
    assert problem.startswith("p.csv, line 2: family: is missing")
    assert problem.endswith(f"line 11, line 12 and {more}.)")
    assert "\n" not in problem


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.jsonl", "\n", "has no cases"),
        ("p.json", json.dumps([case(), case("b", rubric=[])]), "line 1, item 2: rubric"),
        ("p.json", '{"cases": []}', "has no cases"),
        ("p.json", json.dumps([case()])[:-1], "cut short"),
        ("p.json", json.dumps({"cases": [case()], "holdout": [case("b")]}), '"holdout" stands outside'),
        ("p.jsonl", '{"split": "train", "split": "holdout"}', '"split" is given twice'),
        ("p.yaml", "- id: a\n  id: b\n", 'line 2: "id" is given twice'),
        ("p.yaml", "- id: !!python/name:os.system a\n", "YAML tag"),
        ("p.yaml", "- id: é😀\n  input: Is problem #3 right?\n", 'line 2: a "#" and a number'),
        ("p.yaml", "- &a {id: *a}\n", "anchor that is not defined"),
        ("p.yaml", "- id: a\n  input: Why: this\n", "line 2: is not valid YAML"),
        ("p.jsonl", json_lines(case(metadata={"x": float("nan")})), "NaN"),
        ("p.jsonl", '{"metadata": {"x": 1e999}}', "infinite"),
        ("p.jsonl", json_lines(case(messages=said("\ud83d"))), "messages.*lone surrogate"),
        ("p.jsonl", json_lines(case(metadata={"x": ["\ud83d"]})), "metadata.*lone surrogate"),
        ("p.jsonl", json_lines(case(metadata={"\ud83d": 1})), "metadata.*lone surrogate"),
        ("p.jsonl", json_lines(case("\ud83d")), "id.*lone surrogate"),
        ("p.jsonl", json_lines(case(" ")), "id: must have from 1"),
        ("p.jsonl", json_lines(case(True)), "id: must be text"),
        ("p.jsonl", json_lines(case(messages=said(" "))), "last message is blank"),
        ("p.jsonl", CLEAN.replace("\n", "\n\ufeff"), "line 2: .*byte-order mark"),
        ("p.jsonl", "// mine\n", "no comments"),
        ("p.jsonl", "{'id': 1}", "straight double quotes"),
        ("p.jsonl", '{"input": "\\sqrt 2"}', "backslash"),
        ("p.jsonl", '{"input": "2+2", "target": "4"}', "pack import"),
    ],
)
def test_a_fault_is_named(file, name, text, message):
    with pytest.raises(BadInput, match=message):
        read_pack(file(name, text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.jsonl", '{"id": "a", "input": "Share seventeen apples fairly" oops}'),
        ("p.jsonl", json_lines(case(messages=["Share seventeen apples fairly"]))),
        ("p.yaml", "- id: a\n  input: Share seventeen: apples: fairly\n"),
        ("p.yaml", "- id: a\n  messages:\n    - Share seventeen apples fairly: how\n"),
        ("p.csv", "id,input,messages\na,Share seventeen, apples fairly\n"),
        ("p.csv", "id,input\na,Share seventeen apples\na,Share eighteen apples\n"),
    ],
)
def test_a_cases_text_does_not_leak_through_its_problems(file, name, text):
    assert "apples" not in refusal(file(name, text))
