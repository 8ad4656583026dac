"""A holdout is spent once, and cannot be brought back under another name."""

import json

import pytest

from tests.support.packs import BETTER, make_cases, text_of

NEXT = BETTER + " Be brief."


def disguised(case, split="holdout"):
    content = "Hello! " + text_of(case).upper().replace(" ", "  ")
    return {
        **case,
        "id": "disguised",
        "family": "new",
        "split": split,
        "messages": [{"role": "user", "content": content}],
    }


@pytest.fixture
def spent(workspace):
    """The cases of a pack whose three splits have all been run."""
    workspace.init()
    cases = make_cases()
    workspace.json("teaching-bench", "--cases", workspace.pack(cases))
    workspace.experiment("promote", cases)
    workspace.json("revision", "rollback")
    return cases


def test_one_disguised_case_of_any_used_split_refuses_a_new_holdout_by_id(workspace, spent):
    calls = workspace.calls
    for used in spent[::6]:
        error = workspace.experiment("promote", [*make_cases(seed=1), disguised(used)], NEXT, exit=4)["error"]

        assert error["code"] == "holdout_consumed"
        assert f'"disguised" is the same task as "{used["id"]}"' in error["message"]
        status = workspace.json("holdout", "status", "--cases", "pack.jsonl")["packs"][0]
        assert (status["available"], status["colliding_ids"]) == (False, ["disguised"])
    assert workspace.calls == calls
    assert workspace.experiment("promote", make_cases(seed=1), NEXT)["activated"]


def test_new_tasks_in_a_used_family_are_refused(workspace, spent):
    cases = make_cases(seed=1)
    cases[-1]["family"] = spent[-1]["family"].upper()

    assert "has the family of" in workspace.experiment("promote", cases, NEXT, exit=4)["error"]["message"]


def test_each_project_has_its_own_pointer_and_ledger(workspace, spent):
    assert workspace.json("runs", "list", "--project", "other") == []
    workspace.json("revision", "init", "base.md", "--project", "other")

    assert workspace.experiment("promote", spent, BETTER, "--project", "other")["activated"]
    assert workspace.generation == 2


def test_a_pack_whose_splits_share_a_task_is_bad_input(workspace):
    workspace.init()
    cases = make_cases()

    error = workspace.experiment("promote", [*cases, disguised(cases[0])], exit=2)["error"]

    assert "disguised" in error["message"]
    assert cases[0]["id"] in error["message"]


def test_a_holdout_that_is_exposed_while_its_run_waits_is_refused_when_it_would_be_consumed(workspace):
    workspace.init()
    cases = make_cases()
    waiting = workspace.experiment("promote", cases, BETTER, "--detach")
    workspace.json("teaching-bench", "--cases", workspace.pack([disguised(cases[-1], "train")], "leak.jsonl"))

    run = workspace.json("runs", "resume", waiting["id"], exit=4)

    assert (run["status"], run["error"]["code"], list(run["splits"])) == (
        "refused",
        "holdout_consumed",
        ["validation"],
    )


def test_a_run_whose_incumbent_was_replaced_does_not_spend_its_holdout(workspace):
    workspace.init()
    late = workspace.experiment("promote", make_cases(seed=1), NEXT, "--detach")
    winner = workspace.experiment("promote")

    assert workspace.json("runs", "resume", late["id"], exit=4)["error"]["code"] == "stale_incumbent"
    assert [each["run"] for each in workspace.json("holdout", "status")["consumed"]] == [winner["id"]]


def test_a_run_that_passes_but_loses_the_pointer_stays_accepted_and_that_is_final(workspace):
    workspace.init()
    loser = workspace.experiment("promote", make_cases(seed=1), NEXT, "--max-calls", 30, exit=5)
    workspace.experiment("promote")

    run = workspace.json("runs", "resume", loser["id"], "--max-calls", 100, exit=4)

    assert (run["status"], run["activated"], run["error"]["code"]) == ("accepted", False, "stale_incumbent")
    workspace.json("revision", "rollback")
    assert workspace.json("runs", "resume", loser["id"], exit=4) == run
    assert workspace.json("verify")["ok"]


def test_unsealing_shows_the_families_and_is_on_the_record(workspace, spent):
    run = workspace.json("runs", "list")[0]
    assert run["splits"]["holdout"]["worst_families"] == []

    opened = workspace.json("holdout", "unseal", run["id"])["splits"]["holdout"]

    assert (opened["sealed"], len(opened["worst_families"])) == (False, 6)
    assert workspace.json("holdout", "status")["consumed"][0]["unsealed_by"].endswith("(local)")
    assert workspace.experiment("promote", spent, NEXT, exit=4)["error"]["code"] == "holdout_consumed"


def test_of_five_racing_promotions_only_the_winner_spends_its_holdout(workspace, monkeypatch):
    workspace.init()
    racing = [workspace.experiment("promote", make_cases(seed=n), BETTER, "--detach") for n in range(5)]
    workspace.serve().aim(monkeypatch)

    ends = [json.loads(workspace.run("runs", "watch", run["id"], "--json").out) for run in racing]

    [winner] = [run["id"] for run in ends if run["activated"]]
    assert [run["error"]["code"] for run in ends if not run["activated"]] == ["stale_incumbent"] * 4
    assert [each["run"] for each in workspace.json("holdout", "status")["consumed"]] == [winner]
