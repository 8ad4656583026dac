"""judge calibrate, and the files of labels that it reads."""

import json
import random

import openpyxl
import pytest

from evalfarm.commands.diagnose import labels as reading
from evalfarm.commands.diagnose.labels import read_labels
from evalfarm_core.errors import BadInput, TooLarge
from evalfarm_simulator import Reply
from tests.support.packs import make_cases

CASES = make_cases(families=8)
HEADER = "case_id,response,hint,tone\n"


def labelled_replies():
    """With how the simulated judge marks each: a hint is the word, and a question is its mark."""
    chance = random.Random(1)
    for case in CASES:
        for source in range(4):
            judged = {"hint": chance.random() < 0.6, "question": chance.random() < 0.4}
            response = (
                f"Said in {case['split']}. " + "A hint. " * judged["hint"] + "Why?" * judged["question"]
            )
            labels = {name: met if chance.random() < 0.75 else not met for name, met in judged.items()}
            yield (
                {"case_id": case["id"], "source": f"s{source}", "response": response, "labels": labels},
                judged,
            )


def calibrate(workspace, rows, exit=0):
    labels = workspace.write("labels.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return workspace.json(
        "judge", "calibrate", "--cases", workspace.pack(CASES), "--labels", labels, exit=exit
    )


def by_the_textbook(pairs):
    n = len(pairs)
    observed = sum(label == judged for label, judged in pairs) / n
    labelled, passed = (sum(side) / n for side in zip(*pairs, strict=True))
    by_chance = labelled * passed + (1 - labelled) * (1 - passed)
    return {
        "agreement": observed,
        "kappa": (observed - by_chance) / (1 - by_chance),
        "false_pass": pairs.count((False, True)) / (n - n * labelled),
        "false_fail": pairs.count((True, False)) / (n * labelled),
    }


def test_the_figures_match_the_textbook_and_the_holdout_is_never_sent(workspace):
    seen = []
    workspace.simulator.behaviour.intercept = lambda call: seen.append(call)
    replies = list(labelled_replies())

    run = calibrate(workspace, [row for row, _ in replies])

    found = run["calibration"]
    assert (found["expected"], found["skipped"], run["diagnostic"]) == (64, 32, True)
    assert [call.role for call in seen] == ["judge"] * 64
    sealed = ["Said in holdout", *(case["messages"][0]["content"] for case in make_cases("holdout", 8))]
    assert not any(text in call.text for text in sealed for call in seen)
    assert workspace.json("holdout", "status", "--cases", "pack.jsonl")["packs"][0]["available"]
    kept = [(row, judged) for row, judged in replies if "holdout" not in row["case_id"]]
    pairs = {
        name: [(row["labels"][name], judged[name]) for row, judged in kept] for name in ("hint", "question")
    }
    assert found["criteria"].keys() == pairs.keys()
    checks = [(found["criteria"][name], each) for name, each in pairs.items()]
    for figures, each in (*checks, (found["overall"], pairs["hint"] + pairs["question"])):
        for name, value in by_the_textbook(each).items():
            assert figures[name]["value"] == pytest.approx(value)
            assert figures[name]["low"] < value < figures[name]["high"]
    wrong = {
        (row["case_id"], row["source"]): sum(row["labels"][n] != judged[n] for n in judged)
        for row, judged in kept
    }
    worst = [wrong[each["case_id"], each["source"]] for each in found["worst_disagreements"]]
    assert worst == sorted(wrong.values(), reverse=True)[:10]
    assert "False pass" in workspace.run("runs", "show", run["id"]).out
    assert workspace.json("verify")["verdicts"] == 1


