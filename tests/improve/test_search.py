"""A search as one run, from the command line to the simulated provider and back."""

import json

import pytest

from evalfarm_simulator import Reply
from tests.improve.advisers import Advisers, improve, proposal
from tests.improve.test_auto_improve import marked
from tests.support.packs import make_cases

SEARCH = ("--rounds", 5, "--proposals", 2)
MORE_CRITERIA = [
    {"id": "misconception", "description": "Names the misconception."},
    {"id": "check", "description": "Suggests a way to check the work."},
]


def three_habits_missing(splits=("train", "validation", "holdout")):
    return [{**case, "rubric": case["rubric"] + MORE_CRITERIA} for case in make_cases(splits)]


@pytest.fixture(autouse=True)
def _small_blocks(workspace):
    workspace.configure("[run]\nsearch_cases = 8\n")
    workspace.init()


def test_a_search_finds_several_habits_and_only_its_finalist_leaves_training(workspace):
    advisers, cases = Advisers(workspace), marked(three_habits_missing())
    planned = workspace.json("plan", "--cases", workspace.pack(cases), *SEARCH)

    run = improve(workspace, cases, *SEARCH)

    search = run["search"]
    assert (run["splits"]["holdout"]["candidate_score"], workspace.generation) == (1, 1)
    assert [each["fate"] for each in search["candidates"]][-2:] == ["finalist", "duplicate"]
    assert (search["stopped"], [each["round"] for each in search["history"]]) == ("no_failures", [0, 1, 2])
    assert search["candidates"][search["finalist"]]["revision"] == run["candidate"]
    assert run["usage"]["calls"] < planned["calls"]
    for split in ("validation", "holdout"):
        assert sum(f"canary-{split}-talk" in text for text in advisers.shown("actor")) == 2 * 6
    shown = [text for text in advisers.shown("maintainer", "proposer") if "canary" in text]
    assert len(shown) == len(set(shown)) == 2 * (1 + 2)
    assert not any(secret in text for text in shown for secret in ("validation", "holdout"))
    assert "<success-" in shown[3]
    assert all("<raced-" in text and "<fixed-" in text for text in shown[4:])
    known = workspace.json("knowledge", "list")
    accepted = {each["skill"]["id"] for each in known["proposals"] if each["accepted"]}
    assert (len(known["snapshots"]), len(accepted)) == (2, 3)
    assert workspace.json("verify")["verdicts"] == 1

    printed = workspace.run("runs", "show", run["id"], "--markdown", "comment.md").out
    assert (workspace.folder / "comment.md").read_text().count("** (added): ") == 3
    page = workspace.serve(working=False).get(f"/projects/default/runs/{run['id']}").text
    for text in (printed, page):
        assert all(words in text for words in ("not evidence", "dropped as a duplicate", "Hypothesis"))


def test_with_nothing_to_find_it_says_so_and_touches_no_other_split(workspace):
    advisers = Advisers(workspace, *(proposal(f"Sit up {n} times.", f"posture-{n}") for n in range(10)))

    run = improve(workspace, marked(make_cases())[6:] + make_cases("train"), *SEARCH)

    assert (run["status"], run["candidate"], list(run["splits"])) == ("completed", None, ["train"])
    assert run["search"]["stopped"] == "no_gain"
    assert "Nothing beat the incumbent" in " ".join(run["notes"])
    assert not any("canary" in call.text for call in advisers.calls)
    assert workspace.json("verify")["verdicts"] == 1


def test_a_cap_ends_the_search_in_time_to_test_the_finalist(workspace):
    run = improve(workspace, three_habits_missing(), *SEARCH, "--max-calls", 200)

    assert (run["search"]["stopped"], run["activated"]) == ("cap", True)
    assert run["usage"]["calls"] <= 200
    assert workspace.json("verify")["verdicts"] == 1


def test_a_race_with_missing_evidence_ends_invalid_and_resumes_where_it_was(workspace):
    workspace.configure("[run]\nsearch_cases = 8\nmax_attempts = 1\n")
    cases = three_habits_missing()

    def unreadable_once_a_skill_is_tried(call):
        hit = "misconception is" in call.text or "mix-up" in call.text or "Your mistake" in call.text
        return Reply.text(json.dumps({})) if call.role == "judge" and hit else None

    workspace.simulator.behaviour.intercept = unreadable_once_a_skill_is_tried
    broken = improve(workspace, cases, *SEARCH, exit=3)
    workspace.simulator.behaviour.intercept = None
    run = workspace.json("runs", "resume", broken["id"])

    assert (broken["repairable"], list(broken["splits"])) == (True, ["train"])
    assert broken["proposal"]["missing"] > 0
    assert (run["activated"], run["splits"]["holdout"]["candidate_score"]) == (True, 1)
    assert workspace.json("verify")["damaged"] == []


def test_no_promote_needs_no_holdout_and_promote_from_runs_both_splits_afresh(workspace):
    tried = improve(workspace, three_habits_missing(("train", "validation")), *SEARCH, "--no-promote")
    assert (tried["status"], tried["activated"], workspace.generation) == ("accepted", False, 0)
    assert f"promote --from {tried['id']}" in " ".join(tried["notes"])

    run = workspace.json("promote", "--from", tried["id"], "--cases", workspace.pack(three_habits_missing()))

    assert (run["candidate"], list(run["splits"])) == (tried["candidate"], ["validation", "holdout"])
    assert run["usage"]["by_role"]["judge"]["calls"] >= 2 * 2 * 6
    assert len(workspace.json("revision", "show")["skills"]) == 3
    again = workspace.json("compare", "--from", tried["id"], exit=2)
    assert "same as the active revision" in again["error"]["message"]
