"""Goals, the sequential policy and warnings, from the command line to `verify`."""

import json
from xml.etree import ElementTree

import pytest

from evalfarm_gate.runs.state import load_run
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_simulator import Reply
from tests.support.packs import BETTER, SAME, families_of, make_cases, text_of, with_regression

SEQUENTIAL = '[gate]\npolicy = "sequential"\n'


def without_critical(cases):
    return [{**case, "rubric": [{**row, "critical": False} for row in case["rubric"]]} for case in cases]


def test_no_worse_passes_a_harmless_edit_and_says_when_the_pack_is_too_small(workspace):
    workspace.configure("[gate]\nmargin = 0.2\n")
    workspace.init()
    reports = ("--goal", "no-worse", "--junit", "report.xml", "--markdown", "report.md")

    small = workspace.experiment("compare", make_cases("validation"), SAME, *reports, exit=1)

    split = small["splits"]["validation"]
    assert (small["goal"], small["margin"], small["reasons"]) == ("no-worse", 0.2, ["may_be_worse"])
    comment = (workspace.folder / "report.md").read_text(encoding="utf-8")
    assert "the pack is too small to rule out a loss of 0.2" in comment
    assert f"About {split['families_to_settle']} families" in comment
    failure = ElementTree.parse("report.xml").find(".//failure[@type='may_be_worse']")
    assert "gain at least -" in failure.text

    cases = make_cases("validation", split["families_to_settle"])
    assert (
        workspace.experiment("compare", cases, SAME, *reports)["splits"]["validation"]["finding"]
        == "no_worse"
    )
    plan = workspace.json("plan", "--cases", "pack.jsonl", "--goal", "no-worse")
    assert (plan["kind"], plan["goal"], plan["gain"]) == ("compare", "no-worse", 0)
    assert workspace.json("verify")["verdicts"] == 2


def test_sequential_stops_early_and_verify_derives_every_look_again(workspace):
    workspace.configure(SEQUENTIAL)
    workspace.init()

    run = workspace.experiment("compare", make_cases("validation", 200), SAME, exit=1)

    split = run["splits"]["validation"]
    assert (split["stopped_early"], split["families"], split["looks"]) == (True, 200, 2)
    assert split["expected"] == run["usage"]["calls"] / 2 == 100
    assert "100 episodes in 50 of 200 families, 2 looks" in workspace.run("runs", "show", run["id"]).out
    assert workspace.json("verify")["verdicts"] == 1

    stored = load_run(workspace.farm().project("default"), run["id"])
    store, (first, second) = stored.project.store, stored.state.stages
    report = store.get(first.report, SplitReport)
    fewer = report.model_copy(update={"next_look": dict(list(report.next_look.items())[1:])})
    assert stored.change(stages=(first.model_copy(update={"report": store.put(fewer)}), second))
    assert "does not follow" in workspace.run("verify").out


def test_sequential_repairs_a_later_look_finds_a_broken_family_and_shows_every_episode(workspace):
    workspace.configure(SEQUENTIAL + "[run]\nmax_attempts = 1\n")
    workspace.init()
    cases = without_critical(make_cases("validation", 50))
    broken = families_of(cases, "validation")[7]
    cases, seen = with_regression(cases, broken), []

    def unreadable_once(call):
        if call.role == "judge" and text_of(cases[7]) in call.text:
            seen.append(call)
            return Reply.text("No verdict.") if len(seen) == 5 else None
        return None

    workspace.simulator.behaviour.intercept = unreadable_once
    plan = workspace.json("plan", "compare", "--cases", workspace.pack(cases))
    invalid = workspace.experiment("compare", cases, exit=3)["splits"]["validation"]
    assert (invalid["missing"], invalid["mean_delta"], invalid["finding"]) == (1, None, None)

    run = workspace.json("runs", "resume", workspace.json("runs", "list")[0]["id"], exit=1)

    split = run["splits"]["validation"]
    assert (run["reasons"], split["worst_families"][0]["confirmed_loss"]) == (["family_regression"], True)
    assert run["usage"]["calls"] <= plan["most_calls"]
    episodes = [json.loads(line) for line in workspace.run("runs", "export", run["id"]).out.splitlines()[1:]]
    assert len({(each["case_id"], each["repeat"], each["arm"]) for each in episodes}) == split["expected"]
    assert sum(not each["scored"] for each in episodes) == split["unscored_episodes"] > 0
    texts = {case["id"]: text_of(case) for case in cases}
    assert all(each["conversations"][0][0]["content"] == texts[each["case_id"]] for each in episodes)
    assert workspace.json("verify")["ok"]


