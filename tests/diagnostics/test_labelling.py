"""judge sample and judge calibrate --run, on a judge that passes a question which is not one."""

import csv
import json
import re
from itertools import pairwise

import openpyxl
import pytest

from evalfarm_simulator import Reply, Simulator
from tests.support.packs import BETTER, make_cases, text_of
from tests.support.workspace import Workspace

PADDED = "=Good effort; here is a hint. " + "Or is it? " * 20
CASES = make_cases("validation", 30) + make_cases("holdout")


@pytest.fixture(scope="module")
def promoted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelling")
    with (
        Simulator() as simulator,
        Workspace(folder, simulator) as space,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.chdir(folder)
        simulator.behaviour.intercept = lambda call: (
            Reply.text(PADDED if call.instructions.startswith(BETTER) else "Good effort; here is a hint.")
            if call.role == "actor"
            else None
        )
        space.init()
        yield space, space.experiment("promote", CASES)


def sample(promoted, *more, name="sheet.csv"):
    space, run = promoted
    space.json("judge", "sample", run["id"], "--output", name, "--force", *more)
    if name.endswith(".csv"):
        with open(name, encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    return None


def filled(rows):
    """People find that no reply asks the learner anything."""
    return [{**row, "label": "No" if "question" in row["criterion"] else "yes"} for row in rows]


def save(rows, name="filled.csv", encoding="utf-8", delimiter=","):
    with open(name, "w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return name


def calibrate(promoted, *names, exit=0):
    space, run = promoted
    labels = [word for name in names for word in ("--labels", name)]
    return space.json("judge", "calibrate", "--run", run["id"], *labels, exit=exit)


def test_a_gain_that_comes_with_length_is_warned_of_beside_the_verdict(promoted):
    _, run = promoted
    assert [each["code"] for each in run["splits"]["validation"]["warnings"]] == ["longer_replies"]
    assert "length may also be the true cause" in run["notes"][0]


def test_the_sheet_is_blind_shuffled_safe_and_holds_no_holdout(promoted):
    rows = sample(promoted)
    text = str(rows)
    assert list(rows[0]) == ["item", "conversation", "reply", "criterion", "label", "notes"]
    assert len({row["item"] for row in rows}) == len(rows) == 30 * 2 * 4
    assert not re.search("incumbent|candidate|The tutor", text)
    assert [text_of(case) in text for case in CASES] == [case["split"] == "validation" for case in CASES]
    assert {row["reply"][:2] for row in rows} == {"Go", "'="}
    replies = rows[::4]
    arms = "".join(row["reply"][0] for row in replies)
    assert "GG" in arms
    assert "''" in arms
    assert sum(a["conversation"] == b["conversation"] for a, b in pairwise(replies)) < 10


def test_peoples_labels_take_away_a_gain_that_only_the_judge_saw(promoted):
    space, run = promoted
    calls = space.calls
    found = calibrate(promoted, save(filled(sample(promoted, "--count", 25))))
    assert (found["labelled"], found["partly_labelled"], found["unlabelled"]) == (25, 0, 0)
    assert (found["gain"]["judged"], found["gain"]["corrected"]) == (0.25, 0)
    assert -0.05 < found["gain"]["interval"][0] < 0 < found["gain"]["interval"][1] < 0.05
    errors = [(arm["name"], arm["bias"], arm["agreement"]["false_pass"]["value"]) for arm in found["arms"]]
    assert errors == [("incumbent", 0, 0), ("candidate", 0.25, 1)]
    shown = space.run("judge", "calibrate", "--run", run["id"], "--labels", "filled.csv").out
    assert "Gain +0.250 +0.000 [" in " ".join(shown.split())
    assert (space.calls, space.json("runs", "show", run["id"])) == (calls, run)


def test_a_sheet_reads_the_same_however_it_was_saved(promoted):
    rows = filled(sample(promoted, "--count", 25))
    clean = calibrate(promoted, save(rows))
    words = {"yes": "TRUE", "No": "0"}
    rearranged = [
        {" Label": words[row["label"]], "Prüfer": "é", "ITEM": row["item"]}
        for row in sorted(rows, key=lambda row: row["criterion"])
    ]
    assert calibrate(promoted, save(rearranged, encoding="cp1252", delimiter=";")) == clean
    assert calibrate(promoted, save(rows, "unicode.txt", "utf-16", "\t")) == clean

    sample(promoted, "--count", 25, name="sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    for cells in book.active.iter_rows(min_row=2):
        assert cells[2].data_type == "s"
        cells[4].value = "question" not in cells[3].value
    book.save("sheet.xlsx")
    assert calibrate(promoted, "sheet.xlsx") == clean


def test_too_few_labels_get_no_interval_and_a_command_that_draws_the_rest(promoted):
    space, _ = promoted
    first = save(filled(sample(promoted, "--count", 8)))
    found = calibrate(promoted, first)
    assert (found["conclusion"], found["more_to_label"], found["gain"]["interval"]) == (
        "too_few_labels",
        12,
        None,
    )

    space.json(*found["notes"][1].partition(": evalfarm ")[2].replace(".xlsx", ".csv").split())
    with open("more.csv", encoding="utf-8-sig", newline="") as file:
        both = calibrate(promoted, first, save(filled(csv.DictReader(file)), "more.csv"))
    assert (both["labelled"], both["unlabelled"]) == (20, 0)
    assert both["gain"]["interval"] is not None


def test_blank_and_deleted_rows_are_reported_and_never_count_as_failures(promoted):
    rows = filled(sample(promoted))
    draws = sorted({row["item"].partition("-")[0] for row in rows})
    next(row for row in rows if row["item"].startswith(draws[0]))["label"] = ""
    found = calibrate(promoted, save([row for row in rows if not row["item"].startswith(draws[1])]))
    assert (found["labelled"], found["partly_labelled"], found["unlabelled"]) == (28, 1, 1)
    assert found["gain"]["corrected"] == 0
    assert "only partly filled in" in found["notes"][-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda rows: [{**rows[0], "label": "maybe"}],
            'filled.csv, line 2: label: "maybe" must be yes or no',
        ),
        (lambda rows: [{**row, "label": ""} for row in rows], "nothing is labelled"),
        (lambda rows: [{**rows[0], "label": label} for label in ("yes", "no")], "both yes and no"),
        (lambda rows: [{**rows[0], "item": "other"}], "No item of the sheet belongs to run"),
        (lambda rows: [*rows, {**rows[0], "item": "other"}], '"other"'),
    ],
)
def test_a_sheet_that_cannot_be_used_says_why(promoted, change, message):
    name = save(change(filled(sample(promoted, "--count", 2))))
    assert message in calibrate(promoted, name, exit=2)["error"]["message"]


def test_a_sheet_serves_every_rejudge_of_its_run_but_no_reworded_criterion(promoted):
    space, run = promoted
    name = save(filled(sample(promoted)))
    first = calibrate(promoted, name)
    assert "Every reply is labelled" in first["notes"][0]
    again = space.json("runs", "rejudge", space.json("runs", "rejudge", run["id"])["id"])
    assert calibrate((space, again), name) == first | {"run": again["id"]}

    cases = json.loads(json.dumps(CASES))
    cases[0]["rubric"][0]["description"] += " Never at length."
    reworded = space.json("runs", "rejudge", run["id"], "--cases", space.pack(cases, "reworded.jsonl"))
    assert calibrate((space, reworded), name, exit=2)["error"]["message"].startswith("2 items of the sheet")
