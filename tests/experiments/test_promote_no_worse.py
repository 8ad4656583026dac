"""Promotion on the goal no-worse."""

import pytest

from evalfarm_core.model.revisions import Revision
from evalfarm_gate.project import pointer
from tests.support.packs import BASE, BETTER, SAME, make_cases

CASES = make_cases("validation", 12, 1)


def allow(workspace, value):
    # A wide margin lets a small pack settle it.
    workspace.configure(f'[gate]\npromote_no_worse = "{value}"\nmargin = 0.3\n')


def promote(workspace, text, *more, cases=CASES, exit=0):
    return workspace.experiment("promote", cases, text, "--goal", "no-worse", *more, exit=exit)


@pytest.fixture(autouse=True)
def _a_first_revision(workspace):
    workspace.init()


def test_it_is_forbidden_by_default_whatever_the_pack(workspace):
    assert promote(workspace, f"{BASE} Smile.", exit=4)["error"]["code"] == "forbidden"
    assert workspace.calls == 0


def test_under_holdout_both_splits_run(workspace):
    allow(workspace, "holdout")

    run = promote(workspace, f"{BASE} Smile.", cases=CASES + make_cases("holdout", 12))

    assert (run["activated"], run["validation_only"], list(run["splits"])) == (
        True,
        False,
        ["validation", "holdout"],
    )


def test_under_validation_the_verdict_and_the_history_say_that_no_holdout_checked_it(workspace):
    allow(workspace, "validation")

    run = promote(workspace, f"{BASE} Smile.", cases=CASES + make_cases("holdout"))

    assert (run["activated"], run["validation_only"], list(run["splits"])) == (True, True, ["validation"])
    assert workspace.json("revision", "list")[0]["promotion"]["validation_only"]
    for words in (("runs", "show", run["id"]), ("revision", "show"), ("revision", "list")):
        assert "on validation alone" in workspace.run(*words).out
    assert workspace.json("holdout", "status")["consumed"] == []
    assert workspace.json("verify")["ok"]


def test_under_validation_a_candidate_has_one_try(workspace):
    allow(workspace, "validation")
    worse = "You are a tutor. Never reveal the answer."
    paused = promote(workspace, worse, "--max-calls", 0, exit=5)
    assert f"runs resume {paused['id']}" in promote(workspace, worse, exit=4)["error"]["message"]
    workspace.run("runs", "cancel", paused["id"])

    rejected = promote(workspace, worse, exit=1)
    calls = workspace.calls
    error = promote(
        workspace, worse.replace(". ", ".\u200b \n\n\u00a0"), cases=CASES + make_cases("train"), exit=4
    )["error"]

    assert (error["code"], workspace.calls) == ("already_tried", calls)
    assert rejected["id"] in error["message"]


def test_changes_are_summed_since_the_last_better_revision_and_a_loss_past_the_margin_is_warned_of(workspace):
    allow(workspace, "validation")
    assert promote(workspace, BETTER)["summed_change"] == 0.25
    assert promote(workspace, f"{BETTER} Smile.")["summed_change"] == 0.25

    # Only noise lets a loss through the other rules, so a line of such losses is written, not run.
    project = workspace.farm().project("default")
    losing = pointer.Basis(goal="no-worse", summed_change=-0.35, summed_since=0)
    revision = project.store.put(Revision(base=SAME))
    pointer.promote(project, 2, revision, run="earlier", verdict=revision, by="test", basis=losing)
    run = promote(workspace, BASE)
    assert run["summed_change"] == -0.35
    assert any(note.startswith("Warning") and "since generation 0" in note for note in run["notes"])
    assert "Warning" in workspace.run("revision", "list").out

    workspace.experiment("promote", make_cases(seed=1))
    after_a_better_one = promote(workspace, f"{BETTER} Wave.")
    assert after_a_better_one["summed_change"] == 0
    assert "since generation 5" in after_a_better_one["notes"][-1]

    workspace.json("revision", "rollback", 4)
    assert workspace.json("revision", "show")["promotion"]["summed_change"] == -0.35