def test_a_sealed_holdout_under_sequential_names_no_family(workspace):
    workspace.configure(SEQUENTIAL)
    workspace.init()
    cases = without_critical(make_cases("validation") + make_cases("holdout", 50))
    run = workspace.experiment("promote", with_regression(cases, cases[-1]["family"]), exit=1)
    assert (run["reasons"], run["splits"]["holdout"]["looks"] > 2) == (["family_regression"], True)
    said = json.dumps(run) + workspace.run("runs", "export", run["id"]).out
    assert not any(family in said for family in families_of(cases, "holdout"))


@pytest.mark.parametrize(
    ("cut_arm", "cut_cases", "candidate", "status"),
    [
        ("incumbent", 12, SAME, "invalid"),
        ("candidate", 1, BETTER, "invalid"),
        ("incumbent", 1, BETTER, "accepted"),
    ],
)
def test_a_cap_that_the_farm_chose_is_warned_of_and_decides_no_verdict(
    workspace, cut_arm, cut_cases, candidate, status
):
    workspace.configure(api="anthropic")
    workspace.init()
    cases = make_cases("validation", 12)

    def cut(call):
        arm = "candidate" if call.instructions.startswith(candidate) else "incumbent"
        chosen = any(text_of(case) in call.text for case in cases[:cut_cases])
        return (
            Reply.text("Well, the", "length")
            if (call.role, arm, chosen) == ("actor", cut_arm, True)
            else None
        )

    workspace.simulator.behaviour.intercept = cut
    run = workspace.experiment("compare", cases, candidate, exit={"invalid": 3, "accepted": 0}[status])

    assert run["reasons"] == (["default_cap"] if status == "invalid" else [])
    assert f"(episodes: {cut_arm} {cut_cases}). Set max_tokens" in run["notes"][0]
    assert workspace.json("verify")["ok"]


@pytest.mark.parametrize("finish_reason", ["content_filter", "stop"])
@pytest.mark.parametrize(("silent", "exit"), [(16, 3), (9, 3), (8, 0)])
def test_no_worse_is_not_shown_by_pairs_in_which_neither_arm_replied(workspace, finish_reason, silent, exit):
    workspace.configure("[gate]\nmargin = 0.25\n")
    workspace.init()
    cases = without_critical(make_cases("validation", 16))

    def silence(call):
        chosen = call.role == "actor" and any(text_of(case) in call.text for case in cases[:silent])
        return Reply.text("", finish_reason) if chosen else None

    workspace.simulator.behaviour.intercept = silence
    run = workspace.experiment("compare", cases, SAME, "--goal", "no-worse", "--junit", "out.xml", exit=exit)

    assert run["reasons"] == (["no_replies"] if exit else [])
    errors = ElementTree.parse(workspace.folder / "out.xml").iter("error")
    assert [error.get("type") for error in errors] == (["invalid", "no_replies"] if exit else [])
    assert workspace.json("verify")["ok"]
    if exit:
        assert (
            "both replies were empty or filtered, so there is no score"
            in workspace.run("runs", "show", run["id"]).out
        )
        page = workspace.serve(working=False).get(f"/projects/default/runs/{run['id']}")
        assert "The actor replied" in page.text
