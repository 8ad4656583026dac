"""Holdouts in portions."""

import pytest

from tests.support.packs import BETTER, make_cases, text_of

CASES = make_cases("validation") + make_cases("holdout", 13)
# A copy of one task makes two families one, so there are 13 to draw from.
CASES.append({**CASES[-1], "id": "copy", "family": "copied"})


@pytest.fixture(autouse=True)
def _portions_of_six(workspace):
    workspace.configure("[gate]\nholdout_families = 6\n")
    workspace.init()


def promote(workspace, wording, cases=CASES, exit=0):
    """Returns the run, and the holdout's tasks that it sent. The pointer is put back."""
    sent = []
    workspace.simulator.behaviour.intercept = lambda call: sent.append(call.text)
    run = workspace.experiment("promote", cases, f"{BETTER} {wording}", exit=exit)
    if run.get("activated"):
        workspace.json("revision", "rollback")
    holdout = {text_of(case) for case in cases if case["split"] == "holdout"}
    return run, {task for task in holdout if any(task in text for text in sent)}


def left(workspace, cases=CASES):
    [pack] = workspace.json("holdout", "status", "--cases", workspace.pack(cases))["packs"]
    return pack["promotions_left"], pack["families_left"], pack["colliding_ids"]


def test_each_candidate_draws_unspent_families_once_until_too_few_are_left(workspace):
    assert left(workspace) == (2, 13, [])
    plan = workspace.json("plan", "promote", "--cases", "pack.jsonl")
    assert (plan["splits"]["holdout"]["families"], plan["most_calls"]) == (6, 4 * (6 + 7))

    first, drawn = promote(workspace, "One.")
    again, _ = promote(workspace, "One.  \n", exit=4)
    renewed = [*CASES, *make_cases("holdout", 1, seed=1)]
    second, next_drawn = promote(workspace, "Two.", renewed)
    third, none = promote(workspace, "Three.", exit=4)

    assert (len(drawn), len(next_drawn), drawn & next_drawn, none) == (6, 6, set(), set())
    splits = [run["splits"]["holdout"] for run in (first, second)]
    assert [(each["families"], each["drawn_from"], each["candidates_seen"]) for each in splits] == [
        (6, 13, 0),
        (6, 14, 1),
    ]
    assert [each["error"]["code"] for each in (again, third)] == ["holdout_consumed"] * 2
    assert first["id"] in again["error"]["message"]
    assert left(workspace, renewed) == (0, 2, [])

    workspace.json("holdout", "unseal", first["id"])
    workspace.run("runs", "export", first["id"], "--output", "episodes.jsonl")
    exported = (workspace.folder / "episodes.jsonl").read_text()
    assert {text_of(case) for case in CASES[6:] if text_of(case) in exported} == drawn
    assert workspace.json("verify")["ok"]


def test_a_draw_passes_over_spent_families_and_nothing_else(workspace):
    _, drawn = promote(workspace, "One.")
    spent, unspent = (
        next(case for case in CASES[6:-2] if (text_of(case) in drawn) == wanted) for wanted in (True, False)
    )

    workspace.json("teaching-bench", "--cases", workspace.pack([{**spent, "split": "train"}], "old.jsonl"))
    assert left(workspace) == (1, 7, [])

    workspace.json("teaching-bench", "--cases", workspace.pack([{**unspent, "split": "train"}], "hard.jsonl"))
    assert left(workspace) == (0, 0, [unspent["id"]])
    assert unspent["id"] in promote(workspace, "Two.", exit=4)[0]["error"]["message"]


def test_a_decoy_draw_with_the_same_family_names_removes_nothing(workspace):
    decoys = [
        {**decoy, "family": real["family"]}
        for decoy, real in zip(make_cases("holdout", seed=5), CASES[6:12], strict=True)
    ]
    promote(workspace, "One.", CASES[:6] + decoys)

    assert left(workspace) == (0, 0, sorted(case["id"] for case in CASES[6:12]))


def test_a_holdout_smaller_than_one_portion_is_bad_input(workspace):
    assert "holdout_families" in promote(workspace, "One.", CASES[:11], exit=2)[0]["error"]["message"]
