"""Quiz results and feedback: read rightly or refused, and never counted twice."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from fractions import Fraction
from pathlib import Path

import openpyxl
import pytest

from evalfarm_tutoring.learning.results import ResultRow, meanings
from tests.learners.conftest import PROJECT, stored_text

QUIZ = "learner,quiz,score,date\nada,week 1,7/10,2026-03-02\n,week 1,50%,2026-03-02\n,week 1,50%,2026-03-02\n"


def meaning(order=None, usual=None, **cells):
    return next(meanings([ResultRow(**cells)], usual, order))


def imported(workspace, text, *options, name="quiz.csv", exit=0):
    return workspace.json("bench", "import", workspace.write(name, text), *options, exit=exit)


def total(workspace):
    return workspace.json("bench")["records"]["quiz_results"]


@pytest.mark.parametrize(
    "cells",
    [
        *({"score": each} for each in ("7/10", "70%", "70 %", "0,7", 0.7, "7 out of 10", "3,5 / 5", "0.700")),
        {"score": "7", "out_of": "10"},
        {"score": "3½", "out_of": 5},
        {"score": "3 1/2", "out_of": 5},
        {"score": "70%", "out_of": "20"},
        {"score": "1,400", "out_of": "2"},
        {"score": "14", "percent": "70"},
        {"score": "7 points", "usual": Fraction(10)},
    ],
)
def test_a_score_is_read_as_it_is_meant(cells):
    assert meaning(**cells).score == Fraction(7, 10)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"score": "7"}, "out of"),
        ({"score": "11/10"}, "above its maximum"),
        ({"score": "7/0"}, "above zero"),
        ({"score": "-1/2"}, "below zero"),
        ({"score": "B+"}, "not a number"),
        ({"score": "1e999"}, "not a number"),
        ({"score": "7/10", "out_of": "20"}, "disagrees"),
        ({"score": "1,400", "out_of": "2000"}, "may mean 1.4 or 1400"),
        ({"score": "n/a"}, "has no score"),
        ({"rating": "6/5"}, "above its maximum"),
        ({"score": "1", "at": "01/02/2026"}, "either number may be the month"),
        ({"score": "1", "at": "31/02/2026"}, "not a date"),
        ({"score": "1", "at": "46083"}, "not a date"),
        ({"score": "1", "at": "March 2026"}, "not a date"),
        ({"score": "1", "at": "1 2 2026"}, "not a date"),
        ({"score": "1", "at": "2026-25-03"}, "not a date"),
        ({"score": "1", "at": "2026-03-25 14:30 CST"}, "not a date"),
    ],
)
def test_what_is_not_certain_is_refused_with_its_cause(cells, cause):
    assert cause in str(meaning(**cells))


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-25T15:30:00+01:00",
        "2026/03/25 14:30 UTC",
        "25/03/2026 14:30",
        "3/25/26 2:30 PM",
        "25.03.2026, 14:30:00",
        "Wed, 25 Mar 2026 09:30:00 -0500",
        "March 25th, 2026 at 2:30pm",
        "1774449000000",
        "25-Mar-26 15:30 GMT+1",
    ],
)
def test_a_date_is_read_as_it_is_meant(text):
    assert meaning(score="1", at=text).at.isoformat() == "2026-03-25T14:30:00+00:00"


def test_one_date_or_an_option_settles_the_order_of_the_rest():
    rows = [ResultRow(score="1", at=text) for text in ("01/02/2026", "25/02/2026")]
    assert next(meanings(rows, None, None)).at.month == 2
    assert meaning("month-first", score="1", at="01/02/2026").at.month == 1
    assert "not a date when read month-first" in str(meaning("month-first", score="1", at="25/02/2026"))


def test_the_same_records_count_once_in_whatever_file_they_come(workspace, gate):
    first = imported(workspace, QUIZ)
    assert (first["quiz_results"], first["unknown_revision"]) == (3, 3)
    rows = [{"Student": "ada", "score": 0.7}, {"score": "1/2"}, {"score": 5, "max": 10}]
    lines = "\n".join(json.dumps({**row, "quiz": "week 1", "date": "2 March 2026"}) for row in rows)
    book = openpyxl.Workbook()
    for row in (
        ["Learner", "Quiz", "Score", "Date"],
        ["ada", "week 1", 0.7, datetime.fromisoformat("2026-03-02")],
    ):
        book.active.append(row)
    book.save("quiz.xlsx")
    assert imported(workspace, QUIZ, name="copy.csv")["already_imported"] == 3
    assert imported(workspace, lines, name="quiz.jsonl")["already_imported"] == 3
    assert workspace.json("bench", "import", "quiz.xlsx")["already_imported"] == 1
    assert imported(workspace, QUIZ + "bo,week 1,1,2026-03-03\n")["quiz_results"] == 1
    assert total(workspace) == 4
    assert imported(workspace, QUIZ, "--source", "another class")["quiz_results"] == 3


def test_racing_imports_of_one_file_count_it_once(workspace, gate):
    body = {"rows": [{"score": "1/2"}, {"score": 1}]}
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: gate.post(f"{PROJECT}/imports", json=body).json(), range(4)))
    assert (sorted(each["quiz_results"] for each in replies), total(workspace)) == ([0, 0, 0, 2], 2)


def test_a_file_read_another_way_is_refused_until_its_import_is_forgotten(workspace, gate):
    first = imported(workspace, "score\n7\n", "--out-of", 100)
    assert first["id"] in imported(workspace, "score\n7\n", "--out-of", 10, exit=2)["error"]["message"]
    workspace.json("bench", "forget", first["id"])
    second = imported(workspace, "score\n7\n", "--out-of", 10)
    assert [each["id"] for each in workspace.json("bench", "imports")] == [second["id"]]
    assert workspace.json("bench")["revisions"][0]["observed_performance"][0]["mean_score"] == 0.7


def test_an_id_that_returns_with_other_values_is_refused(workspace, gate):
    imported(workspace, "id,score\na,1/2\n")
    refused = imported(workspace, "id,score\nb,1/2\na,2/2\n", exit=2)
    assert refused["error"]["message"].startswith("quiz.csv, line 3: its id")
    assert total(workspace) == 1


def test_every_rejected_row_is_named_and_nothing_is_imported(workspace, gate):
    workspace.init()
    text = "revision,session,score\n0,,1/2\nv2,,1/2\n,abc,1/2\n0,,7\nactive,,1\n"
    lines = imported(workspace, text, exit=2)["error"]["message"].splitlines()[1:]
    assert [line.split(": ")[:2] for line in lines] == [
        ["  quiz.csv, line 3", "revision"],
        ["  quiz.csv, line 4", "session"],
        ["  quiz.csv, line 5", "score"],
        ["  quiz.csv, line 6", "revision"],
    ]
    assert 'Rename it "revision"' in imported(workspace, "revison,score\n0,1\n", exit=2)["error"]["message"]
    assert total(workspace) == 0


def test_comments_are_counted_and_unread_columns_named_but_neither_is_stored(workspace, gate):
    done = imported(workspace, "rating,comment,Phone\n4/5,PRIVATE words,PRIVATE number\n")
    assert (done["feedback"], done["ignored_columns"]) == (1, ["Phone"])
    assert "PRIVATE" not in stored_text(workspace)


def test_a_records_identity_is_stable(workspace, gate):
    imported(workspace, "learner,score,rating,date\nada,7/10,4/5,2026-03-02\n")
    assert all(
        f'"identity":"{each}"' in stored_text(workspace)
        for each in ("e9915ed7c7767170232f43eb", "d5276f4feedd2a29d9fd0f4d")
    )


def test_a_row_of_totals_is_not_taken_for_a_learner(workspace, gate):
    refused = imported(workspace, "name,score,max\nada,7,10\nbo,3,10\nTotal:,10,20\n", exit=2)
    assert "line 4: sums up" in refused["error"]["message"]
    assert imported(workspace, "rating,comment\naverage,\n")["feedback"] == 1


def test_a_name_is_one_learners_however_its_accents_are_encoded(workspace, gate):
    imported(workspace, "learner,score\nZo\u00eb,1\n")
    assert imported(workspace, "learner,score\nZoe\u0308,1\n")["already_imported"] == 1


def test_the_manuals_bank_and_results_are_read(workspace, gate):
    workspace.init()
    manual = (Path(__file__).parents[2] / "docs" / "learners.md").read_text()
    bank, results = re.findall(r"```csv\n(.*?)```", manual, re.DOTALL)
    assert (
        workspace.json("learning-check", "add-bank", workspace.write("percentages.csv", bank))["notes"] == []
    )
    done = imported(workspace, results)
    assert (done["quiz_results"], done["feedback"], done["unknown_revision"]) == (2, 2, 2)
