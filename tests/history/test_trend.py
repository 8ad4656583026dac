from xml.etree import ElementTree

import numpy as np

from evalfarm_gate.trend import drift
from evalfarm_simulator import Reply
from tests.pages.support import HOME, visitor
from tests.support.packs import families_of, make_cases, text_of


def test_changes_of_revision_and_served_model_are_marked_and_start_a_new_baseline(
    history, workspace, monkeypatch
):
    workspace.serve(working=False, backend=history.project.farm.backend).aim(monkeypatch)
    renewed_holdout = make_cases("train") + make_cases("holdout", seed=9)
    found = workspace.json("trend", "--cases", workspace.pack(renewed_holdout), "--plot", "trend.svg")
    assert [(point["run"], point["score"], point["changes"]) for point in found["points"]] == [
        (history.first, 0.75, []),
        (history.second, 0.75, []),
        (history.after, 1, ["revision", "served_model"]),
    ]
    assert all(point["cost"] > 0 and point["latency"] > 0 for point in found["points"])
    assert (found["drift"], found["test"]) == (False, None)
    assert len(ElementTree.parse("trend.svg").findall("{*}circle")) == 9
    newest = workspace.json("trend", "--cases", "pack.jsonl", "--limit", 1)["points"]
    assert newest == found["points"][-1:]


def test_drift_names_what_fell_and_ignores_benches_that_are_not_alike(workspace, monkeypatch):
    cases, behaviour = make_cases("train", families=12), workspace.simulator.behaviour
    gate = workspace.serve()
    gate.aim(monkeypatch)
    workspace.init()
    bench = ("teaching-bench", "--cases", workspace.pack(cases))
    trend = ("trend", "--cases", "pack.jsonl", "--fail-on-drift")
    assert "no benches yet" in workspace.run(*trend).out
    earlier = [workspace.json(*bench)["id"] for _ in range(2)]
    assert workspace.json(*trend)["test"]["p_value"] == 1

    broken = [text_of(case) for case in cases[:8]]
    behaviour.intercept = lambda call: (
        Reply.text("No.") if call.role == "actor" and any(each in str(call.body) for each in broken) else None
    )
    workspace.json(*bench)
    workspace.json(*bench, "--reuse")
    workspace.json(*bench, "--where", f"id={cases[0]['id']}")
    found = workspace.json(*trend, exit=1)
    assert [point["left_out"] for point in found["points"]] == [None, None, None, "reused", "partial"]
    assert found["test"]["earlier_runs"] == earlier[::-1]
    assert {each["family"] for each in found["test"]["families"]} == set(families_of(cases[:8], "train"))
    assert {each["id"] for each in found["test"]["criteria"]} == {"hint", "tone"}
    assert "Gives a hint." in workspace.run(*trend[:-1]).out
    assert "Drift: run" in visitor(gate).get(f"{HOME}/trend").text

    workspace.configure(role_extra="temperature = 0.5")
    workspace.json(*bench)
    found = workspace.json(*trend)
    assert (found["points"][-1]["changes"], found["test"]) == (["judge"], None)


def test_the_p_value_is_that_of_counting_every_arrangement():
    # Each of three families is at the lowest of its four scores: 1 arrangement in 64.
    assert abs(drift.p_value([0, 0, 0, 1], [[1, 1, 1, 1]] * 3) - 1 / 64) < 0.005
    assert drift.p_value([1, 1], [[0, 0]]) == 1


def test_skewed_noise_raises_few_alarms():
    nights = np.random.default_rng(1).binomial(1, 0.95, size=(400, 8, 30))
    assert sum(drift.p_value(each[0], each[1:]) <= drift.ALPHA for each in nights) <= 4