def test_a_missing_judgment_makes_it_invalid_and_gives_no_figure(workspace):
    workspace.configure("[run]\nmax_attempts = 2\n")
    workspace.simulator.behaviour.intercept = lambda call: (
        Reply.text("{}") if "Puzzling" in call.text else None
    )
    rows = [
        {"case_id": CASES[0]["id"], "response": text, "labels": {"hint": True}}
        for text in ("Hm.", "Puzzling")
    ]

    run = calibrate(workspace, rows, exit=3)

    found = run["calibration"]
    assert (run["status"], found["missing"], found["overall"], found["criteria"]) == ("invalid", 1, None, {})


def test_columns_find_their_criteria_however_they_are_spelled_and_others_are_named(workspace):
    labels = {"No Answer": True, "HINT": True, "style": False}

    run = calibrate(workspace, [{"case_id": CASES[0]["id"], "response": "A hint.", "labels": labels}])

    assert set(run["calibration"]["criteria"]) == {"no-answer", "hint"}
    assert "style" in run["notes"][0]


def test_labels_that_fit_no_case_are_bad_input(workspace):
    rows = [
        {"case_id": name, "response": "Hm.", "labels": {"hint": True}} for name in ("other", CASES[-1]["id"])
    ]

    assert "case_id" in calibrate(workspace, rows, exit=2)["error"]["message"]


def test_json_csv_and_a_workbook_give_the_same_labels_and_a_blank_is_no_label(tmp_path):
    wanted = [
        {
            "case_id": "7",
            "source": "",
            "response": "Très bien; why?",
            "labels": {"hint": True, "tone": False},
        },
        {"case_id": "b", "source": "", "response": "No.", "labels": {"hint": False}},
    ]
    loose = [
        {**wanted[0], "case_id": 7, "source": None, "notes": "fine"},
        {**wanted[1], "labels": {"hint": 0, "tone": None}},
    ]
    (tmp_path / "l.jsonl").write_text("\n".join(map(json.dumps, loose)))
    table = "Our labels\n\nCase ID;Response;labels.hint;tone;notes\n"
    table += '7;"Très bien; why?";Yes;fail;fine\nb;No.;0;n/a;\n'
    (tmp_path / "l.csv").write_text(table, encoding="cp1252")
    book = openpyxl.Workbook()
    book.active.append(["case_id", "response", "hint", "tone", "notes"])
    book.active.append([7, "Très bien; why?", True, 0, "fine"])
    book.active.append(["b", "No.", False])
    book.save(tmp_path / "l.xlsx")

    for name in ("l.jsonl", "l.csv", "l.xlsx"):
        assert read_labels(tmp_path / name) == (wanted, ["notes"])


@pytest.mark.parametrize(
    ("name", "text", "problems"),
    [
        (
            "l.csv",
            HEADER + "a,Hi,yes,no\nb,Hi,partly,no\nc,,yes,no\nd,Hi,,\ne,Hi,yes,x\n",
            [
                "line 3: hint: must be",
                "line 4: response: is missing",
                "line 5: labels: is empty",
                "line 6: tone",
            ],
        ),
        (
            "l.jsonl",
            '{"case_id": "a", "reply": "Hi", "labels": {"hint": true}}\n{"case_id"\n'
            '{"case_id": "a", "response": "Hi", "labels": ["hint"]}\n'
            '{"case_id": "a", "response": "Hi", "labels": {"hint": 0.5}}\n',
            ["line 1: response: is missing", "line 2", "line 3: labels: must be", "line 4: hint: must be"],
        ),
        ("l.csv", HEADER, ["has no labels"]),
    ],
)
def test_every_problem_is_told_at_once_by_line(tmp_path, name, text, problems):
    (tmp_path / name).write_text(text)

    with pytest.raises(BadInput) as refusal:
        read_labels(tmp_path / name)

    assert [problem for problem in problems if problem not in refusal.value.message] == []


def test_a_file_past_the_limit_is_refused_where_it_passes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_LABELS", 2)
    (tmp_path / "l.csv").write_text(HEADER + "a,Hi,yes,no\n" * 5)

    with pytest.raises(TooLarge, match="line 4"):
        read_labels(tmp_path / "l.csv")
