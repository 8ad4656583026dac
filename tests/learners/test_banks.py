"""The built-in keys, worked out afresh; grading; and banks from a user's file."""

import operator
import re
import textwrap
from fractions import Fraction as F  # noqa: N817

import openpyxl
import pytest

from evalfarm_core.checks.numbers import read_number
from evalfarm_tutoring.learning.bank import BUILT_IN, built_in, built_in_questions, remarks
from evalfarm_tutoring.learning.grading import is_correct, sealed_item
from tests.learners.conftest import stored_text

OPERATORS = {"+": operator.add, "-": operator.sub, "×": operator.mul, "÷": operator.truediv}
BANK = """stage,question,answer
precheck,Capital of Peru?,Lima-CANARY
immediate,Capital of Chile?,Santiago | Santiago de Chile
delayed,Simplify 6/16.,3/8
transfer,HIDDEN question?,7
"""


def keys(topic, *, transfer):
    chosen = [each for each in built_in_questions(topic) if (each.stage == "transfer") == transfer]
    assert len(chosen) == (5 if transfer else 15)
    return [(each.prompt, read_number(each.answer[0])) for each in chosen]


def test_every_fractions_key_is_the_result_of_its_sum():
    for prompt, key in keys("fractions", transfer=False):
        left, sign, right = re.fullmatch(r"What is (.+) ([-+×÷]) (.+)\?", prompt).groups()
        assert OPERATORS[sign](*(sum(map(F, side.split())) for side in (left, right))) == key, prompt
    assert [key for _, key in keys("fractions", transfer=True)] == [
        F(1, 4) + F(1, 10),
        10 / (1 - F(3, 8)),
        (1 - F(1, 4)) * (1 - F(3, 5)),
        F(3, 4) / F(2, 5),
        (F(1, 4) + F(3, 2)) / 2,
    ]


def test_every_loop_key_is_what_its_code_prints():
    for prompt, key in keys("loop-bounds", transfer=False):
        question, code = prompt.split("\n\n")
        printed = []
        exec(textwrap.dedent(code), {"print": printed.append})
        assert (len(printed) if question.startswith("How many") else printed[-1]) == key, prompt
    assert [key for _, key in keys("loop-bounds", transfer=True)] == [
        sum(metre % 4 == 0 for metre in range(37)),
        sum(17 <= page <= 42 for page in range(100)),
        len(range(9 * 60, 12 * 60, 15)),
        sum(len(range(20)[start : start + 7]) == 7 for start in range(20)),
        [record // 25 for record in range(130)][-1],
    ]


@pytest.mark.parametrize("topic", BUILT_IN)
def test_no_built_in_item_is_passed_by_repeating_it_or_by_an_earlier_forms_answer(topic):
    for items in built_in(topic).stages.values():
        for item in items:
            assert not is_correct(item, item.prompt, "")
    parallel = [key for _, key in keys(topic, transfer=False)]
    assert all(len(set(parallel[start : start + 3])) == 3 for start in range(0, 15, 3))
    assert not list(remarks(built_in_questions(topic)))


@pytest.mark.parametrize(
    ("prompt", "key", "right", "wrong"),
    [
        (
            "What is 1/4 + 1/8?",
            "3/8",
            ["3/8", " 3 / 8 ", "0.375", "0,375", ".375", "⅜", "6/16", "37.5%", "x = 3/8", "It's 0.375."],
            ["", "0.38", "375", "8/3", "-3/8", "1/4 + 1/8", "3/8 or 5/8", "not 3/8", "3/0", "3,8"],
        ),
        ("What is 3/4 ÷ 1/2?", "1 1/2", ["1 1/2", "1½", "3/2", "1,5", "1.500", "1 and 1/2"], ["11/2", "1/2"]),
        ("How many posts?", "10", ["10", "10.0", "10 posts", "the answer is 10"], ["10 thousand", "1 0"]),
        ("Simplify 6/16.", "3/8", ["3/8", "0,375"], ["6/16", "6 / 16", "it is 6/16"]),
        ("Write 3/8 as a decimal.", "0.375", ["0.375", "0,375", ".3750"], ["3/8", "⅜"]),
        ("Write 0.5 as a fraction.", "1/2", ["1/2", "2/4"], ["0.5", "0,5", ".50"]),
        ("Which is larger, 3/8 or 1/4?", "3/8", ["3/8", "0.375"], ["1/4", "3/8 or 1/4"]),
        ("Which test?", "i <= n", ["i<=n", "I <= N."], ["i < n"]),
        ("Capital of Peru?", "Lima", [" lima", "LIMA."], ["", "Lima or Quito"]),
    ],
)
def test_answers_are_graded_as_people_mean_them(prompt, key, right, wrong):
    item = sealed_item("a", prompt, [key], exact=False, salt="s")
    assert [answer for answer in right + wrong if is_correct(item, answer, "s")] == right


def test_an_exact_item_takes_no_other_form_of_the_number():
    item = sealed_item("a", "Simplify 6/16.", ["3/8"], exact=True, salt="s")
    assert [each for each in ("3 / 8", "⅜", "12/32", "0.375") if is_correct(item, each, "s")] == [
        "3 / 8",
        "⅜",
    ]


def test_a_check_keeps_the_bank_that_it_began_with_and_no_key_is_stored(workspace, client):
    added = workspace.json("learning-check", "add-bank", workspace.write("Capitals.csv", BANK))
    assert "delayed-1" in added["notes"][0]
    assert workspace.json("learning-check", "add-bank", "Capitals.csv")["bank"] == added["bank"]
    assert [each["topic"] for each in workspace.json("learning-check", "topics")] == ["capitals", *BUILT_IN]
    old = client.start_learning_check("capitals")
    assert "canary" not in stored_text(workspace).lower()

    workspace.json("learning-check", "add-bank", workspace.write("Capitals.csv", BANK.replace("Lima-", "")))
    new = client.start_learning_check("capitals")

    assert old.bank == added["bank"] != new.bank
    graded = [client.submit_stage(each.id, "precheck", {"precheck-1": "lima-canary"}) for each in (old, new)]
    assert [each.stages[0].correct for each in graded] == [1, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("delayed,", "delaid,", 'line 4: stage: must be "precheck"'),
        (",3/8", ",", "line 4: answer: is missing"),
        (",3/8", ',"1,500"', "line 4: answer: its comma"),
        (",3/8", ",1.200", "line 4: answer: its comma or point"),
        (",3/8", ",#DIV/0!", "line 4: answer: holds a spreadsheet"),
        ("Chile?", "peru?", "line 3: repeats the question at b.csv, line 2"),
        ("transfer,", "delayed,", "has no items for transfer"),
        ("answer\n", "anwser\n", 'Did you mean "answer"'),
    ],
)
def test_a_faulty_bank_is_refused_by_line(workspace, old, new, message):
    refused = workspace.json(
        "learning-check", "add-bank", workspace.write("b.csv", BANK.replace(old, new)), exit=2
    )
    assert message in refused["error"]["message"]


def test_a_key_that_a_spreadsheet_turned_into_a_date_is_refused(workspace):
    book = openpyxl.Workbook()
    book.active.append(["stage", "prompt", "answer"])
    book.active.append(["precheck", "What is 1/4 + 1/8?", 46089])
    book.active["C2"].number_format = "d-mmm"
    book.save("b.xlsx")
    assert (
        "row 2: answer: the spreadsheet made a date"
        in workspace.run("learning-check", "add-bank", "b.xlsx").err
    )
